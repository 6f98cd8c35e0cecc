"""Hsu's multiple comparisons with the best.

All that is claimed follows from one event: that no row leads the truly best one by more, beyond their true difference,
than the width of their bound. That takes only rows - 1 comparisons, all one-sided.
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from batchlab.errors import UserError, number_in
from batchlab.selection.dunnett import dunnett_quantile
from batchlab.selection.variances import ROUNDING, paired

FIRST_REPLICATES = 3


@dataclass(frozen=True)
class Selection:
    """Rows are given by their index.

    Args:
        pick: The row to use.
        candidates: The rows that are not ruled out, best first.
        shortfall: At the confidence asked for, no row is better than the pick by more than this. It is infinite while
            a candidate shares under two replicates with the pick.
        decided: One candidate is left, or the shortfall is within the margin.
        runs: The scores that were used.
    """

    pick: int
    candidates: list[int]
    shortfall: float
    decided: bool
    runs: int


def select_best(scores: ArrayLike, confidence: float = 0.95, *, margin: float = 0.0) -> Selection:
    """Choose from a table whose size was fixed before any of it was seen.

    Args:
        scores: [rows, replicates]. Higher is better, and NaN stands for a missing run. A replicate is the same seed
            and split for every row.
        margin: A shortfall that does not matter.
    """
    check_goal(margin, confidence)
    try:
        table = np.array(scores, dtype=float)
    except (TypeError, ValueError) as error:
        raise UserError("scores must be a table of numbers. Fill shorter rows with NaN.") from error
    if table.ndim != 2 or np.isnan(table).all():
        raise UserError(f"scores must be a [rows, replicates] table with a score in it. Its shape is {table.shape}.")
    if np.isinf(table).any():
        raise UserError("scores has an infinite value. Put NaN for a run that gave no score.")
    return Bounds(table, confidence).selection(margin)


def check_goal(margin: float, confidence: float) -> None:
    number_in("margin", margin, 0, example=0.01)
    number_in("confidence", confidence, 0.5, 0.9999, example=0.95)


class Bounds:
    """How much better than another each row could be.

    Args:
        sequential: The table grew until it decided, so the bounds must hold however often they were looked at.
        groups: Rows of one group are settings of one method, and are no rivals of each other.

    Attributes:
        means: Of each row, as if it had every replicate.
        upper: At [i, j], the most that row i could be better than j. Below 0, j rules i out.
        candidates: The rows that are not ruled out, best first.
        lead: At [i, j], `upper` where i is a candidate and a rival of j, and otherwise 0.
    """

    def __init__(
        self, scores: np.ndarray, confidence: float, sequential: bool = False, groups: Sequence[Hashable] | None = None
    ) -> None:
        pairs, rows = paired(scores), len(scores)
        quantiles = np.ones((rows, rows))
        for count, freedom in set(zip(pairs.count.flat, pairs.freedom.flat, strict=True)):
            if freedom:
                risk = (1 - confidence) * (_share_of_risk(count) if sequential else 1)
                quantiles[(pairs.count == count) & (pairs.freedom == freedom)] = dunnett_quantile(
                    rows - 1, freedom, risk
                )
        self.upper = upper = pairs.mean + quantiles * np.sqrt(pairs.variance / np.maximum(pairs.count, 1))
        self.variances = pairs.variance

        self.means = adjusted_means(scores)
        self.runs = int(np.isfinite(scores).sum())
        self._groups = list(range(rows) if groups is None else groups)
        possible = (upper >= -ROUNDING).all(axis=1)
        if not possible.any():  # Rows with different replicates can beat each other in a circle.
            possible[:] = True
        self.candidates = [int(row) for row in np.argsort(-self.means.round(12), kind="stable") if possible[row]]
        rivals = np.array([[own != other for other in self._groups] for own in self._groups])
        self.lead = np.where(possible[:, None] & rivals & (upper > ROUNDING), upper, 0)

    @property
    def shortfalls(self) -> np.ndarray:
        """For each row, the most that is lost by taking it."""
        return self.lead.max(axis=0)

    def selection(self, margin: float) -> Selection:
        """Only the best candidate of each group is named."""
        firsts: dict[Hashable, int] = {}
        for row in self.candidates:
            firsts.setdefault(self._groups[row], row)
        pick = self.candidates[0]
        shortfall = float(self.shortfalls[pick])
        return Selection(pick, list(firsts.values()), shortfall, shortfall <= margin, self.runs)


def adjusted_means(scores: np.ndarray) -> np.ndarray:
    """Least-squares means: a row gains nothing from having only the easy replicates. NaN for a row with none."""
    counts = np.isfinite(scores).sum(axis=1)
    return np.nansum(scores - replicate_effects(scores), axis=1) / np.where(counts > 0, counts, np.nan)


def replicate_effects(scores: np.ndarray) -> np.ndarray:
    """How much each replicate raises the scores of all rows."""
    present = np.isfinite(scores)
    shares = present / np.maximum(present.sum(axis=1, keepdims=True), 1)
    deviations = np.nansum(scores - np.nansum(shares * scores, axis=1, keepdims=True), axis=0)
    # The shortest solution of these normal equations sums to 0.
    return np.linalg.lstsq(np.diag(present.sum(axis=0)) - present.T @ shares, deviations, 1e-9)[0]


def _share_of_risk(replicates: int) -> float:
    """The share that a race may take at one look.

    Looks at a growing mean overlap, so that what they add up to grows with the logarithm of the replicates. This
    falls fast enough for the sum to converge, and `scripts/simulate_selection.py` measures that it stays under 1.
    """
    return 1 / (4 * (1 + math.log(max(replicates / FIRST_REPLICATES, 1))) ** 2)
