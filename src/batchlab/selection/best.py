"""Hsu's multiple comparisons with the best.

Every claim holds if each candidate's observed difference from the truly best one overstates their true difference by
less than the width of their bound. For k candidates that takes only k - 1 comparisons, all one-sided.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from batchlab.errors import UserError, number_in
from batchlab.selection.dunnett import dunnett_quantile
from batchlab.selection.variances import ROUNDING, Noise, Pairs, compare_pairs


@dataclass(frozen=True)
class Selection:
    """The result of `select_best` or `race`. Candidates are given by their index.

    Args:
        pick: The candidate to use.
        candidates: The candidates that are not ruled out, best first.
        shortfall: The most by which another candidate could beat the pick, at the confidence asked for. It is
            infinite while one of `candidates` shares under two replicates with the pick.
        decided: True if one candidate is left, or the shortfall is within the margin.
        runs: The number of scores that were used.
    """

    pick: int
    candidates: list[int]
    shortfall: float
    decided: bool
    runs: int


def select_best(scores: ArrayLike, confidence: float = 0.95, *, margin: float = 0.0) -> Selection:
    """Pick the best candidate from a table of scores whose size was fixed in advance.

    Args:
        scores: A [candidates, replicates] table. Higher is better, and NaN stands for a missing run. A replicate is
            the same seed and split for every candidate.
        margin: The largest shortfall that counts as decided.
    """
    check_goal(margin, confidence)
    try:
        table = np.array(scores, dtype=float)
    except (TypeError, ValueError) as error:
        raise UserError("scores must be a table of numbers. Fill shorter rows with NaN.") from error
    if table.ndim != 2 or np.isnan(table).all():
        raise UserError(f"scores must be a non-empty [candidates, replicates] table. Its shape is {table.shape}.")
    if np.isinf(table).any():
        raise UserError("scores has an infinite value. Put NaN for a run that gave no score.")
    return Bounds(table, confidence).selection(margin)


def check_goal(margin: float, confidence: float) -> None:
    number_in("margin", margin, 0, example=0.01)
    number_in("confidence", confidence, 0.5, 0.9999, example=0.95)


class Bounds:
    """Upper confidence bounds on the difference between each pair of candidates.

    Args:
        sequential: True if replicates were added until a decision, so that the bounds must hold at every look.
        groups: The method of each candidate. Settings of one method add nothing to each other's shortfall.
        known: The noise among other candidates on the same data.

    Attributes:
        means: Each candidate's mean, adjusted for the replicates that it lacks.
        upper: At [i, j], the most by which candidate i could beat j. Below 0, j rules i out.
        contenders: The candidates that are not ruled out, best first.
        lead: At [i, j], `upper` if i is a contender of another group than j, and otherwise 0.
        shortfalls: The most that could be lost by picking each candidate.
    """

    def __init__(
        self,
        scores: np.ndarray,
        confidence: float,
        sequential: bool = False,
        groups: Sequence[Hashable] | None = None,
        known: Noise = Noise(),  # noqa: B008
    ) -> None:
        pairs, size = compare_pairs(scores, known), len(scores)
        risks = (1 - confidence) * (_share_of_risk(pairs.count) if sequential else np.ones((size, size)))
        # A pooled variance is too low for a noisy candidate, and each of the leaders has a chance to rule that one out.
        leading = (_upper_bounds(pairs, risks) >= -ROUNDING).all(axis=1)
        further_leaders = np.maximum(leading.sum() - leading - 1, 0)[:, None]
        chances = np.round(1 + further_leaders * pairs.pooled)
        self.upper = upper = _upper_bounds(pairs, risks / chances)
        self.variances = pairs.variance

        self.means = adjusted_means(scores)
        self.runs = int(np.isfinite(scores).sum())
        self._groups = list(range(size) if groups is None else groups)
        possible: np.ndarray = np.all(upper >= -ROUNDING, axis=1)
        if not possible.any():  # Candidates with different replicates can beat each other in a circle.
            possible[:] = True
        self.contenders = [int(index) for index in np.argsort(-self.means.round(12), kind="stable") if possible[index]]
        rivals = np.array([[own != other for other in self._groups] for own in self._groups])
        self.lead = np.where(possible[:, None] & rivals & (upper > ROUNDING), upper, 0)
        self.shortfalls = self.lead.max(axis=0)

    def selection(self, margin: float) -> Selection:
        """Return the selection at this margin, which names only the best contender of each group."""
        firsts: dict[Hashable, int] = {}
        for index in self.contenders:
            firsts.setdefault(self._groups[index], index)
        pick = self.contenders[0]
        shortfall = float(self.shortfalls[pick])
        return Selection(pick, list(firsts.values()), shortfall, shortfall <= margin, self.runs)


def adjusted_means(scores: np.ndarray) -> np.ndarray:
    """Return each candidate's least-squares mean, which corrects for easy or hard replicates. NaN if it has none."""
    counts = np.isfinite(scores).sum(axis=1)
    return np.nansum(scores - replicate_effects(scores), axis=1) / np.where(counts > 0, counts, np.nan)


def replicate_effects(scores: np.ndarray) -> np.ndarray:
    """Estimate how much each replicate raises the scores of all candidates."""
    present = np.isfinite(scores)
    shares = present / np.maximum(present.sum(axis=1, keepdims=True), 1)
    deviations = np.nansum(scores - np.nansum(shares * scores, axis=1, keepdims=True), axis=0)
    # The shortest solution of these normal equations sums to 0.
    return np.linalg.lstsq(np.diag(present.sum(axis=0)) - present.T @ shares, deviations, 1e-9)[0]


def _upper_bounds(pairs: Pairs, risks: np.ndarray) -> np.ndarray:
    quantiles = np.ones(risks.shape)
    for risk, freedom in set(zip(risks.flat, pairs.freedom.flat, strict=True)):
        if freedom:
            quantiles[(risks == risk) & (pairs.freedom == freedom)] = dunnett_quantile(len(risks) - 1, freedom, risk)
    return pairs.mean + quantiles * np.sqrt(pairs.variance / np.maximum(pairs.count, 1))


def _share_of_risk(replicates: np.ndarray) -> np.ndarray:
    """Return the share of the total error probability that a race may spend on one look at its scores.

    Looks at a growing mean are correlated, so their total error grows with the logarithm of the replicates. The share
    falls fast enough for the sum to converge, and `scripts/simulate_selection.py` measures that it stays under 1.
    """
    return 1 / (4 * (1 + np.log(np.maximum(replicates / 3, 1))) ** 2)
