"""Where to draw the line between the same and different, from the scores of validation pairs."""

import math
import warnings
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from batchlab.evaluation.calibration import LinearCalibration
from batchlab.evaluation.verification import corners_of, equal_error_rate, sorted_by_kind

FEWEST_FALSE_ACCEPTS = 10
"""A rate that rests on fewer is out by a third or more."""


@dataclass(frozen=True, eq=False)
class Calibration:
    """The scores of each kind of pair, in ascending order. A score that reaches a threshold is accepted.

    Args:
        enrolled: One side of each pair is a model of several items.
    """

    targets: np.ndarray
    impostors: np.ndarray
    enrolled: bool = False
    _fitted: dict[float, LinearCalibration] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, scores: np.ndarray, targets: np.ndarray, enrolled: bool = False) -> "Calibration":
        return cls(*sorted_by_kind(scores, targets), enrolled)

    def to_llrs(self, prior: float) -> LinearCalibration:
        if prior not in self._fitted:
            self._fitted[prior] = LinearCalibration.fit(self.targets, self.impostors, prior)
        return self._fitted[prior]

    def rates(self, threshold: float) -> tuple[float, float]:
        """Of false accepts and of misses."""
        rejected, missed = (
            int(scores.astype(float).searchsorted(threshold)) for scores in (self.impostors, self.targets)
        )
        return 1 - rejected / len(self.impostors), missed / len(self.targets)

    @cached_property
    def eer(self) -> float:
        return equal_error_rate(*corners_of(self.targets, self.impostors))

    def at_equal_error(self) -> float:
        """Midway between the two scores where the rates are closest."""
        scores = np.unique(np.concatenate([self.targets, self.impostors])).astype(float)
        false_accepts = 1 - self.impostors.searchsorted(scores) / len(self.impostors)
        misses = self.targets.searchsorted(scores) / len(self.targets)
        lowest = int(np.abs(false_accepts - misses).argmin())
        return float(scores[max(0, lowest - 1) : lowest + 1].mean())

    def at_false_accept_rate(self, far: float) -> float:
        """Midway between the best impostor that must be rejected and the next score above it."""
        count = len(self.impostors)
        allowed = math.floor(round(far * count, 6))
        if allowed >= count:
            return float(min(self.impostors[0], self.targets[0]))
        rejected = self.impostors[count - 1 - allowed]
        above = [scores[scores > rejected][:1] for scores in (self.targets, self.impostors)]
        return (float(rejected) + float(min(np.concatenate(above), default=rejected + 1e-4))) / 2

    def warn_if_too_small(self, far: float, wanted: str) -> None:
        if far * len(self.impostors) < FEWEST_FALSE_ACCEPTS:
            warnings.warn(
                f"The data that thresholds were fitted on is too small for {wanted}: it has {len(self.impostors):,} "
                f"impostor pairs, and that takes about {math.ceil(FEWEST_FALSE_ACCEPTS / far):,}. The true rate may be "
                "far higher. Fit them on more, with batchlab calibrate.",
                stacklevel=4,
            )
