"""A comparison's rows against what they started from."""

import numpy as np

from batchlab.comparison.naming import join_names
from batchlab.comparison.ranking import Comparison

STARTS = {"initial_validation": "before the first step", "raw_validation": "for the vectors as they are"}
MOST_NAMED = 6


def starting_points(comparison: Comparison) -> str | None:
    """Of the first row, since other rows may have had only some of its splits."""
    found = [
        f"{np.nanmean(scores):.4f} {words}"
        for part, words in STARTS.items()
        if np.isfinite(scores := comparison.table(part, comparison.metric)[0]).any()
    ]
    return f"For {comparison.labels[0]}, validation {comparison.metric} was {join_names(found)}." if found else None


def worse_than_the_start(comparison: Comparison) -> list[str]:
    warnings, trained = [], [bool(row.first.metrics["steps"]) for row in comparison.rows]
    kept_start = [all(run.metrics.get("best_step") == 0 for run in row.runs.values()) for row in comparison.rows]
    if rows := _named(comparison, trained & (_loses_to(comparison, "initial_validation") | kept_start)):
        warnings.append(f"Training made the model worse than it started, for {rows}. Try a lower optimizer.lr.")
    if rows := _named(comparison, _loses_to(comparison, "raw_validation")):
        warnings.append(
            f"The vectors as they are score better than the model of {rows}. Use model=adapter, which starts from them."
        )
    return warnings


def _loses_to(comparison: Comparison, part: str) -> np.ndarray:
    gains = comparison.sign * (comparison.scores["validation"] - comparison.table(part, comparison.metric))
    return np.nansum(gains, axis=1) < 0


def _named(comparison: Comparison, chosen: np.ndarray) -> str:
    labels = [label for label, is_chosen in zip(comparison.labels, chosen, strict=True) if is_chosen]
    if len(labels) == len(comparison.rows) > 1:
        return "every row"
    return join_names(labels, MOST_NAMED)
