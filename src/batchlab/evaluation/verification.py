"""Verification metrics, which measure how well scores tell target pairs (one class) from impostor pairs."""

from collections.abc import Sequence
from threading import Lock
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from cachetools import LRUCache, cached

from batchlab.errors import UserError, number_in, one_of
from batchlab.labels import as_array

EERConvention = Literal["interpolated", "closest"]
CACHED_SCORES = 1_000_000


def verification_metrics(
    scores: Any,
    targets: Any,
    far: Sequence[float] = (0.01, 0.001),
    target_prior: float = 0.05,
    eer: EERConvention = "interpolated",
    weights: Any = None,
    min_false_accepts: int = 1,
) -> dict[str, Any]:
    """Measure the equal error rate, the minimum detection cost, and true accept rates.

    Args:
        scores: The score of each pair. Higher means more alike.
        targets: True for each pair whose items are of one class.
        far: The false accept rates. The TAR at each is the highest that a threshold reaches without exceeding it.
        target_prior: The prior probability of a target, for the detection cost.
        eer: `interpolated` takes the point where the ROC's line segments cross the diagonal. `closest` takes the larger
            of the two error rates at the threshold where they are closest.
        weights: The weight of each pair among those of its kind. Defaults to equal weights.
        min_false_accepts: A TAR is None if its FAR corresponds to fewer impostor pairs than this.

    Returns:
        `eer`, `min_dcf`, and `tar_at_far_F` for each rate F.
    """
    check_operating_points(far, target_prior)
    one_of("eer", eer, get_args(EERConvention))
    false_accepts, misses = (corners if eer == "interpolated" else error_rates)(scores, targets, weights)
    tars = [1 - misses[false_accepts.searchsorted(rate, side="right") - 1] for rate in far]
    values: list[Any] = [
        equal_error_rate(false_accepts, misses, eer),
        min_dcf(false_accepts, misses, target_prior),
        *tars,
    ]
    shown = verification_keys(measurable(far, int((as_array(targets) == 0).sum()), min_false_accepts))
    return {
        key: float(value) if key in shown else None for key, value in zip(verification_keys(far), values, strict=True)
    }


def measurable(rates: Sequence[float], trials: int, fewest: int) -> list[float]:
    """Return the error rates that correspond to at least `fewest` errors in `trials`. A rate of 0 is always kept."""
    return [rate for rate in rates if rate == 0 or round(rate * trials, 6) >= fewest]


def equal_error_rate(
    false_accepts: np.ndarray, misses: np.ndarray, convention: EERConvention = "interpolated"
) -> float:
    if convention == "interpolated":
        return float(np.interp(0, false_accepts - misses, false_accepts))
    closest = np.abs(false_accepts - misses).argmin()
    return float(max(false_accepts[closest], misses[closest]))


def min_dcf(false_accepts: np.ndarray, misses: np.ndarray, prior: float) -> np.ndarray:
    """Return the lowest detection cost along the last axis, with unit costs. The best fixed decision costs 1."""
    return (prior * misses + (1 - prior) * false_accepts).min(axis=-1) / min(prior, 1 - prior)


def verification_keys(far: Sequence[float]) -> list[str]:
    return ["eer", "min_dcf", *(f"tar_at_far_{rate:g}" for rate in far)]


def check_operating_points(far: Sequence[float], target_prior: float) -> None:
    if not all(0 <= rate <= 1 for rate in far):
        raise UserError(f"far={list(far)} must hold fractions from 0 to 1, such as far=[0.01,0.001].")
    number_in("target_prior", target_prior, 1e-6, 0.999, example=0.05)


def error_rates(scores: Any, targets: Any, weights: Any = None) -> tuple[np.ndarray, np.ndarray]:
    """Return the false accept and miss rates at every threshold, from rejecting all to accepting all.

    Equal scores are accepted or rejected together.
    """
    scores, targets = check_scores(scores, targets)
    order = np.argsort(scores)[::-1]
    ranked = scores[order]
    accepted = np.flatnonzero(np.r_[True, ranked[1:] != ranked[:-1], True])
    if weights is None:
        hits = np.r_[0, np.cumsum(targets[order])][accepted]
        errors = accepted - hits
    else:
        weights = _check_weights(weights, scores)
        hits, errors = (np.r_[0, np.cumsum((weights * kind)[order])][accepted] for kind in (targets, ~targets))
    return errors / errors[-1], (hits[-1] - hits) / hits[-1]


