"""The contract that every sampler keeps: epochs, length, ranks and saved state."""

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
from batchlab.samplers.interop import Pass, derive_from_torch
from batchlab.samplers.ranks import check_slices, rank_and_world_size
from batchlab.samplers.recordings import Recordings
from batchlab.seeding import Purpose, stream

STATE_FORMAT = 1
LEFT_OUT_WHEN_UNUSED = ("recordings", "clusters")
BLOCK_ITEMS = 1 << 16
"""Batches are made in blocks of about this many items: enough to amortise NumPy, few enough to stay cached."""


@dataclass
class Position:
    epoch: int
    start: int = 0
    drawn: int = 0


class BatchSampler(ABC):
    """Yields batches of item indices. A subclass says what one pass is; the rest is decided here.

    Args:
        labels: One int, whole float or string an item.
        batch_size: Items in the global batch, over all ranks.
        seed: With the epoch, this fixes every batch. No global random state is used.
        num_batches: The epoch's length. It cuts a pass short, or chains fresh ones. One pass by default.
        rank: Whose slice of each batch to yield. By default from `torch.distributed`.
        world_size: How many slices there are. By default from `torch.distributed`.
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
        """The number of batches in one pass, at least 1."""

    @abstractmethod
    def _blocks(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """One pass of global batches, as arrays of shape [batches, items]. Any past its length are ignored."""

    def _options(self) -> dict[str, Any]:
        """The subclass's own settings as plain values. A state saved under other ones is refused."""
        return {}

    def _check_ranks(self, world_size: int) -> None:
        """Raise unless every batch can be cut into `world_size` slices."""
        check_slices(self.batch_size, world_size)

    def _dropped_classes(self) -> int:
        """How many classes no epoch will ever draw."""
        return 0

    def _begin(self, position: Position) -> None:  # noqa: B027
        """Called when a pass claims its epoch."""

    def _validate(self) -> None:
        """A subclass calls this last in `__init__`, so that bad settings fail there and not in the loop."""
        self._ranks()
        if self._length() > sys.maxsize:
            raise UserError(
                f"An epoch would have {self._length():,} batches, more than len() can hold. "
                "Set its length, such as num_batches=10000."
            )

    def __len__(self) -> int:
        return self._length()

    def __iter__(self) -> Iterator[list[int]]:
        return Pass(self._batches_of_a_pass())

    def _batches_of_a_pass(self) -> Iterator[tuple[list[int], bool]]:
        # A generator claims nothing until its first next(). A DataLoader with workers calls iter() twice.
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
        """Select the epoch of the next pass. Without this, each pass takes the one after the last."""
        epoch = whole_number("epoch", epoch, minimum=0)
        if epoch != self._next.epoch:
            self._next = Position(epoch)
        self._current = None

    def set_step(self, step: int) -> None:
        """Start the next pass after so many batches, counted over all epochs. It has the rest of that epoch."""
        self._next, self._current = Position(*divmod(whole_number("step", step, minimum=0), len(self))), None

    def state_dict(self, consumed: int | None = None) -> dict[str, Any]:
        """Where to resume from, as values that JSON can hold.

        Args:
            consumed: The batches used since the current pass began (for a resumed pass, since it resumed).
                A loader that prefetches has drawn more than that. By default, all that were drawn.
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

    @property
    def _block_rows(self) -> int:
        return max(1, BLOCK_ITEMS // self.batch_size)

    def _epoch_blocks(self, epoch: int, start: int) -> Iterator[np.ndarray]:
        """The epoch's global batches from number `start` on."""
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
            "labels": self._labels_fingerprint,
            "batch_size": self.batch_size,
            "seed": self.seed,
            "num_batches": self.num_batches,
            **self._options(),
            **self._recordings_fingerprint,
        }

    @cached_property
    def _recordings_fingerprint(self) -> dict[str, str]:
        return {} if self._recordings is None else {"recordings": fingerprint(self._recordings.codes)}

    @cached_property
    def _labels_fingerprint(self) -> str:
        return fingerprint(self._index.codes, self._index.names)


def fingerprint(*arrays: np.ndarray) -> str:
    """A short digest of the arrays' values, whatever their integer width or the machine's byte order."""
    digest = hashlib.sha256()
    for array in arrays:
        for start in range(0, len(array), BLOCK_ITEMS):
            part = array[start : start + BLOCK_ITEMS]
            if part.dtype.kind in "iuf":
                digest.update(part.astype("<f8" if part.dtype.kind == "f" else "<i8").tobytes())
            else:
                digest.update("\0".join(map(str, part.tolist())).encode("utf-8", "surrogatepass"))
    return f"{len(arrays[0])} entries, {digest.hexdigest()[:16]}"
