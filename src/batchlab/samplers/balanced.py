"""Every class as often as the largest."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from batchlab.labels import Labels
from batchlab.samplers.base import BatchSampler
from batchlab.samplers.decks import Decks
from batchlab.samplers.ranks import check_full_batches
from batchlab.samplers.rotation import rotation
from batchlab.samplers.sequential import count_batches


class BalancedSampler(BatchSampler):
    """Classes take turns, and each is oversampled to the size of the largest.

    A pass has classes x largest items. The class counts in a batch differ by at most 1, and so do the uses
    of a class's items. With more classes than `batch_size`, no batch has two items of one class.

    Args:
        drop_last: Leave out a last batch that is not full.
    """

    def __init__(
        self,
        labels: Labels,
        batch_size: int,
        drop_last: bool = True,
        *,
        seed: int = 0,
        num_batches: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        super().__init__(labels, batch_size, seed=seed, num_batches=num_batches, rank=rank, world_size=world_size)
        self.drop_last = bool(drop_last)
        self._draws = len(self._index.names) * int(self._index.sizes.max())
        self._batches = count_batches(self._draws, self.batch_size, self.drop_last)
        self._validate()

    def _pass_length(self) -> int:
        return self._batches

    def _blocks(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        decks = Decks(self._index, 1, rng)
        rows = min(self._block_rows, self._batches)
        left = self._draws
        for classes in rotation(len(self._index.names), self.batch_size, rows, rng):
            block = decks.deal(classes)[:, :, 0]
            full, rest = divmod(left, self.batch_size)
            yield block[:full]
            if full < rows:
                yield block[None, full, :rest]
            left -= block.size

    def _check_ranks(self, world_size: int) -> None:
        check_full_batches(self.drop_last, world_size)
        super()._check_ranks(world_size)

    def _options(self) -> dict[str, Any]:
        return {"drop_last": self.drop_last}
