"""Every item once, shuffled."""

import numpy as np

from batchlab.samplers.sequential import SequentialSampler


class RandomSampler(SequentialSampler):
    """Every item once, in a new order each epoch.

    Args:
        indices: Use only these items.
        drop_last: Leave out a last batch that is not full.
    """

    def _order(self, rng: np.random.Generator) -> np.ndarray:
        order = super()._order(rng)
        rng.shuffle(order)
        return order
