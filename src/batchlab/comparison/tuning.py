"""The `--best-over` option, which takes each method at its own best value of one setting."""

from typing import NamedTuple

import numpy as np

from batchlab.comparison.ranking import Comparison
from batchlab.selection.best import adjusted_means, replicate_effects


class TunedMethod(NamedTuple):
    """A method, the indices of its candidates (best first), and its cross-validated score."""

    method: str
    indices: list[int]
    cross_validated: float


def tune_methods(comparison: Comparison) -> list[TunedMethod]:
    """Return the methods, best first by cross-validated score.

    The best of several noisy means is biased upward, and more so for a method with more values or more noise. So each
    replicate scores the value that the other replicates would have chosen.
    """
    scores = comparison.sign * comparison.scores["validation"]
    scores = scores - replicate_effects(scores)
    without = [adjusted_means(np.delete(scores, column, axis=1)) for column in range(scores.shape[1])]
    found = []
    for method in dict.fromkeys(comparison.methods):
        indices = [index for index, own in enumerate(comparison.methods) if own == method]
        held_out = []
        for column, means in enumerate(without):
            if having := [index for index in indices if np.isfinite([scores[index, column], means[index]]).all()]:
                held_out.append(scores[max(having, key=means.__getitem__), column])
        found.append(TunedMethod(method, indices, comparison.sign * float(np.mean(held_out or np.nan))))
    return sorted(found, key=lambda each: np.nan_to_num(-comparison.sign * each.cross_validated, nan=np.inf))
