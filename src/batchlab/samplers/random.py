"""Every item once, shuffled."""

import numpy as np

from batchlab.samplers.arrays import shuffle_runs
from batchlab.samplers.sequential import SequentialSampler


class RandomSampler(SequentialSampler):
    """Every item once, in a new order each epoch.

    Args:
        indices: Use only these items.
        drop_last: Leave out a last batch that is not full.
    """

    def _order(self, rng: np.random.Generator) -> np.ndarray:
        order = shuffle_runs(np.array([self._count]), rng)
        return order if self._indices is None else self._indices[order]
