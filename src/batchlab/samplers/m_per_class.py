"""A sampler that draws groups of m items, from every class equally often."""

from collections.abc import Iterator

import numpy as np

from batchlab.labels import Labels
from batchlab.samplers.classes import SmallClasses
from batchlab.samplers.grouped import GroupedSampler
from batchlab.samplers.queues import ClassQueues
from batchlab.samplers.rotation import rotation


class MPerClassSampler(GroupedSampler):
    """Sampler that fills each batch with groups from distinct classes (a a b b c c), drawing all classes equally often.

    Each class cycles through its items, so their uses differ by at most 1. A pass has `max(1, items // batch_size)`
    batches.

    Args:
        samples_per_class: The number of items in a group.
        small_classes: The treatment of classes that are smaller than a group.
        recordings: The recording of each item, such as its video. Each group spans as many as it can.
    """

    def __init__(
        self,
        labels: Labels,
        batch_size: int,
        samples_per_class: int = 4,
        small_classes: SmallClasses = "repeat",
        *,
        seed: int = 0,
        num_batches: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        recordings: Labels = None,
    ) -> None:
        super().__init__(labels, batch_size, seed=seed, num_batches=num_batches, rank=rank, world_size=world_size)
        self._form_groups(samples_per_class, small_classes, recordings)
        self._validate()

    def _blocks(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        queues = ClassQueues(self._index, self.samples_per_class, rng, recordings=self._recordings)
        rows = min(self._batches_per_block, self._pass_length())
        for turns in rotation(len(self._classes), self._classes_per_batch, rows, rng):
            yield queues.draw(self._classes[turns]).reshape(rows, self.batch_size)
