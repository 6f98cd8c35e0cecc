"""Intervals and tests over replicates. Scores are a [rows, replicates] table, with NaN where a row lacks one."""

from dataclasses import dataclass

import numpy as np
from scipy import special

ALPHA = 0.05
NO_SPREAD = 1e-12


@dataclass(frozen=True, eq=False)
class Means:
    """For each row of a table: its number of values, their mean, and their standard deviation (NaN below two)."""

    count: np.ndarray
    mean: np.ndarray
    spread: np.ndarray

    @classmethod
    def of(cls, table: np.ndarray) -> "Means":
        count = np.isfinite(table).sum(axis=-1)
        mean = np.nansum(table, axis=-1) / np.where(count > 0, count, np.nan)
        squares = np.nansum((table - mean[..., None]) ** 2, axis=-1)
        return cls(count, mean, np.sqrt(squares / np.where(count > 1, count - 1, np.nan)))

    def margin(self, alpha: float | np.ndarray = ALPHA) -> np.ndarray:
        """Half the width of Student's interval. NaN for equal values, which say nothing of the spread."""
        quantile = special.stdtrit(np.maximum(self.count - 1, 1), 1 - alpha / 2)
        return quantile * np.where(self.spread > NO_SPREAD, self.spread, np.nan) / np.sqrt(np.maximum(self.count, 1))


@dataclass(frozen=True, eq=False)
class Differences:
    """Row i less row j on the replicates that both have, at [i, j] of each table. NaN where they share under two.

    Args:
        p: From the paired t-test. Differences that are all the same, as a coarse metric's can be by chance, give
            the t-test no spread to go by. They get the sign test, and no interval.
        p_holm: Corrected over all the pairs that have a p.
        margin: Half the width of the plain 95% interval.
        margin_holm: The same at the level that Holm's procedure held the pair to, so that the interval leaves out
            0 just when `p_holm` is below 0.05.
    """

    means: Means
    p: np.ndarray
    p_holm: np.ndarray
    margin: np.ndarray
    margin_holm: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray) -> "Differences":
        means = Means.of(scores[:, None] - scores)
        flat = means.spread <= NO_SPREAD
        t = np.abs(means.mean) * np.sqrt(means.count) / np.where(flat, 1, means.spread)
        p = 2 * special.stdtr(np.maximum(means.count - 1, 1), -t)
        p = np.where(flat, np.where(np.abs(means.mean) <= NO_SPREAD, 1, 2.0 ** (1 - means.count)), p)
        np.fill_diagonal(p, np.nan)

        p_holm, level = np.full_like(p, np.nan), np.full_like(p, np.nan)
        i, j = np.nonzero(np.triu(np.isfinite(p)))
        p_holm[i, j], level[i, j] = p_holm[j, i], level[j, i] = holm(p[i, j])
        return cls(means, p, p_holm, means.margin(), means.margin(level))

    @property
    def tests(self) -> int:
        return int(np.isfinite(self.p).sum()) // 2

    @property
    def significant(self) -> np.ndarray:
        return self.p_holm < ALPHA


def holm(p: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The corrected p-values, and the level that each was held to: its own step's, or that of the first to fail."""
    order = np.argsort(p, kind="stable")
    remaining = len(p) - np.arange(len(p))
    corrected = np.minimum(np.maximum.accumulate(p[order] * remaining), 1)
    level = ALPHA / np.maximum(remaining, (corrected >= ALPHA).sum())
    back = np.argsort(order)
    return corrected[back], level[back]
