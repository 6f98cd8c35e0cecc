"""A sampler that mines hard negatives by batching the classes that the model confuses."""

from typing import Any

import numpy as np

from batchlab.errors import number_in
from batchlab.labels import Labels
from batchlab.samplers.adaptive import AdaptiveSampler
from batchlab.samplers.classes import SmallClasses
from batchlab.samplers.meta import MetaSampler
from batchlab.samplers.neighbours import regroup


class HardClassSampler(AdaptiveSampler, MetaSampler):
    """Variant of `MetaSampler` in which some of a batch's classes are near neighbours under the current model.

    Call `observe(indices, embeddings)` once for each batch, in order. An epoch has the length and the groups of
    `MetaSampler`. It is cut into windows of `refresh_every` batches, and each window's groups are rebatched by their
    classes' centroids. Until something is observed, the batches are those of `MetaSampler`.

    Args:
        samples_per_class: The number of items in a group.
        max_per_class: The most items that a class gives in one pass.
        small_classes: The treatment of classes that are smaller than a group.
        hard_share: The share of a batch's classes that are chosen for being nearest to another of its classes.
        refresh_every: The number of batches in a window. A longer window has more classes to find neighbours among.
        recordings: The recording of each item, such as its video. Groups have the fewest possible pairs from one.
    """

    def __init__(
        self,
        labels: Labels,
        batch_size: int,
        samples_per_class: int = 2,
        max_per_class: int | None = None,
        small_classes: SmallClasses = "drop",
        hard_share: float = 0.5,
        refresh_every: int = 50,
        *,
        seed: int = 0,
        num_batches: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        recordings: Labels = None,
    ) -> None:
        super().__init__(
            labels,
            batch_size,
            samples_per_class,
            max_per_class,
            small_classes,
            recordings=recordings,
            seed=seed,
            num_batches=num_batches,
            rank=rank,
            world_size=world_size,
        )
        self.hard_share = number_in("hard_share", hard_share, 0, 1, example=0.5)
        self._neighbours = min(round(self.hard_share * self._classes_per_batch), self._classes_per_batch - 1)
        self._adapt_every(refresh_every)

    def _fill_window(self, plan: np.ndarray, statistics: np.ndarray | None, rng: np.random.Generator) -> np.ndarray:
        if statistics is None or not self._neighbours:
            return plan
        groups = plan.reshape(-1, self.samples_per_class)
        classes = self._index.codes[groups[:, 0]].reshape(len(plan), -1)
        return groups[regroup(classes, statistics, self._neighbours, rng)].reshape(plan.shape)

    def _options(self) -> dict[str, Any]:
        return {**super()._options(), "hard_share": self.hard_share}
