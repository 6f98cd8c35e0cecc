"""Graph sampling (Liao and Shao, 2022), which batches each class with its nearest classes."""

from collections.abc import Iterator

import numpy as np

from batchlab.labels import Labels
from batchlab.samplers.adaptive import AdaptiveSampler
from batchlab.samplers.classes import SmallClasses
from batchlab.samplers.grouped import GroupedSampler
from batchlab.samplers.neighbours import nearest_classes


class GraphSampler(AdaptiveSampler, GroupedSampler):
    """Sampler that batches each class with the classes nearest to it under the current model.

    A pass has one batch for each class. Call `observe(indices, embeddings)` once for each batch, in order. A class is
    located by the running centroid of its observed embeddings, so no extra pass over the data is needed. Classes that
    have not been observed yet are batched with each other at random.

    Args:
        samples_per_class: The number of items in a group, which are drawn at random.
        small_classes: The treatment of classes that are smaller than a group.
        refresh_every: The number of batches that use the same centroids.
        recordings: The recording of each item, such as its video. Each group spans as many as it can.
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

    def _fill_window(self, plan: np.ndarray, statistics: np.ndarray | None, rng: np.random.Generator) -> np.ndarray:
        centroids = np.zeros((len(self._index.names), 1), np.int16) if statistics is None else statistics
        return self._draw_groups(
            nearest_classes(plan[:, 0], self._classes, centroids, self._classes_per_batch, rng), rng
        )
