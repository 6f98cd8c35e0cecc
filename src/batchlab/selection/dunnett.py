"""Dunnett's one-sided quantile, which SciPy has only inside a randomised test."""

from bisect import bisect
from functools import lru_cache

import numpy as np
from scipy import special

STEPS = 1 << 16


@lru_cache(maxsize=4096)
def dunnett_quantile(comparisons: int, freedom: int, risk: float) -> float:
    """Return the value that the largest of several t statistics with one control exceeds with probability `risk`."""
    single, bonferroni = -special.stdtrit(freedom, [risk, risk / comparisons])
    if comparisons == 1:
        return float(single)
    control, control_weights = special.roots_hermitenorm(48)
    # The estimated variance over the true one, evenly spaced in its logarithm to cover the tail near 0.
    ends = special.gammaincinv(freedom / 2, [risk * 1e-7, 1 - 1e-9]) / (freedom / 2)
    variance = np.geomspace(ends[0], ends[1], 96)
    variance_weights = special.softmax(freedom / 2 * (np.log(variance) - variance))

    def excess(quantile: float) -> float:
        all_below = comparisons * special.log_ndtr(quantile * np.sqrt(2 * variance)[:, None] + control)
        return float(variance_weights @ -np.expm1(all_below) @ control_weights / control_weights.sum() - risk)

    # The quantile lies between these. Importing SciPy's root finders would take longer than a report's statistics.
    step = (bonferroni - single) / STEPS
    return float(single + step * bisect(range(STEPS), 0.0, key=lambda index: -excess(single + step * index)))
