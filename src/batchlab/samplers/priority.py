"""A sampler that draws classes in proportion to their recent loss."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from batchlab.errors import UserError, number_in, positive
from batchlab.labels import Labels, as_array
from batchlab.samplers.adaptive import AdaptiveSampler
from batchlab.samplers.classes import SmallClasses
from batchlab.samplers.grouped import GroupedSampler
from batchlab.samplers.neighbours import normalise

TEMPERATURE = 0.1


class PrioritySampler(AdaptiveSampler, GroupedSampler):
    """Sampler that fills each batch with groups from distinct classes, favouring classes with a high recent loss.

    It helped on no dataset, so no config chooses it. The runs and the sampler states that name it still open.

    Call `observe(indices, embeddings)` once for each batch, in order. A class that has not been observed yet gets the
    highest priority. A pass has `max(1, items // batch_size)` batches.

    Args:
        samples_per_class: The number of items in a group, which are drawn at random.
        small_classes: The treatment of classes that are smaller than a group.
        power: The exponent that turns a class's recent loss into its priority.
        floor: The share of the draws that is divided equally, so that no class starves.
        refresh_every: The number of batches that use the same priorities.
        recordings: The recording of each item, such as its video. Each group spans as many as it can.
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
        """Update the classes' recent losses from one batch, given either its embeddings or its losses.

        Args:
            indices: The batch's item indices.
            embeddings: The items' embeddings. An item's loss is then its supervised contrastive loss within the batch,
                minus the lowest possible value, so priorities mean the same under any training loss.
            losses: A loss of 0 or more for each item.
        """
        if (embeddings is None) == (losses is None):
            raise UserError("observe() takes the batch's embeddings, or else losses=, with one number per item.")
        if losses is None:
            if self.samples_per_class == 1:
                raise UserError("The priority sampler measures a class by its pairs. Use groups of 2 or more.")
            classes, values = _contrastive_losses(*self._read_observation(indices, embeddings))
        else:
            if (given := as_array(losses)).shape != as_array(indices).shape or (given < 0).any():
                raise UserError("observe() takes a loss of 0 or more for each index. Compute them with reduction=none.")
            classes, column = self._read_observation(indices, given[..., None])
            values = column[:, 0]

        if self._statistics is None:
            self._statistics = np.full((len(self._index.names), 1), np.nan, dtype=np.float32)
        seen, places = np.unique(classes, return_inverse=True)
        means, before = np.bincount(places, values) / np.bincount(places), self._statistics[seen, 0]
        self._statistics[seen, 0] = np.where(np.isnan(before), means, (before + means) / 2)
        self._count_batch()

    def _blocks(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        yield np.empty((self._pass_length(), 0))

    def _fill_window(self, plan: np.ndarray, statistics: np.ndarray | None, rng: np.random.Generator) -> np.ndarray:
        priorities = np.ones(len(self._classes))
        if statistics is not None:
            losses = statistics[self._classes, 0].astype(np.float64)
            if (worst := np.nan_to_num(losses).max()) > 0:
                priorities = np.nan_to_num(losses / worst, nan=1) ** self.power
        chances = self.floor / len(priorities) + (1 - self.floor) * priorities / priorities.sum()
        places = [rng.choice(len(chances), self._classes_per_batch, replace=False, p=chances) for _ in plan]
        return self._draw_groups(self._classes[np.stack(places)], rng)

    def _options(self) -> dict[str, Any]:
        return {**super()._options(), "power": self.power, "floor": self.floor}


def _contrastive_losses(classes: np.ndarray, embeddings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the classes and the contrastive losses of the items that have a positive in the batch."""
    directions = normalise(embeddings)
    logits, others = directions @ directions.T / TEMPERATURE, ~np.eye(len(classes), dtype=bool)
    positives = (classes[:, None] == classes) & others
    anchors = positives.any(axis=1)
    logits, others, positives = logits[anchors], others[anchors], positives[anchors]
    counts = positives.sum(axis=1)
    losses = np.log((np.exp(logits) * others).sum(axis=1) / counts) - (logits * positives).sum(axis=1) / counts
    return classes[anchors], np.maximum(losses, 0)
