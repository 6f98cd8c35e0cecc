"""A sampler that packs the data into as many batches of groups as possible, using no item twice."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from batchlab.errors import whole_number
from batchlab.labels import Labels
from batchlab.samplers.classes import SmallClasses
from batchlab.samplers.grouped import GroupedSampler
from batchlab.samplers.packing import most_batches, pack
from batchlab.samplers.queues import ClassQueues


class MetaSampler(GroupedSampler):
    """Sampler that cuts each shuffled class into groups, and packs P groups from distinct classes into each batch.

    No item comes twice in a pass, and a pass is as long as possible: with g groups in a class, it has the largest
    number of batches B for which the sum of min(g, B) is at least B x P. Each pass chooses afresh which items to leave
    out.

    Args:
        samples_per_class: The number of items in a group.
        max_per_class: The most items that a class gives in one pass.
        small_classes: The treatment of classes that are smaller than a group. A repeated class gives one group.
        recordings: The recording of each item, such as its video. Groups have the fewest possible pairs from one.
    """

    def __init__(
        self,
        labels: Labels,
        batch_size: int,
        samples_per_class: int = 2,
        max_per_class: int | None = None,
        small_classes: SmallClasses = "drop",
        *,
        seed: int = 0,
        num_batches: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        recordings: Labels = None,
    ) -> None:
        super().__init__(labels, batch_size, seed=seed, num_batches=num_batches, rank=rank, world_size=world_size)
        self._form_groups(samples_per_class, small_classes, recordings)
        self.max_per_class = None
        sizes = self._index.sizes[self._classes]
        if max_per_class is not None:
            self.max_per_class = whole_number("max_per_class", max_per_class, minimum=self.samples_per_class)
            sizes = np.minimum(sizes, self.max_per_class)
        self._groups = np.maximum(sizes // self.samples_per_class, 1)
        self._batches = most_batches(self._groups, self._classes_per_batch)
        self._validate()

    def _pass_length(self) -> int:
        return self._batches

    def _blocks(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        table = pack(self._groups, self._batches, self._classes_per_batch, rng)
        quota = None
        if self._recordings is not None:
            quota = np.bincount(self._classes[table].ravel(), minlength=len(self._index.names))
        queues = ClassQueues(self._index, self.samples_per_class, rng, recordings=self._recordings, quota=quota)
        for first in range(0, len(table), self._batches_per_block):
            classes = self._classes.take(table[first : first + self._batches_per_block])
            yield queues.draw(classes).reshape(-1, self.batch_size)

    def _options(self) -> dict[str, Any]:
        return {**super()._options(), "max_per_class": self.max_per_class}
