"""Every item once, in order."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from batchlab.errors import UserError
from batchlab.labels import Labels, as_array
from batchlab.samplers.base import BatchSampler, fingerprint
from batchlab.samplers.ranks import check_full_batches


class SequentialSampler(BatchSampler):
    """Every item once, in the data's order.

    Args:
        indices: Use only these items, in this order.
        drop_last: Leave out a last batch that is not full.
    """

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
        self.drop_last = bool(drop_last)
        self._indices = None if indices is None else _checked_indices(indices, len(self._index.codes))
        self._count = len(self._index.codes if self._indices is None else self._indices)
        self._batches = count_batches(self._count, self.batch_size, self.drop_last)
        self._validate()

    def _pass_length(self) -> int:
        return self._batches

    def _order(self, rng: np.random.Generator) -> np.ndarray:
        return np.arange(self._count, dtype=np.uint32) if self._indices is None else self._indices

    def _blocks(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        order = self._order(rng)
        full = len(order) - len(order) % self.batch_size
        yield order[:full].reshape(-1, self.batch_size)
        yield order[None, full:]

    def _dropped_classes(self) -> int:
        return 0 if self._indices is None else len(self._index.names) - len(np.unique(self._index.codes[self._indices]))

    def _check_ranks(self, world_size: int) -> None:
        check_full_batches(self.drop_last, world_size)
        super()._check_ranks(world_size)

    def _options(self) -> dict[str, Any]:
        indices = None if self._indices is None else fingerprint(self._indices)
        return {"indices": indices, "drop_last": self.drop_last}


def count_batches(items: int, batch_size: int, drop_last: bool) -> int:
    if drop_last and items < batch_size:
        raise UserError(
            f"An epoch has {items} items, too few for one batch of batch_size={batch_size}. "
            f"Use batch_size={items} or less, or drop_last=False."
        )
    return items // batch_size if drop_last else -(-items // batch_size)


def _checked_indices(indices: Any, items: int) -> np.ndarray:
    array = as_array(indices)
    way_out = f"Give a list of item numbers from 0 to {items - 1}, such as indices=[0]."
    if array.ndim != 1 or len(array) == 0 or array.dtype.kind not in "iu":
        raise UserError(f"indices holds {array.dtype} values of shape {array.shape}. {way_out}")
    outside = array[(array < 0) | (array >= items)]
    if len(outside):
        raise UserError(f"indices holds {outside[0]}, but there are {items} items. {way_out}")
    return array.astype(np.uint32)
