"""A sampler that keeps the data's order."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from batchlab.errors import UserError
from batchlab.labels import Labels, as_array
from batchlab.samplers.base import BatchSampler, fingerprint


class FixedCountSampler(BatchSampler):
    """Base class of the samplers whose pass is a fixed number of items, so that the last batch may be short."""

    def _set_count(self, items: int, drop_last: bool) -> None:
        self._count, self.drop_last = items, bool(drop_last)
        if drop_last and items < self.batch_size:
            raise UserError(
                f"An epoch has {items} items, too few for one batch of batch_size={self.batch_size}. "
                f"Use batch_size={items} or less, or drop_last=False."
            )

    def _pass_length(self) -> int:
        return self._count // self.batch_size if self.drop_last else -(-self._count // self.batch_size)

    def _check_ranks(self, world_size: int) -> None:
        if not self.drop_last:
            raise UserError(
                f"With drop_last=False the last batch may not divide among {world_size} ranks. Use drop_last=True."
            )
        super()._check_ranks(world_size)

    def _options(self) -> dict[str, Any]:
        return {"drop_last": self.drop_last}


class SequentialSampler(FixedCountSampler):
    """Sampler that yields every item once, in the data's order.

    Args:
        indices: The items to use, in order. Defaults to all.
        drop_last: Leave out the last batch if it is not full.
    """

    relations = ("classes", "pairs", "scores")

    def __init__(
        self,
        labels: Labels,
        batch_size: int,
        indices: Any = None,
        drop_last: bool = True,
        *,
        seed: int = 0,
        num_batches: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        super().__init__(labels, batch_size, seed=seed, num_batches=num_batches, rank=rank, world_size=world_size)
        self._indices = None if indices is None else _check_indices(indices, len(self._index.codes))
        self._set_count(len(self._index.codes if self._indices is None else self._indices), drop_last)
        self._validate()

    def _order(self, rng: np.random.Generator) -> np.ndarray:
        return np.arange(self._count, dtype=np.uint32) if self._indices is None else self._indices

    def _blocks(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        order = self._order(rng)
        full = len(order) - len(order) % self.batch_size
        yield order[:full].reshape(-1, self.batch_size)
        yield order[None, full:]

    def _dropped_classes(self) -> int:
        return 0 if self._indices is None else len(self._index.names) - len(np.unique(self._index.codes[self._indices]))

    def _options(self) -> dict[str, Any]:
        return {**super()._options(), "indices": None if self._indices is None else fingerprint(self._indices)}


def _check_indices(indices: Any, items: int) -> np.ndarray:
    array = as_array(indices)
    way_out = f"Give a list of item indices from 0 to {items - 1}, such as indices=[0]."
    if array.ndim != 1 or len(array) == 0 or array.dtype.kind not in "iu":
        raise UserError(f"indices holds {array.dtype} values of shape {array.shape}. {way_out}")
    outside = array[(array < 0) | (array >= items)]
    if len(outside):
        raise UserError(f"indices holds {outside[0]}, but there are {items} items. {way_out}")
    return array.astype(np.uint32)
