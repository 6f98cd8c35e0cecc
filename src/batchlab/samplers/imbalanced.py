"""A sampler that draws weighted items with replacement."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from batchlab.errors import UserError, number_in, positive
from batchlab.labels import Labels, as_array
from batchlab.samplers.base import BatchSampler, fingerprint


class ImbalancedSampler(BatchSampler):
    """Sampler that draws items with replacement, favouring those of small classes.

    A pass has `int(size of the smallest class x classes x oversample_mul)` draws, rounded up to full batches.

    Args:
        oversample_mul: A factor on the length of a pass.
        power: The exponent in an item's weight, `class size ** -power`. 1 makes all classes equally likely, and 0 all
            items.
        weights: A weight for each item, in place of `power`.
    """

    def __init__(
        self,
        labels: Labels,
        batch_size: int,
        oversample_mul: float = 1,
        power: float = 1,
        weights: Any = None,
        *,
        seed: int = 0,
        num_batches: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        super().__init__(labels, batch_size, seed=seed, num_batches=num_batches, rank=rank, world_size=world_size)
        self.oversample_mul = positive("oversample_mul", oversample_mul, example=1)
        self.power = number_in("power", power, -100, 100, example=1)
        sizes = self._index.sizes
        draws = int(int(sizes.min()) * len(sizes) * self.oversample_mul)
        self._batches = max(1, -(-draws // self.batch_size))

        self._weights_fingerprint = None
        if weights is None:
            log_mass = (1 - self.power) * np.log(sizes)
            mass = np.exp(log_mass - log_mass.max())
        elif self.power != 1:
            raise UserError(f"weights replaces power={power}. Give one of them: power=1 is the default.")
        else:
            mass = _check_weights(weights, len(self._index.codes))
            self._weights_fingerprint = fingerprint(mass)
            mass /= mass.max()
        self._cumulative = np.cumsum(mass, out=mass)
        self._cumulative /= self._cumulative[-1]
        self._validate()

    def _pass_length(self) -> int:
        return self._batches

    def _blocks(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        index = self._index
        draws = min(self._batches_per_block, self._batches) * self.batch_size
        while True:
            if self._weights_fingerprint is None:
                classes = rng.integers(len(index.sizes), size=draws) if self.power == 1 else self._draw(draws, rng)
                places = (rng.random(draws) * index.sizes[classes]).astype(np.int64)
                items = index.members[index.starts[classes] + places]
            else:
                items = self._draw(draws, rng)
            yield items.reshape(-1, self.batch_size)

    def _draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        # Searching in sorted order keeps the table in cache, which is worth the shuffle afterwards.
        drawn = np.searchsorted(self._cumulative, np.sort(rng.random(count)), side="right")
        rng.shuffle(drawn)
        return drawn

    def _dropped_classes(self) -> int:
        if self._weights_fingerprint is None:
            return 0
        return int((np.bincount(self._index.codes, weights=np.diff(self._cumulative, prepend=0)) == 0).sum())

    def _options(self) -> dict[str, Any]:
        return {
            "oversample_mul": self.oversample_mul,
            "power": self.power,
            "weights": self._weights_fingerprint,
        }


def _check_weights(weights: Any, items: int) -> np.ndarray:
    array = as_array(weights)
    if array.shape != (items,) or array.dtype.kind not in "biuf":
        raise UserError(
            f"weights holds {array.dtype} values of shape {array.shape}, but there are {items} items. "
            "Give one number per item, not one per class."
        )
    array = array.astype(np.float64)
    bad = np.flatnonzero(~((array >= 0) & (array < math.inf)))
    if len(bad):
        raise UserError(
            f"{len(bad)} of the {items} weights are negative or not finite: item {bad[0]} has "
            f"{array[bad[0]]}. Use a weight of 0 to leave an item out."
        )
    if not array.any():
        raise UserError(f"All {items} weights are 0. Give at least one item a positive weight, such as 1.")
    return array
