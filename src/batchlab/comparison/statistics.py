"""Intervals and tests over replicates. Scores are a [candidates, replicates] table, with NaN for a missing run."""

import numpy as np
from scipy import special

ALPHA = 0.05
NO_SPREAD = 1e-12


class Means:
    """The `count`, `mean` and standard deviation (`spread`, NaN below two values) along a table's last axis."""

    def __init__(self, table: np.ndarray) -> None:
        self.count = count = np.isfinite(table).sum(axis=-1)
        self.mean: np.ndarray = np.nansum(table, axis=-1) / np.where(count > 0, count, np.nan)
        squares = np.nansum((table - self.mean[..., None]) ** 2, axis=-1)
        self.spread = np.sqrt(squares / np.where(count > 1, count - 1, np.nan))

    def margin(self, alpha: float | np.ndarray = ALPHA) -> np.ndarray:
        """Return half the width of Student's interval, or NaN where all values are equal and so give no spread."""
        quantile = special.stdtrit(np.maximum(self.count - 1, 1), 1 - alpha / 2)
        return quantile * np.where(self.spread > NO_SPREAD, self.spread, np.nan) / np.sqrt(np.maximum(self.count, 1))


class Differences(Means):
    """Paired differences: at [i, j], candidate i minus candidate j on the replicates that both have.

    Attributes:
        p: The p-value of the paired t-test, or NaN below two shared replicates. Differences that are all equal, as a
            coarse metric's can be by chance, have no spread. They get the sign test, and no interval.
        p_holm: The p-value after Holm's correction over all pairs that have one. `tests` counts those pairs.
        holm_level: The level at which Holm's procedure tested the pair. An interval at this level excludes 0 exactly
            when `p_holm` is below 0.05.
    """

    def __init__(self, scores: np.ndarray) -> None:
        super().__init__(scores[:, None] - scores)
        flat = self.spread <= NO_SPREAD
        t = np.abs(self.mean) * np.sqrt(self.count) / np.where(flat, 1, self.spread)
        p = 2 * special.stdtr(np.maximum(self.count - 1, 1), -t)
        self.p = np.where(flat, np.where(np.abs(self.mean) <= NO_SPREAD, 1, 2.0 ** (1 - self.count)), p)
        np.fill_diagonal(self.p, np.nan)

        self.p_holm, self.holm_level = np.full_like(p, np.nan), np.full_like(p, np.nan)
        i, j = np.nonzero(np.triu(np.isfinite(self.p)))
        self.p_holm[i, j], self.holm_level[i, j] = self.p_holm[j, i], self.holm_level[j, i] = holm(self.p[i, j])
        self.tests = len(i)
        self.significant = self.p_holm < ALPHA


def holm(p: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return Holm's corrected p-values, and the level of each one's step, or of the first step that failed."""
    order = np.argsort(p, kind="stable")
    remaining = len(p) - np.arange(len(p))
    corrected = np.minimum(np.maximum.accumulate(p[order] * remaining), 1)
    level = ALPHA / np.maximum(remaining, (corrected >= ALPHA).sum())
    back = np.argsort(order)
    return corrected[back], level[back]
