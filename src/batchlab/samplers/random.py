"""A sampler that shuffles the items."""

import numpy as np

from batchlab.samplers.arrays import shuffle_runs
from batchlab.samplers.sequential import SequentialSampler


class RandomSampler(SequentialSampler):
    """Sampler that yields every item once, in a new random order each epoch.

    Args:
        indices: The items to use. Defaults to all.
        drop_last: Leave out the last batch if it is not full.
    """

    def _order(self, rng: np.random.Generator) -> np.ndarray:
        order = shuffle_runs(np.array([self._count]), rng)
        return order if self._indices is None else self._indices[order]
