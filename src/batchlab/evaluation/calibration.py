"""Calibration of scores as log-likelihood ratios, and metrics of its quality (Brümmer and du Preez, 2006)."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression, minimize
from scipy.special import expit, logit, xlogy

from batchlab.evaluation.verification import check_operating_points, check_scores, corners

CALIBRATION_KEYS = ("cllr", "min_cllr", "act_dcf")
BINS = 4096
"""The number of histogram bins. A fit to their means matches a fit to a million scores to about five digits."""


class LinearCalibration(NamedTuple):
    """A map from a score to its natural log-likelihood ratio, `scale * score + shift`."""

    scale: float
    shift: float

    @classmethod
    def fit(cls, targets: np.ndarray, impostors: np.ndarray, prior: float) -> "LinearCalibration":
        """Fit a logistic regression in which the targets have the total weight `prior`, as in BOSARIS.

        The labels are softened by Laplace's rule, as in Platt scaling, so that the fit is finite on separable scores.
        """
        (own, own_shares), (others, other_shares) = _histogram(targets), _histogram(impostors)
        scores, weights = np.r_[own, others], np.r_[prior * own_shares, (1 - prior) * other_shares]
        labels = np.repeat([1 - 1 / (len(targets) + 2), 1 / (len(impostors) + 2)], [len(own), len(others)])
        centre, spread = scores.mean(), scores.std()
        if not spread:
            return cls(0.0, 0.0)
        inputs = np.stack([(scores - centre) / spread, np.ones(len(scores))])

        def cost(line: np.ndarray) -> tuple[float, np.ndarray]:
            odds = line @ inputs
            return weights @ (_softplus(odds) - labels * odds), inputs @ (weights * (expit(odds) - labels))

        def curvature(line: np.ndarray) -> np.ndarray:
            chances = expit(line @ inputs)
            return (inputs * (weights * chances * (1 - chances))) @ inputs.T

        options = {"gtol": 1e-7 * prior, "initial_trust_radius": 10}
        line = minimize(cost, [0, logit(prior)], jac=True, hess=curvature, method="trust-exact", options=options).x
        return cls(float(line[0] / spread), float(line[1] - line[0] * centre / spread - logit(prior)))

    def __call__(self, scores: Any) -> Any:
        return self.scale * np.asarray(scores, float) + self.shift

    def metrics(self, scores: np.ndarray, targets: np.ndarray, prior: float, weights: Any = None) -> dict[str, float]:
        """Return the `calibration_metrics` of the calibrated scores, reusing the sorted order of the raw ones."""
        lowest = min_cllr(scores * float(np.sign(self.scale)), targets, weights)
        return _compute_metrics(lowest, self(scores), targets, prior, weights)


def calibration_metrics(llrs: Any, targets: Any, target_prior: float = 0.05, weights: Any = None) -> dict[str, float]:
    """Measure how well log-likelihood ratios are calibrated.

    Args:
        llrs: The natural log-likelihood ratio of each pair.
        targets: True for each pair whose items are of one class.
        target_prior: The prior probability of a target, for the detection cost.
        weights: The weight of each pair among those of its kind. Defaults to equal weights.

    Returns:
        `cllr` in bits, `min_cllr` (the lowest that any increasing map of the ratios gives), and `act_dcf` (the
            detection cost at the Bayes threshold).
    """
    check_operating_points([], target_prior)
    return _compute_metrics(min_cllr(llrs, targets, weights), *check_scores(llrs, targets), target_prior, weights)


def _compute_metrics(
    lowest: float, llrs: np.ndarray, targets: np.ndarray, target_prior: float, weights: Any
) -> dict[str, float]:
    by_kind = [None if weights is None else np.asarray(weights, float)[kind] for kind in (targets, ~targets)]

    def means(of_targets: np.ndarray, of_impostors: np.ndarray) -> np.ndarray:
        sides = zip((of_targets, of_impostors), by_kind, strict=True)
        return np.array([np.average(values, weights=shares) for values, shares in sides])

    own, others, threshold = llrs[targets].astype(float), llrs[~targets].astype(float), -logit(target_prior)
    cllr = means(_softplus(-own), _softplus(others)).mean() / math.log(2)
    cost = means(own < threshold, others >= threshold) @ [target_prior, 1 - target_prior]
    values = cllr, lowest, cost / min(target_prior, 1 - target_prior)
    return dict(zip(CALIBRATION_KEYS, map(float, values), strict=True))


def min_cllr(scores: Any, targets: Any, weights: Any = None) -> float:
    """Return the Cllr after the best monotonic calibration, which depends only on the order of the scores."""
    false_accepts, misses = corners(scores, targets, weights)
    own, others = -np.diff(misses), np.diff(false_accepts)  # Each stretch's share of each kind, best first.
    chances = isotonic_regression(own / (own + others), weights=own + others, increasing=False).x
    return float(abs(xlogy(own, chances).sum() + xlogy(others, 1 - chances).sum()) / (2 * math.log(2)))


def _histogram(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean score of each non-empty bin, and the bin's share of the scores."""
    scores = scores.astype(float)
    bins = ((scores - scores.min()) * (BINS / (np.ptp(scores) or 1))).astype(int)
    counts = np.bincount(bins)
    return np.bincount(bins, scores)[counts > 0] / counts[counts > 0], counts[counts > 0] / len(scores)


def _softplus(values: np.ndarray) -> np.ndarray:
    return np.maximum(values, 0) + np.log1p(np.exp(-np.abs(values)))
