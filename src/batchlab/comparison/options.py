"""The options of a comparison, and the default margin."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from batchlab.errors import one_of
from batchlab.selection.best import check_goal

FORMATS = ("pdf", "svg", "tex")
CONFIDENCE = 0.95
ENOUGH_CLASSES, MOST_WIDENING = 100, 3


@dataclass(frozen=True)
class Options:
    """The options of `batchlab compare`. None takes the value of the race that made the runs, or else the default.

    Args:
        renames: Strings of the form OLD=NEW.
    """

    metric: str | None = None
    baseline: str | None = None
    margin: float | None = None
    confidence: float | None = None
    best_over: str | None = None
    renames: Sequence[str] = ()
    formats: Sequence[str] = ()

    def __post_init__(self) -> None:
        check_goal(self.margin or 0, CONFIDENCE if self.confidence is None else self.confidence)
        for name in self.formats:
            one_of("format", name, FORMATS)


def default_margin(metric: str, data: Mapping[str, Any]) -> float:
    """Return a difference in the metric that is too small to matter.

    EERs are small, and figures from the far end of the DET curve are noisy. A score over few classes is noisy too, so
    the margin grows with its standard error, in steps of a half.

    Args:
        data: The description of the splits, from `Splits.describe`.
    """
    margin = 0.005 if metric == "eer" else 0.02 if metric.startswith(("min_dcf", "tar_at")) else 0.01
    classes = data.get("sizes", {}).get("validation", {}).get("classes") if data.get("split") != "items" else None
    widening = math.sqrt(ENOUGH_CLASSES / classes) if classes and 0 < classes < ENOUGH_CLASSES else 1
    return round(margin * min(round(2 * widening) / 2, MOST_WIDENING), 4)
