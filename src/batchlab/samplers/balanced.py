"""A sampler that oversamples every class to the size of the largest."""

from collections.abc import Iterator

import numpy as np

from batchlab.labels import Labels
from batchlab.samplers.queues import ClassQueues
from batchlab.samplers.rotation import rotation
from batchlab.samplers.sequential import FixedCountSampler


class BalancedSampler(FixedCountSampler):
    """Sampler that draws the classes in turn, and oversamples each to the size of the largest.

    A pass has (number of classes x size of the largest) items. The class counts in a batch differ by at most 1, and so
    do the uses of a class's items. With more classes than `batch_size`, no batch has two items of one class.

    Args:
        drop_last: Leave out the last batch if it is not full.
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
        self._set_count(len(self._index.names) * int(self._index.sizes.max()), drop_last)
        self._validate()

    def _blocks(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        queues = ClassQueues(self._index, 1, rng)
        rows = min(self._batches_per_block, self._pass_length())
        left = self._count
        for classes in rotation(len(self._index.names), self.batch_size, rows, rng):
            block = queues.draw(classes)[:, :, 0]
            full, rest = divmod(left, self.batch_size)
            yield block[:full]
            if full < rows:
                yield block[None, full, :rest]
            left -= block.size
