"""Classes drawn by their recent loss."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from batchlab.errors import UserError, number_in, positive
from batchlab.labels import Labels, as_array
from batchlab.samplers.adaptive import AdaptiveSampler
from batchlab.samplers.classes import SmallClasses
from batchlab.samplers.grouped import GroupedSampler
from batchlab.samplers.neighbours import unit

TEMPERATURE = 0.1


class PrioritySampler(AdaptiveSampler, GroupedSampler):
    """Groups of distinct classes, of which those that the model does worst on come most often.

    Call `observe(indices, embeddings)` once for each batch, in order. A class that is not yet observed counts as the
    worst. A pass has `max(1, items // batch_size)` batches.

    Args:
        samples_per_class: Items in a group, drawn at random.
        small_classes: What to do with classes smaller than a group.
        power: A class's priority is its recent loss to this power.
        floor: The share of the draws that is divided equally, so that no class starves.
        refresh_every: Batches that go by the same priorities.
        recordings: A label for each item, such as its video. A group spans as many of them as it can.
    """

    _STATE_KEY, _STATE_TYPE = "losses", "<f4"

    def __init__(
        self,
        labels: Labels,
        batch_size: int,
        samples_per_class: int = 2,
        small_classes: SmallClasses = "drop",
        power: float = 1.0,
        floor: float = 0.2,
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
        self.power = positive("power", power, example=1)
        self.floor = number_in("floor", floor, 0.001, 1, example=0.2)
        self._adapt_every(refresh_every)
        self._validate()

    def observe(self, indices: Any, embeddings: Any = None, losses: Any = None) -> None:
        """Learn from one batch: its item indices, and either their embeddings or a loss for each.

        From embeddings, an item's loss is the supervised contrastive one within the batch, less the least that it
        could be. So the priorities mean the same under whichever loss the model is trained.
        """
        if (embeddings is None) == (losses is None):
            raise UserError("observe() takes the batch's embeddings, or else losses=, with one number an item.")
        if losses is None:
            if self.samples_per_class == 1:
                raise UserError("The priority sampler measures a class by its pairs. Use groups of 2 or more.")
            classes, values = _contrastive(*self._observation(indices, embeddings))
        else:
            if (given := as_array(losses)).shape != as_array(indices).shape or (given < 0).any():
                raise UserError("observe() takes a loss of 0 or more for each index. Compute them with reduction=none.")
            classes, column = self._observation(indices, given[..., None])
            values = column[:, 0]

        if self._statistics is None:
            self._statistics = np.full((len(self._index.names), 1), np.nan, dtype=np.float32)
        seen, places = np.unique(classes, return_inverse=True)
        means, before = np.bincount(places, values) / np.bincount(places), self._statistics[seen, 0]
        self._statistics[seen, 0] = np.where(np.isnan(before), means, (before + means) / 2)
        self._count_batch()

    def _pass_length(self) -> int:
        return max(1, len(self._index.codes) // self.batch_size)

    def _blocks(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        yield np.empty((self._pass_length(), 0))

    def _adapted(self, plan: np.ndarray, statistics: np.ndarray | None, rng: np.random.Generator) -> np.ndarray:
        priorities = np.ones(len(self._classes))
        if statistics is not None:
            losses = statistics[self._classes, 0].astype(np.float64)
            if (worst := np.nan_to_num(losses).max()) > 0:
                priorities = np.nan_to_num(losses / worst, nan=1) ** self.power
        chances = self.floor / len(priorities) + (1 - self.floor) * priorities / priorities.sum()
        places = [rng.choice(len(chances), self._classes_per_batch, replace=False, p=chances) for _ in plan]
        return self._drawn_from(self._classes[np.stack(places)], rng)

    def _options(self) -> dict[str, Any]:
        return {**super()._options(), "power": self.power, "floor": self.floor}


def _contrastive(classes: np.ndarray, embeddings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The classes and the losses of the items that have a positive."""
    directions = unit(embeddings)
    logits, others = directions @ directions.T / TEMPERATURE, ~np.eye(len(classes), dtype=bool)
    positives = (classes[:, None] == classes) & others
    anchors = positives.any(axis=1)
    logits, others, positives = logits[anchors], others[anchors], positives[anchors]
    counts = positives.sum(axis=1)
    losses = np.log((np.exp(logits) * others).sum(axis=1) / counts) - (logits * positives).sum(axis=1) / counts
    return classes[anchors], np.maximum(losses, 0)
