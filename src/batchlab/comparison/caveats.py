"""The warnings that go with a verdict."""

from collections import Counter
from collections.abc import Iterator
from itertools import compress

import numpy as np

from batchlab.comparison.naming import join_names
from batchlab.comparison.privacy import hide_folders
from batchlab.comparison.ranking import Comparison
from batchlab.comparison.tuning import tune_methods
from batchlab.runs.log import wording_of
from batchlab.selection.best import Bounds

MOST_NAMED = 6


def collect_warnings(comparison: Comparison) -> list[str]:
    """Return the warnings of the comparison's runs, and then those about the comparison itself."""
    checks = _merge_run_warnings, check_grid_edges, check_test_ranking, _check_starting_points
    return [warning for check in checks for warning in check(comparison)]


def count_left_out_items(comparison: Comparison) -> dict[str, int]:
    """Return, by reason, the most items that any run left out. The count varies a little with the validation split."""
    counts = [run.metrics.data.left_out for run in comparison.runs]
    return {reason: max(own.get(reason, 0) for own in counts) for each in counts for reason in each}


def check_grid_edges(comparison: Comparison) -> Iterator[str]:
    """Yield a warning where a method's best value of `best_over` is the lowest or highest that was tried."""
    if (key := comparison.best_over) is None:
        return
    edges: dict[tuple[str, str], list[str]] = {}
    for method, indices, _ in tune_methods(comparison):
        try:
            typed = [comparison.candidates[index].values[key] for index in indices]
            best, *others = map(float, typed)
        except (KeyError, ValueError):  # Choices have no order, and so no edge.
            continue
        if others and best != 0 and not min(others) < best < max(others):
            end = "low" if best <= min(others) else "high"
            edges.setdefault((end, comparison.names.value(key, typed[0])), []).append(method)
    for (end, value), methods in edges.items():
        yield (
            f"The best {key} of {join_names(methods)} is at the edge of the grid: {value} is the {end}est that was "
            f"scored. A {end}er one may be better, and change the verdict."
        )


def check_test_ranking(comparison: Comparison) -> Iterator[str]:
    """Yield a warning if another candidate leads the pick on the test data by more than the margin."""
    if (decision := comparison.decision) is None:
        return
    upper = Bounds(comparison.sign * comparison.scores["test"], comparison.confidence).upper[decision.pick]
    if upper.min() < -comparison.margin:
        lead = abs(comparison.differences["test"].mean[upper.argmin(), decision.pick])
        yield (
            f"The ranking does not carry over to the test data, where {comparison.labels[upper.argmin()]} leads "
            f"{comparison.labels[decision.pick]} by {lead:.4f}. The pick ignores test scores, because choosing by them "
            "would bias them upward. If the test data is more like your real use, validate on data of that kind."
        )


def _merge_run_warnings(comparison: Comparison) -> Iterator[str]:
    """Yield each kind of warning once, with the figures of the first run that gave it."""
    first, counts, total = dict[str, str](), Counter[str](), len(comparison.runs)
    for run in comparison.runs:
        own = {wording_of(text): text for text in run.warnings}
        first = own | first
        counts.update(own.keys())
    for kind, count in counts.items():
        yield hide_folders(first[kind]) + (f" ({count} of the {total} runs)" if count < total else "")


def _check_starting_points(comparison: Comparison) -> Iterator[str]:
    """Yield a warning for candidates that score below their untrained model, or below the input vectors."""

    def loses_to(part: str) -> np.ndarray:
        gains = comparison.sign * (comparison.scores["validation"] - comparison.table(part, comparison.metric))
        return np.nansum(gains, axis=1) < 0

    def name(chosen: np.ndarray) -> str:
        if len(chosen) > 1 and chosen.all():
            return "every candidate"
        return join_names(compress(comparison.labels, chosen), MOST_NAMED)

    trained = [bool(each.runs[0].metrics.steps) for each in comparison.candidates]
    kept_start = [all(run.metrics.best_step == 0 for run in each.runs) for each in comparison.candidates]
    if who := name(trained & (loses_to("initial_validation") | kept_start)):
        yield f"Training did not improve on the model that it started with, for {who}. Try a lower optimizer.lr."
    if who := name(loses_to("raw_validation")):
        yield (
            f"The vectors as they are score better than the model of {who}. Use model=adapter, which starts from them."
        )
