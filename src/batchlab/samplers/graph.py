"""Each class with its nearest classes: graph sampling (Liao and Shao, 2022)."""

from collections.abc import Iterator

import numpy as np

from batchlab.labels import Labels
from batchlab.samplers.adaptive import AdaptiveSampler
from batchlab.samplers.classes import SmallClasses
from batchlab.samplers.grouped import GroupedSampler
from batchlab.samplers.neighbours import nearest


class GraphSampler(AdaptiveSampler, GroupedSampler):
    """A pass has a batch for each class, in which it meets the classes that are nearest under the current model.

    Call `observe(indices, embeddings)` once for each batch, in order. A class lies at the running centroid of those
    embeddings, so no extra pass over the data is needed. One that is not yet observed meets others like it, at random.

    Args:
        samples_per_class: Items in a group, drawn at random.
        small_classes: What to do with classes smaller than a group.
        refresh_every: Batches that go by the same centroids.
        recordings: A label for each item, such as its video. A group spans as many of them as it can.
    """

    def __init__(
        self,
        labels: Labels,
        batch_size: int,
        samples_per_class: int = 2,
        small_classes: SmallClasses = "drop",
        refresh_every: int = 20,
        *,
        seed: int = 0,
        num_batches: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        recordings: Labels = None,
    ) -> None:
        super().__init__(labels, batch_size, seed=seed, num_batches=num_batches, rank=rank, world_size=world_size)
        self._form_groups(samples_per_class, small_classes, recordings)
        self._adapt_every(refresh_every)
        self._validate()

    def _pass_length(self) -> int:
        return len(self._classes)

    def _blocks(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        yield rng.permutation(len(self._classes))[:, None]

    def _adapted(self, plan: np.ndarray, statistics: np.ndarray | None, rng: np.random.Generator) -> np.ndarray:
        centroids = np.zeros((len(self._index.names), 1), np.int16) if statistics is None else statistics
        return self._drawn_from(nearest(plan[:, 0], self._classes, centroids, self._classes_per_batch, rng), rng)
