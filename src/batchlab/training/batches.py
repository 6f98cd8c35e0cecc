"""A sampler's epochs as one stream of steps."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Protocol

from batchlab.errors import UserError


class Sampler(Protocol):
    """All that training asks of a sampler. `set_epoch(epoch)` is called too, where there is one."""

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[Sequence[int]]: ...


def batches_between(sampler: Sampler, start: int, stop: int) -> Iterator[Sequence[int]]:
    """The batches that follow `start` steps, until `stop` steps are done."""
    length = len(sampler)
    while start < stop:
        epoch, position = divmod(start, length)
        if hasattr(sampler, "set_epoch"):
            sampler.set_epoch(epoch)
        end = min(stop, (epoch + 1) * length)
        for batch in islice(sampler, position, position + end - start):
            if not hasattr(batch, "__len__"):
                raise UserError(f"{type(sampler).__name__} yields single indices. Yield a list for each batch.")
            start += 1
            yield batch
        if start < end:
            raise UserError(
                f"{type(sampler).__name__} has the length {length}, but its epoch ended after "
                f"{start - epoch * length} batches. Make __len__ return the number of batches."
            )
