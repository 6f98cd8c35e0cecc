"""The variance of each pair's difference. Three replicates estimate it poorly, so estimates are pooled over pairs."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

ROUNDING = 1e-12
MOST_PRIOR_FREEDOM = 12
"""The cap on the prior's degrees of freedom. More would give unusually noisy candidates bounds that are too narrow."""
OUTLIER_RISK = 0.02
"""The highest probability that one of several equally noisy candidates is treated as an outlier."""


@dataclass(frozen=True, eq=False)
class Pairs:
    """Candidate i minus j on their `count` shared replicates, at [i, j]. With under 2, `variance` is infinite.

    `pooled` is the share of the variance that comes from other scores than the pair's own.
    """

    count: np.ndarray
    mean: np.ndarray
    variance: np.ndarray
    freedom: np.ndarray
    pooled: np.ndarray


class Noise(NamedTuple):
    """The variance of the difference between two candidates on one replicate, and its degrees of freedom."""

    variance: float = 0.0
    freedom: int = 0


def compare_pairs(scores: np.ndarray, known: Noise = Noise()) -> Pairs:  # noqa: B008
    """Return paired differences, with each variance shrunk toward the mean variance of all pairs, as limma does.

    Args:
        known: The noise among other candidates on this data, which counts toward that mean.
    """
    differences = scores[:, None] - scores
    count = np.isfinite(differences).sum(axis=-1)
    mean = np.nansum(differences, axis=-1) / np.maximum(count, 1)
    squares = np.nansum((differences - mean[..., None]) ** 2, axis=-1)
    freedom = np.maximum(count - 1, 0) * ~np.eye(len(scores), dtype=bool)

    alike = _exclude_outliers(squares, freedom)
    pooled = np.outer(alike, alike) & (freedom > 0)
    prior = squares[pooled].sum() / max(freedom[pooled].sum(), 1)
    residual = max(_residual_freedom(scores[alike]), 0)
    if known.freedom:
        prior = (residual * prior + known.freedom * known.variance) / (residual + known.freedom)
    rest_freedom = pooled * np.maximum(residual + known.freedom - freedom, 0)
    prior_freedom = np.minimum(rest_freedom, MOST_PRIOR_FREEDOM)
    variance = (squares + prior_freedom * prior) / np.maximum(freedom + prior_freedom, 1)
    variance = np.select([freedom == 0, variance < ROUNDING**2], [np.inf, _rounding_variance(scores)], variance)
    effective = _effective_freedom(freedom, rest_freedom, prior_freedom)
    return Pairs(count, mean, variance, effective, prior_freedom / np.maximum(freedom + prior_freedom, 1))


def _effective_freedom(own: np.ndarray, rest: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Combine degrees of freedom by Satterthwaite's rule. They don't add, as the prior includes the pair's variance."""
    with np.errstate(invalid="ignore"):
        weight = (own + prior * own / (own + rest)) / (own + prior)
        effective = np.floor(1 / (weight**2 / own + (1 - weight) ** 2 / rest) + 1e-9)
    return np.where(rest > 0, np.minimum(effective, own + prior), own).astype(int)


def _exclude_outliers(squares: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """Return a mask without the candidates that are far noisier than the rest, as pooling them would widen every bound.

    The noisiest candidate is removed repeatedly, down to half of them. Each is F-tested against those that are left.
    """
    left: np.ndarray = freedom.sum(axis=1) > 0
    alike, size = left.copy(), int(left.sum())
    for others in range(size - 1, max(2, size // 2) - 1, -1):
        own_freedom = freedom @ left
        noise = np.where(left, squares @ left / np.maximum(own_freedom, 1), -1)
        noisiest = noise.argmax()
        left[noisiest] = False
        if not (rest_freedom := left @ freedom @ left) or not own_freedom[noisiest]:
            break
        rest = left @ squares @ left / rest_freedom / 2  # The variance of one candidate.
        ways = size * special.comb(size - 1, others) * 2 ** (size - others)  # The Bonferroni factor for this choice.
        critical = 1 / special.fdtri(rest_freedom / others, own_freedom[noisiest] / others, OUTLIER_RISK / ways)
        # On the left is the variance of the noisiest candidate minus the mean of the rest.
        if noise[noisiest] - rest * (1 - 1 / others) > critical * rest * (1 + 1 / others):
            alike = left.copy()
    return alike


def _residual_freedom(scores: np.ndarray) -> int:
    """Return the degrees of freedom left after fitting a mean to each candidate and to each replicate."""
    present = np.isfinite(scores)
    return int(present.sum() - present.any(axis=0).sum() - present.any(axis=1).sum() + 1)


def _rounding_variance(scores: np.ndarray) -> float:
    """Return the variance of rounding to the metric's steps, for differences that are all equal by chance."""
    steps = np.diff(np.sort(scores, axis=1), axis=1)
    steps = steps[steps > ROUNDING]
    return float(steps.min() ** 2 / 6) if steps.size else 0.0
