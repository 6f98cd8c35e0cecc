"""The tables of a comparison."""

import math
from collections.abc import Callable
from itertools import combinations
from statistics import fmean

from batchlab.report.comparison import Comparison
from batchlab.report.diagnostics import DIAGNOSTICS, diagnostic_cell
from batchlab.report.document import Table
from batchlab.report.grouping import Row
from batchlab.report.records import Run
from batchlab.report.statistics import Means

ALL_PAIRS_UP_TO = 10
MOST_CLASSES = 30
MISSING = "-"


def ranking(comparison: Comparison) -> Table:
    differences, reference = comparison.differences["validation"], comparison.reference
    header = [_row_title(comparison), "seeds", "validation", "test"]
    rows = [
        [row.label, str(len(row.runs)), *(_mean(comparison.means[part], place) for part in ("validation", "test"))]
        for place, row in enumerate(comparison.rows)
    ]
    if comparison.ranked and len(rows) > 1:
        header += ["vs best" if comparison.baseline is None else "vs baseline", "Holm p"]
        for place, row in enumerate(rows):
            cells = [_signed(differences.means.mean[place, reference]), _p(differences.p_holm[place, reference])]
            row += ["", ""] if place == reference else cells
    return Table(header, rows)


def grid(comparison: Comparison) -> Table | None:
    """Validation scores, for a sweep over exactly two things."""
    if len(comparison.factors) != 2 or not comparison.ranked:
        return None
    cells = {
        tuple(row.values.get(key, MISSING) for key in comparison.factors): _mean(comparison.means["validation"], place)
        for place, row in enumerate(comparison.rows)
    }
    downs, acrosses = (sorted(set(values), key=_natural) for values in zip(*cells, strict=True))
    header = [comparison.factors[0], *(f"{comparison.factors[1]}={value}" for value in acrosses)]
    return Table(header, [[down, *(cells.get((down, across), MISSING) for across in acrosses)] for down in downs])


def pairs(comparison: Comparison) -> Table:
    """Every pair's difference in validation score, or among many rows those with the reference."""
    differences, labels = comparison.differences["validation"], comparison.labels
    rows = []
    for pair in combinations(range(len(labels)), 2):
        if len(labels) <= ALL_PAIRS_UP_TO or comparison.reference in pair:
            gap = differences.means.mean[pair]
            intervals = [_around(gap, margin[pair]) for margin in (differences.margin, differences.margin_holm)]
            figures = [str(differences.means.count[pair]), _signed(gap), *intervals]
            rows.append(
                [*(labels[place] for place in pair), *figures, _p(differences.p[pair]), _p(differences.p_holm[pair])]
            )
    return Table(["A", "B", "seeds", "A - B", "95% interval", "Holm interval", "p", "Holm p"], rows, word_columns=2)


def test_differences(comparison: Comparison) -> Table:
    differences, reference, rows = comparison.differences["test"], comparison.reference, []
    for place, label in enumerate(comparison.labels):
        if place != reference:
            gap, classes = differences.means.mean[place, reference], comparison.class_interval(place)
            over_classes = MISSING if classes is None else _interval(*classes)
            rows.append([label, _signed(gap), _around(gap, differences.margin[place, reference]), over_classes])
    against = f"test {comparison.metric} vs {comparison.labels[reference]}"
    return Table([_row_title(comparison), against, "95% over seeds", "95% over test classes"], rows)


def seeds(comparison: Comparison) -> Table:
    header = [_row_title(comparison), *(f"seed {seed}" for seed in comparison.seeds)]
    table = comparison.scores["validation" if comparison.ranked else "test"]
    return Table(header, [[label, *map(_score, row)] for label, row in zip(comparison.labels, table, strict=True)])


def test_metrics(comparison: Comparison) -> Table:
    columns = [Means.of(comparison.table("test", metric)).mean for metric in comparison.metrics]
    rows = [[label, *map(_score, row)] for label, *row in zip(comparison.labels, *columns, strict=True)]
    return Table([_row_title(comparison), *(metric.replace("_", " ") for metric in comparison.metrics)], rows)


def recall_per_class(comparison: Comparison) -> Table | None:
    """For the classes that do worst over all runs."""

    def recalls(run: Run) -> dict[str, float]:
        return run.metrics["test"].get("recall_per_class", {})

    names = [name for name in recalls(comparison.runs[0]) if all(name in recalls(run) for run in comparison.runs)]
    if not names:
        return None
    names.sort(key=lambda name: fmean(recalls(run)[name] for run in comparison.runs))
    rows = [
        [name, *(_score(fmean(recalls(run)[name] for run in row.runs.values())) for row in comparison.rows)]
        for name in names[:MOST_CLASSES]
    ]
    return Table(["class", *comparison.labels], rows)


def diagnostics(comparison: Comparison) -> Table | None:
    def cells(row: Row) -> list[str]:
        recorded = [run.metrics.get("diagnostics", {}) for run in row.runs.values()]
        figures = dict(recorded[0])
        for key, value in figures.items():
            if isinstance(value, float):
                figures[key] = fmean(own[key] for own in recorded if own.get(key) is not None)
        return [diagnostic_cell(figures, key) for key, _ in DIAGNOSTICS.values()]

    if not any(run.metrics.get("diagnostics") for run in comparison.runs):
        return None
    return Table([_row_title(comparison), *DIAGNOSTICS], [[row.label, *cells(row)] for row in comparison.rows])


def throughput(comparison: Comparison) -> Table:
    def each(row: Row, read: Callable[[Run], object]) -> str:
        return ", ".join(dict.fromkeys(str(read(run) or MISSING) for run in row.runs.values()))

    rows = [
        [
            row.label,
            each(row, lambda run: run.metrics.get("hardware", {}).get("name")),
            each(row, lambda run: run.metrics.get("precision")),
            *(f"{mean_of(row, key):,.0f}" for key in ("steps", "items_per_second")),
            f"{mean_of(row, 'train_seconds'):,.1f}",
        ]
        for row in comparison.rows
    ]
    return Table([_row_title(comparison), "hardware", "precision", "steps", "items a second", "seconds"], rows, 3)


def mean_of(row: Row, key: str) -> float:
    return fmean(float(run.metrics[key]) for run in row.runs.values())


def _row_title(comparison: Comparison) -> str:
    return comparison.factors[0] if len(comparison.factors) == 1 else "setting"


def _natural(value: str) -> tuple[float, str]:
    try:
        return float(value), ""
    except ValueError:
        return math.inf, value


def _score(value: float) -> str:
    return MISSING if math.isnan(value) else f"{value:.4f}"


def _signed(value: float) -> str:
    return MISSING if math.isnan(value) else f"{value:+.4f}"


def _mean(means: Means, place: int) -> str:
    margin = means.margin()[place]
    return _score(means.mean[place]) + ("" if math.isnan(margin) else f" ± {margin:.4f}")


def _interval(low: float, high: float) -> str:
    return MISSING if math.isnan(low) else f"{low:+.4f} to {high:+.4f}"


def _around(centre: float, margin: float) -> str:
    return _interval(centre - margin, centre + margin)


def _p(value: float) -> str:
    return MISSING if math.isnan(value) else "<0.001" if value < 0.001 else f"{value:.3f}"
