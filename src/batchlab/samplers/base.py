"""The base class of the samplers: epochs, length, ranks and saved state."""

import hashlib
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from batchlab.errors import UserError, whole_number
from batchlab.labels import Labels
from batchlab.samplers.classes import ClassIndex
from batchlab.samplers.interop import EpochIterator, derive_from_torch
from batchlab.samplers.ranks import check_slices, rank_and_world_size
from batchlab.samplers.recordings import Recordings
from batchlab.seeding import Purpose, stream

STATE_FORMAT = 1
LEFT_OUT_WHEN_UNUSED = ("recordings", "clusters")
BLOCK_ITEMS = 1 << 16
"""The approximate number of items in a block of batches: enough to amortise NumPy's calls, and cache-sized."""


@dataclass
class Position:
    """The epoch of an iteration, the batch that it started at, and the number of batches it has yielded."""

    epoch: int
    start: int = 0
    drawn: int = 0


class BatchSampler(ABC):
    """Base class of the samplers, which yield batches of item indices.

    A subclass defines one pass over the data. This class handles epochs, ranks and resuming.

    Args:
        labels: The class of each item, as an int, a whole float or a string.
        batch_size: The number of items in the global batch, over all ranks.
        seed: The seed that, with the epoch, determines every batch. No global random state is used.
        num_batches: The length of an epoch, reached by cutting a pass short or chaining passes. Defaults to one pass.
        rank: The rank whose slice of each batch is yielded. Defaults to that of `torch.distributed`.
        world_size: The number of slices. Defaults to that of `torch.distributed`.
    """

    def __init__(
        self,
        labels: Labels,
        batch_size: int,
        *,
        seed: int = 0,
        num_batches: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        derive_from_torch(BatchSampler)
        self.batch_size = whole_number("batch_size", batch_size)
        self.seed = whole_number("seed", seed, minimum=0)
        self.num_batches = None if num_batches is None else whole_number("num_batches", num_batches)
        self._index = ClassIndex.of(labels)
        self._recordings: Recordings | None = None
        self._placement = (rank, world_size)
        self._next = Position(epoch=0)
        self._current: Position | None = None

    @abstractmethod
    def _pass_length(self) -> int:
        """Return the number of batches in one pass, at least 1."""

    @abstractmethod
    def _blocks(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """Yield one pass of global batches, as [batches, items] arrays. Batches past its length are ignored."""

    def _options(self) -> dict[str, Any]:
        """Return the subclass's settings as plain values. A state saved with other settings is refused."""
        return {}

    def _check_ranks(self, world_size: int) -> None:
        """Raise a UserError unless every batch can be cut into `world_size` slices."""
        check_slices(self.batch_size, world_size)

    def _dropped_classes(self) -> int:
        """Return the number of classes that no epoch can draw."""
        return len(self._index.names) - len(self._classes)

    def _begin(self, position: Position) -> None:  # noqa: B027
        """Prepare for an iteration that starts at `position`."""

    def _validate(self) -> None:
        """Check the ranks and the length. Subclasses call this last in `__init__`, so bad settings fail early."""
        self._ranks()
        if self._length() > sys.maxsize:
            raise UserError(
                f"An epoch would have {self._length():,} batches, more than len() can hold. "
                "Set its length, such as num_batches=10000."
            )

    def __len__(self) -> int:
        return self._length()

    def __iter__(self) -> Iterator[list[int]]:
        return EpochIterator(self._iterate_epoch())

    def _iterate_epoch(self) -> Iterator[tuple[list[int], bool]]:
        # The epoch advances at the first next(), not at iter(), which a DataLoader with workers calls twice.
        rank, world_size = self._ranks()
        position = self._current = self._next
        self._next, left = Position(position.epoch + 1), len(self) - position.start
        self._begin(position)
        for block in self._epoch_blocks(position.epoch, position.start):
            share = block.shape[1] // world_size
            for batch in block[:, rank * share : (rank + 1) * share]:
                position.drawn += 1
                yield batch.tolist(), position.drawn == left

    def set_epoch(self, epoch: int) -> None:
        """Select the epoch of the next iteration. By default each iteration takes the following epoch."""
        epoch = whole_number("epoch", epoch, minimum=0)
        if epoch != self._next.epoch:
            self._next = Position(epoch)
        self._current = None

    def set_step(self, step: int) -> None:
        """Make the next iteration start after `step` batches, counted over all epochs, and finish that epoch."""
        self._next, self._current = Position(*divmod(whole_number("step", step, minimum=0), len(self))), None

    def state_dict(self, consumed: int | None = None) -> dict[str, Any]:
        """Return the position to resume from, as values that JSON can hold.

        Args:
            consumed: The number of batches used since the current iteration began or resumed. A loader that prefetches
                has drawn more than it has used. Defaults to all that were drawn.
        """
        position = self._current or self._next
        consumed = position.drawn if consumed is None else whole_number("consumed", consumed, minimum=0)
        if consumed > position.drawn:
            raise UserError(
                f"consumed={consumed}, but this pass has yielded {position.drawn} batches. Count from the "
                f"start of the current pass, not of training: at most consumed={position.drawn}."
            )
        epoch, batch = divmod(position.epoch * len(self) + position.start + consumed, len(self))
        return {"format": STATE_FORMAT, **self._identity(), "epoch": epoch, "batch": batch}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Resume from `state_dict()`, on any rank of any world size."""
        if not isinstance(state, Mapping) or not {"format", "epoch", "batch"} <= state.keys():
            raise UserError("This is not a sampler's state. Pass what sampler.state_dict() returned.")
        if state["format"] != STATE_FORMAT:
            raise UserError(
                f"The state has format {state['format']}, and this batchlab reads format {STATE_FORMAT}. "
                "Upgrade batchlab."
            )
        differences = [
            f"{key} was {state.get(key)!r} and is {value!r}"
            for key, value in (dict.fromkeys(LEFT_OUT_WHEN_UNUSED) | self._identity()).items()
            if state.get(key) != value
        ]
        if differences:
            raise UserError(
                f"The state belongs to another sampler: {'; '.join(differences)}. "
                "Build the sampler as it was, or start afresh with set_epoch()."
            )
        epoch, batch = (whole_number(key, state[key], minimum=0) for key in ("epoch", "batch"))
        self.set_step(epoch * len(self) + batch)

    def _length(self) -> int:
        return self.num_batches or self._pass_length()

    def _ranks(self) -> tuple[int, int]:
        # Looked up for each pass, since samplers are often built before the process group.
        rank, world_size = rank_and_world_size(*self._placement)
        if world_size > 1:
            self._check_ranks(world_size)
        return rank, world_size

    @cached_property
    def _classes(self) -> np.ndarray:
        """The classes to draw from. A subclass that leaves some out assigns this."""
        return np.arange(len(self._index.names))

    @property
    def _batches_per_block(self) -> int:
        return max(1, BLOCK_ITEMS // self.batch_size)

    def _epoch_blocks(self, epoch: int, start: int) -> Iterator[np.ndarray]:
        """Yield the epoch's global batches from number `start` on, in blocks."""
        length, per_pass = self._length(), self._pass_length()
        for number in range(start // per_pass, -(-length // per_pass)):
            first = number * per_pass
            stop = min(first + per_pass, length)
            for block in self._blocks(stream(self.seed, Purpose.SAMPLER, epoch, number)):
                if first + len(block) > start:
                    yield block[max(start - first, 0) : stop - first]
                first += len(block)
                if first >= stop:
                    break

    def _identity(self) -> dict[str, Any]:
        return {
            "sampler": type(self).__name__,
            **self._fingerprints,
            "batch_size": self.batch_size,
            "seed": self.seed,
            "num_batches": self.num_batches,
            **self._options(),
        }

    @cached_property
    def _fingerprints(self) -> dict[str, str]:
        recordings = {} if self._recordings is None else {"recordings": fingerprint(self._recordings.codes)}
        return {"labels": fingerprint(self._index.codes, self._index.names), **recordings}


def fingerprint(*arrays: np.ndarray) -> str:
    """Return a short digest of the arrays' values, independent of integer width and byte order."""
    digest = hashlib.sha256()
    for array in arrays:
        for start in range(0, len(array), BLOCK_ITEMS):
            part = array[start : start + BLOCK_ITEMS]
            if part.dtype.kind in "iuf":
                digest.update(part.astype("<f8" if part.dtype.kind == "f" else "<i8").tobytes())
            else:
                digest.update("\0".join(map(str, part.tolist())).encode("utf-8", "surrogatepass"))
    return f"{len(arrays[0])} entries, {digest.hexdigest()[:16]}"
