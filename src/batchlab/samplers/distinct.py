"""A sampler that fills each batch with groups of distinct items, which may be smaller for small classes."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from batchlab.errors import UserError, whole_number
from batchlab.labels import Labels
from batchlab.samplers.arrays import spans
from batchlab.samplers.base import BLOCK_ITEMS, BatchSampler
from batchlab.samplers.classes import SmallClasses
from batchlab.samplers.queues import ClassQueues
from batchlab.samplers.recordings import Recordings


class DistinctSampler(BatchSampler):
    """Sampler that takes up to `samples_per_class` distinct items of a class, and fills the batch with more classes.

    Classes are drawn in proportion to their groups, but none for more than one group a batch on average. If the classes
    are too few for that, they take equal turns and give several groups each. No item comes twice in a batch, so a batch
    of any size up to the number of items can be filled. A pass has `items // batch_size` batches.

    Args:
        samples_per_class: The most items in a group.
        small_classes: The treatment of classes of one item, which can't give a pair. `repeat` pairs it with itself.
        recordings: The recording of each item, such as its video. Groups have the fewest possible pairs from one.
    """

    def __init__(
        self,
        labels: Labels,
        batch_size: int,
        samples_per_class: int = 2,
        small_classes: SmallClasses = "drop",
        *,
        seed: int = 0,
        num_batches: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        recordings: Labels = None,
    ) -> None:
        super().__init__(labels, batch_size, seed=seed, num_batches=num_batches, rank=rank, world_size=world_size)
        self.samples_per_class = whole_number("samples_per_class", samples_per_class)
        self.small_classes = small_classes
        fewest = min(2, self.samples_per_class)
        self._classes = self._index.select_classes(fewest, small_classes)
        self._recordings = Recordings.from_labels(recordings, self._index, self.samples_per_class)
        sizes = np.maximum(self._index.sizes[self._classes], fewest)
        self._items = int(sizes.sum())
        if self._items < self.batch_size:
            raise UserError(
                f"batch_size={batch_size} needs as many distinct items, but the classes can give only {self._items}. "
                f"Use batch_size={self._items} or less."
            )
        self._group_sizes = np.minimum(sizes, self.samples_per_class)
        groups = sizes / self._group_sizes
        self._turns = groups.sum() * capped_shares(groups, self.batch_size * groups.sum() / self._items)
        self._validate()

    def _pass_length(self) -> int:
        return self._items // self.batch_size

    def _blocks(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        batch: dict[int, None] = {}
        for group in self._groups(rng):
            for item in group:
                batch[item] = None
            if len(batch) >= self.batch_size:
                yield np.fromiter(batch, np.int64, self.batch_size)[None] % len(self._index.codes)
                batch = {}

    def _groups(self, rng: np.random.Generator) -> Iterator[list[int]]:
        """Yield groups without end. The repeat of a single item is its index plus the number of items."""
        quota = None if self._recordings is None else self._index.sizes // self.samples_per_class
        queues = ClassQueues(self._index, self.samples_per_class, rng, False, self._recordings, quota)
        chunk = max(1, BLOCK_ITEMS // self.samples_per_class)
        while True:
            turns = (self._turns + rng.random(len(self._turns))).astype(np.int64)
            order = np.repeat(np.arange(len(turns)), turns)
            # A class's n-th turn falls at random into the n-th equal part of the round, so its turns seldom meet.
            order = order[np.argsort((spans(np.zeros_like(turns), turns) + rng.random(len(order))) / turns[order])]
            for first in range(0, len(order), chunk):
                drawn = order[first : first + chunk]
                groups = queues.draw(self._classes[drawn]).astype(np.int64)
                groups[self._index.sizes[self._classes[drawn]] == 1, 1:] += len(self._index.codes)
                for group, size in zip(groups.tolist(), self._group_sizes[drawn].tolist(), strict=True):
                    yield group[:size]

    def _options(self) -> dict[str, Any]:
        return {"samples_per_class": self.samples_per_class, "small_classes": self.small_classes}


def capped_shares(weights: np.ndarray, slots: float) -> np.ndarray:
    """Return shares in proportion to the weights, but none above 1 / `slots`. Too few weights share equally."""
    slots = min(slots, len(weights))
    descending = np.sort(weights)[::-1]
    # With the n largest at the cap, the cap is the sum of the others over the slots that are left.
    capped = np.arange(int(np.ceil(slots)))
    caps = np.cumsum(descending[::-1])[::-1][capped] / (slots - capped)
    limited = np.minimum(weights, caps.min())
    return limited / limited.sum()