def corners(scores: Any, targets: Any, weights: Any = None) -> tuple[np.ndarray, np.ndarray]:
    """Return the curve of `error_rates` without most points within runs of impostors, which are the majority."""
    scores, targets = check_scores(scores, targets)
    return corners_from_sorted(
        *sorted_by_kind(scores, targets, None if weights is None else _check_weights(weights, scores))
    )


class SortedScores(NamedTuple):
    """The ascending `scores` of one kind of pair and, if they are weighted, the total weight `below` each position."""

    scores: np.ndarray
    below: np.ndarray | None = None

    @classmethod
    def of(cls, scores: np.ndarray, weights: np.ndarray | None) -> "SortedScores":
        if weights is None or weights.min() == weights.max():
            return cls(np.sort(scores))
        order = _argsort(scores)
        return cls(scores[order], np.r_[0, weights[order].cumsum()])

    def share_below(self, positions: np.ndarray) -> np.ndarray:
        return positions / len(self.scores) if self.below is None else self.below[positions] / self.below[-1]

    def share_from(self, positions: np.ndarray) -> np.ndarray:
        return (
            (len(self.scores) - positions) / len(self.scores) if self.below is None else 1 - self.share_below(positions)
        )

    def evenly_weighted(self) -> np.ndarray:
        """Return as many scores, taken at even steps of the weight, so that each stands for the same share."""
        if self.below is None:
            return self.scores
        return self.scores.repeat(np.diff(np.round(self.below * (len(self.scores) / self.below[-1])).astype(int)))


def array_key(*arguments: Any) -> tuple[Any, ...]:
    """Return a cache key for these arguments, with each array's contents in its place."""
    return tuple((each.dtype.str, each.tobytes()) if isinstance(each, np.ndarray) else each for each in arguments)


@cached(LRUCache(CACHED_SCORES, lambda sides: len(sides[0].scores) + len(sides[1].scores)), array_key, Lock())
def sorted_by_kind(
    scores: np.ndarray, targets: np.ndarray, weights: np.ndarray | None = None
) -> tuple[SortedScores, SortedScores]:
    """Return the sorted target scores and impostor scores, which the metrics, DET curve and calibration share."""

    def side(kind: np.ndarray) -> SortedScores:
        return SortedScores.of(scores[kind], None if weights is None else weights[kind])

    return side(targets), side(~targets)


def corners_from_sorted(targets: SortedScores, impostors: SortedScores) -> tuple[np.ndarray, np.ndarray]:
    """Return the curve of `corners` from the result of `sorted_by_kind`."""
    own, others = targets.scores, impostors.scores
    firsts = np.flatnonzero(np.r_[True, own[1:] != own[:-1]])
    # At each target's score, and just above it.
    missed = np.column_stack([firsts, np.r_[firsts[1:], len(own)]]).ravel()
    rejected = np.column_stack([others.searchsorted(own[firsts], side) for side in ("left", "right")]).ravel()
    missed, rejected = np.r_[0, missed, len(own)][::-1], np.r_[0, rejected, len(others)][::-1]
    distinct = np.r_[True, np.diff(missed + rejected) != 0]
    return impostors.share_from(rejected[distinct]), targets.share_below(missed[distinct])


def _argsort(scores: np.ndarray) -> np.ndarray:
    """Return `scores.argsort()`. For float32, sorting integers that pack score and position is several times faster."""
    if scores.dtype != np.float32:
        return scores.argsort()
    bits = scores.view(np.int32)
    keys = (bits ^ (bits >> 31 & 0x7FFFFFFF)).astype(np.int64) << 32 | np.arange(len(scores))
    keys.sort()
    return keys & 0xFFFFFFFF


def _check_weights(weights: Any, scores: np.ndarray) -> np.ndarray:
    if (weights := as_array(weights)).shape != scores.shape or not (np.isfinite(weights) & (weights > 0)).all():
        raise UserError(f"There are {len(scores)} scores, and {weights.shape} weights. Give each one above 0.")
    return weights


def check_scores(scores: Any, targets: Any) -> tuple[np.ndarray, np.ndarray]:
    scores, targets = as_array(scores), as_array(targets)
    are_flags = targets.dtype == bool or np.isin(targets, (0, 1)).all()
    if scores.ndim != 1 or scores.shape != targets.shape or not are_flags:
        raise UserError(
            f"There are {scores.shape} scores and {targets.shape} targets. Give each pair a score, "
            "and a target of 0 or 1."
        )
    if np.isnan(scores).any():
        raise UserError(f"{np.isnan(scores).sum()} scores are NaN. Check the embeddings that they come from.")
    if targets.all() or not targets.any():
        raise UserError(f"{int(targets.sum())} of the {len(targets)} pairs are targets. Give pairs of both kinds.")
    return scores, targets.astype(bool)
