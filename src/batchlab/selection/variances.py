"""How noisy each pair's difference is. Three replicates say little of that, so the pairs borrow from each other."""

from dataclasses import dataclass

import numpy as np
from scipy import special

ROUNDING = 1e-12
MOST_PRIOR_FREEDOM = 12
"""More would make rows that are noisier than the rest look too certain."""
OUTLIER_RISK = 0.02
"""The most often that equally noisy rows are taken for unequal."""


@dataclass(frozen=True, eq=False)
class Pairs:
    """Row i less row j on the `count` replicates that both have, at [i, j]. Under 2, `variance` is infinite."""

    count: np.ndarray
    mean: np.ndarray
    variance: np.ndarray
    freedom: np.ndarray


def paired(scores: np.ndarray) -> Pairs:
    """Each pair's variance is shrunk toward that of all pairs, as limma does for genes."""
    differences = scores[:, None] - scores
    count = np.isfinite(differences).sum(axis=-1)
    mean = np.nansum(differences, axis=-1) / np.maximum(count, 1)
    squares = np.nansum((differences - mean[..., None]) ** 2, axis=-1)
    freedom = np.maximum(count - 1, 0) * ~np.eye(len(scores), dtype=bool)

    alike = _alike_in_noise(squares, freedom)
    pooled = np.outer(alike, alike) & (freedom > 0)
    prior = squares[pooled].sum() / max(freedom[pooled].sum(), 1)
    rest_freedom = pooled * np.maximum(_residual_freedom(scores[alike]) - freedom, 0)
    prior_freedom = np.minimum(rest_freedom, MOST_PRIOR_FREEDOM)
    variance = (squares + prior_freedom * prior) / np.maximum(freedom + prior_freedom, 1)
    variance = np.select([freedom == 0, variance < ROUNDING**2], [np.inf, _rounding_variance(scores)], variance)
    return Pairs(count, mean, variance, _shrunk_freedom(freedom, rest_freedom, prior_freedom))


def _shrunk_freedom(own: np.ndarray, rest: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """The prior includes the pair's own variance, so their freedoms don't just add. This is Satterthwaite's rule."""
    with np.errstate(invalid="ignore"):
        weight = (own + prior * own / (own + rest)) / (own + prior)
        effective = np.floor(1 / (weight**2 / own + (1 - weight) ** 2 / rest) + 1e-9)
    return np.where(rest > 0, np.minimum(effective, own + prior), own).astype(int)


def _alike_in_noise(squares: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """All rows but those far noisier than the rest, such as one with a collapsed run. They would widen every bound.

    The noisiest row is set aside, again and again, down to half of them. Each is tested against those that are left.
    """
    left: np.ndarray = freedom.sum(axis=1) > 0
    alike, rows = left.copy(), int(left.sum())
    for others in range(rows - 1, max(2, rows // 2) - 1, -1):
        own_freedom = freedom @ left
        noise = np.where(left, squares @ left / np.maximum(own_freedom, 1), -1)
        noisiest = noise.argmax()
        left[noisiest] = False
        if not (rest_freedom := left @ freedom @ left) or not own_freedom[noisiest]:
            break
        rest = left @ squares @ left / rest_freedom / 2  # The variance of one row.
        ways = rows * special.comb(rows - 1, others) * 2 ** (rows - others)  # Of choosing these rows, and this step.
        critical = 1 / special.fdtri(rest_freedom / others, own_freedom[noisiest] / others, OUTLIER_RISK / ways)
        # On the left is the variance of the noisiest row less the mean of the rest.
        if noise[noisiest] - rest * (1 - 1 / others) > critical * rest * (1 + 1 / others):
            alike = left.copy()
    return alike


def _residual_freedom(scores: np.ndarray) -> int:
    """What is left once each row and each replicate has its own mean."""
    present = np.isfinite(scores)
    return int(present.sum() - present.any(axis=0).sum() - present.any(axis=1).sum() + 1)


def _rounding_variance(scores: np.ndarray) -> float:
    """A coarse metric's differences can all be equal by chance. Rounding to its steps is the least noise it has."""
    steps = np.diff(np.sort(scores, axis=1), axis=1)
    steps = steps[steps > ROUNDING]
    return float(steps.min() ** 2 / 6) if steps.size else 0.0
