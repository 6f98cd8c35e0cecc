"""Decision thresholds, fitted on the scores of validation pairs."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from batchlab.evaluation.calibration import LinearCalibration
from batchlab.evaluation.verification import SortedScores, corners_from_sorted, equal_error_rate, sorted_by_kind

FEWEST_FALSE_ACCEPTS = 10
"""The fewest errors that a rate may rest on. With fewer, it is off by a third or more."""


@dataclass(frozen=True, eq=False)
class Calibration:
    """The sorted scores of target and impostor pairs, which give thresholds. A score that reaches one is accepted.

    Args:
        classes: The number of classes that the pairs come from, if known.
        enrolled: True if one side of each pair is a model enrolled from several items.
    """

    targets: np.ndarray
    impostors: np.ndarray
    classes: int | None = None
    enrolled: bool = False
    _fitted: dict[float, LinearCalibration] = field(default_factory=dict, repr=False)

    @classmethod
    def of(
        cls,
        scores: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray | None = None,
        classes: int | None = None,
        enrolled: bool = False,
    ) -> "Calibration":
        own, others = sorted_by_kind(scores, targets, weights)
        return cls(own.evenly_weighted(), others.evenly_weighted(), classes, enrolled)

    def to_llrs(self, prior: float) -> LinearCalibration:
        if prior not in self._fitted:
            self._fitted[prior] = LinearCalibration.fit(self.targets, self.impostors, prior)
        return self._fitted[prior]

    def rates(self, threshold: float) -> tuple[float, float]:
        """Return the false accept rate and the miss rate at `threshold`."""
        rejected, missed = (
            int(scores.astype(float).searchsorted(threshold)) for scores in (self.impostors, self.targets)
        )
        return 1 - rejected / len(self.impostors), missed / len(self.targets)

    @cached_property
    def eer(self) -> float:
        return equal_error_rate(*corners_from_sorted(SortedScores(self.targets), SortedScores(self.impostors)))

    def at_equal_error(self) -> float:
        """Return the threshold midway between the two scores where the error rates are closest."""
        scores = np.unique(np.concatenate([self.targets, self.impostors])).astype(float)
        false_accepts = 1 - self.impostors.searchsorted(scores) / len(self.impostors)
        misses = self.targets.searchsorted(scores) / len(self.targets)
        lowest = int(np.abs(false_accepts - misses).argmin())
        return float(scores[max(0, lowest - 1) : lowest + 1].mean())

    def at_false_accept_rate(self, far: float) -> float:
        """Return the threshold midway between the best impostor that must be rejected and the next score above it."""
        count = len(self.impostors)
        allowed = math.floor(round(far * count, 6))
        if allowed >= count:
            return float(min(self.impostors[0], self.targets[0]))
        rejected = self.impostors[count - 1 - allowed]
        above = [scores[scores > rejected][:1] for scores in (self.targets, self.impostors)]
        return (float(rejected) + float(min(np.concatenate(above), default=rejected + 1e-4))) / 2

    @property
    def independent_pairs(self) -> int:
        """The number of independent impostor pairs. Those of the same two classes score alike, and count as one."""
        count = len(self.impostors)
        return count if self.classes is None else min(count, math.comb(self.classes, 2))

    @property
    def lowest_far(self) -> float:
        """The lowest false accept rate that can be read off these pairs."""
        return min(1, FEWEST_FALSE_ACCEPTS / self.independent_pairs)

    def safe_threshold(self, far: float, lacks_strangers: bool = False) -> float:
        """Return the threshold for `far`, extrapolated below `lowest_far` so as to err toward rejecting.

        The highest scores are given an exponential tail, which falls off more slowly than real ones do, and is widened
        by the uncertainty of its scale. Cosines go through Fisher's transformation, which keeps the threshold below 1.

        Args:
            lacks_strangers: True if the threshold is for strangers but the pairs are of training classes, whose
                impostor scores are lower.
        """
        observed = self.at_false_accept_rate(far)
        if far >= (share := 0.5 if lacks_strangers else self.lowest_far):
            return observed
        scores = self.impostors.astype(float)
        if are_cosines := scores[0] > -1.001 and 0 < max(scores[-1], self.targets[-1]) < 1.001:
            scores = np.arctanh(scores.clip(-0.999999, 0.999999))
        share = min(0.5, share if self.classes else math.sqrt(share))
        tail = scores[-max(2, round(share * len(scores))) :]
        scale = (tail - tail[0]).mean() * (1 + 1 / min(FEWEST_FALSE_ACCEPTS, share * self.independent_pairs))
        threshold = tail[0] + scale * math.log(share / far)
        return max(observed, math.tanh(threshold) if are_cosines else float(threshold))

    def shortage(self, far: float, wanted: str) -> str | None:
        """Return a message that says how much data `far` needs, or None if there is enough."""
        if far >= self.lowest_far:
            return None
        pairs, among = math.ceil(FEWEST_FALSE_ACCEPTS / far), f" among {self.classes:,} classes" if self.classes else ""
        return (
            f"The threshold errs toward rejecting, as the data that it was fitted on is too small for {wanted}. It has "
            f"{len(self.impostors):,} impostor pairs{among}, and that takes {pairs:,} among about "
            f"{math.ceil(math.sqrt(2 * pairs)) + 1:,} classes. batchlab calibrate fits it on more."
        )
