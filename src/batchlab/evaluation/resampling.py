"""A bootstrap over classes, which shows how much a metric would move if other classes had been held out."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from batchlab.evaluation.pairs import Pairs
from batchlab.evaluation.verification import equal_error_rate, min_dcf, sorted_by_kind, verification_keys
from batchlab.seeding import Purpose, stream

REPLICATES = 1000
FEWEST_CLASSES = 10
"""The fewest classes that are worth resampling."""
WEIGHTS_AT_A_TIME = 1 << 22
THRESHOLDS_A_SIDE = 100
BINS = 1 << 14


@dataclass(frozen=True, eq=False)
class Ratio:
    """A metric that is one sum over classes divided by another. `totals` is [classes] or [classes, thresholds]."""

    totals: np.ndarray
    counts: np.ndarray

    @property
    def value(self) -> float:
        return float(self.totals.sum() / self.counts.sum())

    def balanced(self) -> "Ratio":
        """Return the ratio that is the mean of the classes' own ratios. `totals` must have thresholds."""
        return Ratio(self.totals / np.maximum(self.counts, 1)[:, None], (self.counts > 0).astype(float))

    def under(self, weights: np.ndarray) -> np.ndarray:
        """Return the metric for each row of `weights`, which says how often each class is counted."""
        counts = np.maximum(weights @ self.counts, 1)
        return weights @ self.totals / (counts if self.totals.ndim == 1 else counts[:, None])


@dataclass(frozen=True, eq=False)
class ErrorCurve:
    """The error rates by class, at a few hundred thresholds from strict to lax.

    An impostor pair counts for both of its classes.
    """

    false_accepts: Ratio
    misses: Ratio

    @classmethod
    def of(
        cls,
        scores: np.ndarray,
        pairs: Pairs,
        labels: np.ndarray,
        thresholds: np.ndarray | None = None,
        weights: np.ndarray | None = None,
    ) -> "ErrorCurve":
        """Count each class's errors at each threshold.

        Args:
            thresholds: Descending thresholds, of which the last must accept every pair. Chosen from the scores by
                default.
            weights: The pairs' weights by class. The curve is then the mean of the classes' own curves.
        """
        if thresholds is None:
            # Spaced evenly in the logarithm of each error rate, since the operating points are in the tails.
            own, others = (side.scores for side in sorted_by_kind(scores, pairs.targets, weights))
            picks = [
                side[np.geomspace(1, len(side), THRESHOLDS_A_SIDE).astype(int) - 1] for side in (own, others[::-1])
            ]
            thresholds = np.unique(np.concatenate([*picks, [scores.min(), np.inf]]))[::-1]
        first_to_accept = _count_above(thresholds, scores)
        shape = (int(labels.max()) + 1, len(thresholds))

        def accepted(kind: np.ndarray, *ends: np.ndarray) -> np.ndarray:
            rows, columns = labels.astype(np.int64) * shape[1], first_to_accept[kind]
            counts = [np.bincount(rows[end[kind]] + columns, minlength=shape[0] * shape[1]) for end in ends]
            return np.reshape(sum(counts), shape).cumsum(axis=1, dtype=float)

        hits, impostors = accepted(pairs.targets, pairs.left), accepted(~pairs.targets, pairs.left, pairs.right)
        rates = Ratio(impostors, impostors[:, -1]), Ratio(hits[:, -1:] - hits, hits[:, -1])
        return cls(*(rate if weights is None else rate.balanced() for rate in rates))

    def rates(self) -> tuple[np.ndarray, np.ndarray]:
        once = np.ones((1, len(self.misses.counts)))
        return self.false_accepts.under(once)[0], self.misses.under(once)[0]

    def rates_under(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # A pair's weight is the product of its two classes', so to first order their effect on the rate is squared.
        false_accepts = self.false_accepts.under(weights) ** 2 / np.maximum(self.rates()[0], 1e-300)
        return np.maximum.accumulate(false_accepts.clip(max=1), axis=1), self.misses.under(weights)

    def metrics_under(self, weights: np.ndarray, far: Sequence[float], prior: float) -> dict[str, np.ndarray]:
        false_accepts, misses = self.rates_under(weights)
        curves = list(zip(false_accepts, misses, strict=True))
        eer = np.array([equal_error_rate(*curve) for curve in curves])  # Interpolated, as these curves are coarse.
        tars = 1 - np.array([np.interp(far, accepts, missed) for accepts, missed in curves]).T
        return dict(zip(verification_keys(far), [eer, min_dcf(false_accepts, misses, prior), *tars], strict=True))


def _count_above(thresholds: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Count the descending `thresholds` above each score. Most scores lie in a bin without one, and need no search."""
    low, high = scores.min(), scores.max()
    if not np.isfinite(high - low) or high - low < 1e-6:
        return np.searchsorted(-thresholds, -scores)
    own, theirs = (
        ((values - low) * (BINS / (high - low))).astype(np.intp)
        for values in (scores, thresholds.clip(low, high).astype(scores.dtype))
    )
    in_bin = np.bincount(theirs, minlength=BINS + 1)
    counts = np.where(in_bin, -1, len(thresholds) - in_bin.cumsum())[own]
    close = np.flatnonzero(counts < 0)
    counts[close] = np.searchsorted(-thresholds, -scores[close])
    return counts


def bootstrap(
    classes: int,
    ratios: Mapping[str, Ratio],
    curve: ErrorCurve | None,
    far: Sequence[float],
    prior: float,
    seed: int,
) -> dict[str, Any]:
    """Return each metric's change under each resampling of the classes, and a digest of the resamplings.

    The resamplings depend only on `seed` and the number of classes. So all runs on a split share them, and the
    difference of two runs' lists is a paired bootstrap. A query keeps its rank in the whole gallery.
    """

    def metrics_under(weights: np.ndarray) -> dict[str, np.ndarray]:
        verification = {} if curve is None else curve.metrics_under(weights, far, prior)
        return {name: ratio.under(weights) for name, ratio in ratios.items()} | verification

    whole, parts, digest = metrics_under(np.ones((1, classes))), [], hashlib.sha256()
    for weights in class_weights(classes, seed):
        digest.update(weights.astype("<i4").tobytes())
        parts.append(metrics_under(weights))
    changes = {name: (np.concatenate([part[name] for part in parts]) - whole[name]).round(6).tolist() for name in whole}
    return {"resamples": digest.hexdigest()[:16], "changes": changes}


def class_weights(classes: int, seed: int) -> Iterator[np.ndarray]:
    """Yield [replicates, classes] blocks that say how often each class is drawn."""
    rng, rows = stream(seed, Purpose.BOOTSTRAP), max(1, WEIGHTS_AT_A_TIME // classes)
    for first in range(0, REPLICATES, rows):
        yield rng.multinomial(classes, np.full(classes, 1 / classes), min(rows, REPLICATES - first)).astype(float)
