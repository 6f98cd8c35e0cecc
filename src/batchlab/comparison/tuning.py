"""`--best-over`: each method at its own best value of one setting."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from batchlab.comparison.naming import join_names
from batchlab.comparison.ranking import Comparison
from batchlab.selection.best import adjusted_means, replicate_effects


class Tuned(NamedTuple):
    """`best` and `rows` are places in the comparison."""

    method: str
    best: int
    rows: list[int]
    cross_validated: float


def tuned(comparison: Comparison) -> list[Tuned]:
    """Best first, by a score that did not choose the value.

    The best of several noisy means is too high, and more so for a method with more values or more noise. So each
    replicate scores the value that the other replicates would have chosen.
    """
    scores = comparison.sign * comparison.scores["validation"]
    scores = scores - replicate_effects(scores)
    without = [adjusted_means(np.delete(scores, column, axis=1)) for column in range(scores.shape[1])]
    found = []
    for method in dict.fromkeys(comparison.methods):
        rows = [row for row, own in enumerate(comparison.methods) if own == method]
        held_out = []
        for column, means in enumerate(without):
            if having := [row for row in rows if np.isfinite([scores[row, column], means[row]]).all()]:
                held_out.append(scores[max(having, key=means.__getitem__), column])
        found.append(Tuned(method, rows[0], rows, comparison.sign * float(np.mean(held_out or np.nan))))
    return sorted(found, key=lambda each: np.nan_to_num(-comparison.sign * each.cross_validated, nan=np.inf))


def edge_warnings(comparison: Comparison) -> Iterator[str]:
    if (key := comparison.best_over) is None:
        return
    edges: dict[tuple[str, str], list[str]] = {}
    for method, best, rows, _ in tuned(comparison):
        try:
            values = [float(comparison.rows[row].values[key]) for row in rows]
        except (KeyError, ValueError):  # Choices have no order, and so no edge.
            continue
        if len(values) > 1 and values[0] != 0 and values[0] in (min(values), max(values)):
            end = "lowest" if values[0] == min(values) else "highest"
            edges.setdefault((end, comparison.names.value(key, comparison.rows[best].values[key])), []).append(method)
    for (end, value), methods in edges.items():
        yield (
            f"The best {key} of {join_names(methods)} is at the edge of the grid: {value} is the {end} that was "
            f"scored. A {end.replace('est', 'er')} one may be better, and change the verdict."
        )
