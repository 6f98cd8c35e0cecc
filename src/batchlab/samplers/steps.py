"""The protocol that training asks of any sampler, and its epochs read as one stream of steps."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Protocol

from batchlab.errors import UserError
from batchlab.options.signatures import parameters
from batchlab.samplers.adaptive import AdaptiveSampler


class Sampler(Protocol):
    """The interface that training needs of a sampler. `set_epoch(epoch)` is also called, if it exists.

    An adaptive sampler also has `observe(indices, embeddings)`. It may refresh at the start of each epoch, and
    after every `refresh_every` batches within one if it has that attribute.
    """

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[Sequence[int]]: ...


def batches_between(
    sampler: Sampler, start: int, stop: int, restored: bool = False, reseed: Callable[[int], None] | None = None
) -> Iterator[Sequence[int]]:
    """Yield the batches from step `start` up to step `stop`, across epochs.

    Args:
        restored: True if the sampler has loaded its state for `start`, and so skips the earlier batches itself.
        reseed: A function called with the step before each draw, for samplers that use the global random generators.
    """
    length = len(sampler)
    while start < stop:
        epoch, position = divmod(start, length)
        if hasattr(sampler, "set_epoch"):
            sampler.set_epoch(epoch)
        end, skipped = min(stop, (epoch + 1) * length), 0 if restored else position
        drawn = iter(sampler) if reseed is None else _draw_with_seeds(sampler, start - skipped, reseed)
        for batch in islice(drawn, skipped, skipped + end - start):
            if not hasattr(batch, "__len__"):
                raise UserError(f"{type(sampler).__name__} yields single indices. Yield a list for each batch.")
            start += 1
            if start % length == 0 and not counts_consumed(sampler):
                batch = list(batch)
                next(drawn, None)  # The code after a generator's last yield may advance its epoch.
            yield batch
        if start < end:
            raise UserError(
                f"{type(sampler).__name__} has the length {length}, but its epoch ended after "
                f"{start - epoch * length} batches. Make __len__ return the number of batches."
            )


def _draw_with_seeds(sampler: Sampler, first: int, reseed: Callable[[int], None]) -> Iterator[Sequence[int]]:
    reseed(first)
    for done, batch in enumerate(sampler, first + 1):
        yield batch
        reseed(done)


def is_builtin(sampler: Sampler) -> bool:
    return type(sampler).__module__.startswith("batchlab.samplers.")


def counts_consumed(sampler: Sampler) -> bool:
    """Return True if the sampler's `state_dict` takes the number of batches consumed."""
    if not hasattr(sampler, "state_dict"):
        return False
    known, takes_others = parameters(sampler.state_dict)
    return "consumed" in known or takes_others


def adapts(sampler: Sampler) -> bool:
    """Return True if the sampler's batches depend on what it observes."""
    return hasattr(sampler, "observe") and (not isinstance(sampler, AdaptiveSampler) or sampler.adapts)


def refreshes_after(sampler: Sampler, step: int) -> bool:
    """Return True if the batch after `step` may depend on all observations up to it, and so can't be prefetched."""
    return adapts(sampler) and step % len(sampler) % getattr(sampler, "refresh_every", len(sampler)) == 0
