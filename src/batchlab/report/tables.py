"""The tables of a comparison."""

import math
from collections.abc import Callable
from itertools import combinations
from statistics import fmean

from batchlab.comparison.decision import rounded_up
from batchlab.comparison.grouping import Row
from batchlab.comparison.naming import natural
from batchlab.comparison.ranking import Comparison
from batchlab.comparison.runs import Run
from batchlab.comparison.statistics import Means
from batchlab.comparison.tuning import tuned
from batchlab.report.diagnostics import diagnostic_cell, diagnostic_columns
from batchlab.report.document import Table

ALL_PAIRS_UP_TO = 10
MOST_CLASSES = 30
MOST_FACTORS, MOST_COLUMNS = 4, 8
MISSING = "-"


def ranking(comparison: Comparison) -> Table:
    differences, reference, decision = comparison.differences["validation"], comparison.reference, comparison.decision
    header = [_row_title(comparison), "runs", "validation", "test"]
    rows = [[label, *_scores(comparison, place)] for place, label in enumerate(comparison.labels)]
    if decision is None or len(rows) == 1:
        return Table(header, rows)
    header += ["vs best"] if comparison.baseline is None else ["vs baseline", "Holm p"]
    for place, row in enumerate(rows):
        cells = [_signed(differences.means.mean[place, reference]), _p(differences.p_holm[place, reference])]
        row += (["", ""] if place == reference else cells)[: len(header) - len(row)]
        bound = decision.bounds.upper[place, decision.pick]
        could_lead = decision.standing(place) == "candidate" and math.isfinite(bound)
        row += [rounded_up(bound) if could_lead else "", decision.standing(place)]
    return Table([*header, "could lead by", "standing"], rows)


def for_a_paper(comparison: Comparison) -> Table:
    """The ranking, with a column for each thing that varied, unless a row has a name of the user's."""
    names, factors, decision = comparison.names, comparison.factors, comparison.decision
    header, rows = [_row_title(comparison)], [[label] for label in comparison.labels]
    if comparison.labels == [names.words(row.values) for row in comparison.rows] and len(factors) <= MOST_FACTORS:
        header = list(map(names.key, factors))
        rows = [[names.value(key, row.values.get(key, MISSING)) for key in factors] for row in comparison.rows]
    for place, row in enumerate(rows):
        row += [*_scores(comparison, place), *([decision.standing(place)] if decision else [])]
    return Table([*header, "runs", "validation", "test", *(["standing"] if decision else [])], rows, len(header))


def grid(comparison: Comparison) -> Table | None:
    """Validation scores, with one thing that varied across and the others down. None where most cells are empty."""
    if len(comparison.factors) < 2 or not comparison.ranked:
        return None
    names, across = comparison.names, comparison.best_over or comparison.factors[-1]
    keys = [*(key for key in comparison.factors if key != across), across]
    cells = {
        tuple(row.values.get(key, MISSING) for key in keys): _validation(comparison, place)
        for place, row in enumerate(comparison.rows)
    }
    downs = sorted({values[:-1] for values in cells}, key=lambda values: list(map(natural, values)))
    columns = sorted({values[-1] for values in cells}, key=natural)
    if 2 * len(cells) <= len(downs) * len(columns):
        return None
    header = [*map(names.key, keys[:-1]), *(f"{names.key(across)}={names.value(across, value)}" for value in columns)]
    rows = [
        [*map(names.value, keys, down), *(cells.get((*down, value), MISSING) for value in columns)] for down in downs
    ]
    return Table(header, rows, len(keys) - 1)


def at_their_best(comparison: Comparison) -> Table | None:
    if (key := comparison.best_over) is None:
        return None
    rows = [
        [
            method,
            comparison.names.value(key, comparison.rows[best].values.get(key, MISSING)),
            *map(_score, (cross_validated, comparison.adjusted[best], comparison.means["test"].mean[best])),
        ]
        for method, best, _, cross_validated in tuned(comparison)
    ]
    return Table(["setting", f"best {comparison.names.key(key)}", "cross-validated", "validation", "test"], rows)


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
    return Table(
        ["A", "B", f"{comparison.replicates.noun}s", "A - B", "95% interval", "Holm interval", "p", "Holm p"],
        rows,
        word_columns=2,
    )


def test_differences(comparison: Comparison) -> Table:
    differences, reference, rows = comparison.differences["test"], comparison.reference, []
    for place, label in enumerate(comparison.labels):
        if place != reference:
            gap, classes = differences.means.mean[place, reference], comparison.class_interval(place)
            over_classes = MISSING if classes is None else _interval(*classes)
            rows.append([label, _signed(gap), _around(gap, differences.margin[place, reference]), over_classes])
    against = f"test {comparison.metric} vs {comparison.labels[reference]}"
    return Table(
        [_row_title(comparison), against, f"95% over {comparison.replicates.noun}s", "95% over test classes"], rows
    )


def replicates(comparison: Comparison) -> Table:
    """With the longer side down the page."""
    corner, downs, acrosses = _row_title(comparison), comparison.labels, comparison.replicates.names
    table = comparison.scores["validation" if comparison.ranked else "test"]
    if len(acrosses) > max(len(downs), MOST_COLUMNS):
        corner, downs, acrosses, table = "replicate", acrosses, downs, table.T
    return Table([corner, *acrosses], [[name, *map(_score, row)] for name, row in zip(downs, table, strict=True)])


def test_metrics(comparison: Comparison) -> Table:
    columns = [Means.of(comparison.table("test", metric)).mean for metric in comparison.metrics]
    rows = [[label, *map(_score, row)] for label, *row in zip(comparison.labels, *columns, strict=True)]
    return Table([_row_title(comparison), *(metric.replace("_", " ") for metric in comparison.metrics)], rows)


def test_sets(comparison: Comparison) -> Table | None:
    """A line for each set and row. Runs that are compared have the same sets."""
    sets = {part: scores for part, scores in comparison.runs[0].scores.items() if part.startswith("test_sets.")}
    metrics = list(dict.fromkeys(metric for scores in sets.values() for metric in scores))
    rows = []
    for part in sets:
        columns = [Means.of(comparison.table(part, metric)).mean for metric in metrics]
        name = part.removeprefix("test_sets.")
        rows += [[name, label, *map(_score, row)] for label, *row in zip(comparison.labels, *columns, strict=True)]
    header = ["test set", _row_title(comparison), *(metric.replace("_", " ") for metric in metrics)]
    return Table(header, rows, word_columns=2) if metrics else None


def recall_per_class(comparison: Comparison) -> Table | None:
    """For the classes that do worst over all runs. They may be people, so their names are not shown."""

    def recalls(run: Run) -> dict[str, float]:
        return run.metrics["test"].get("recall_per_class", {})

    names = [name for name in recalls(comparison.runs[0]) if all(name in recalls(run) for run in comparison.runs)]
    if not names:
        return None
    shown = {name: name if name.isdecimal() else f"#{place}" for place, name in enumerate(names, 1)}
    names.sort(key=lambda name: fmean(recalls(run)[name] for run in comparison.runs))
    rows = [
        [shown[name], *(_score(fmean(recalls(run)[name] for run in row.runs.values())) for row in comparison.rows)]
        for name in names[:MOST_CLASSES]
    ]
    return Table(["class", *comparison.labels], rows)


def diagnostics(comparison: Comparison) -> Table | None:
    columns = diagnostic_columns(run.metrics.get("diagnostics", {}) for run in comparison.runs)

    def cells(row: Row) -> list[str]:
        recorded = [run.metrics.get("diagnostics", {}) for run in row.runs.values()]
        figures = dict(recorded[0])
        for key, value in figures.items():
            if isinstance(value, float):
                figures[key] = fmean(own[key] for own in recorded if own.get(key) is not None)
        return [diagnostic_cell(figures, key) for key, _ in columns.values()]

    if not any(run.metrics.get("diagnostics") for run in comparison.runs):
        return None
    rows = [[label, *cells(row)] for label, row in zip(comparison.labels, comparison.rows, strict=True)]
    return Table([_row_title(comparison), *columns], rows)


def throughput(comparison: Comparison) -> Table:
    def each(row: Row, read: Callable[[Run], object]) -> str:
        return ", ".join(dict.fromkeys(str(read(run) or MISSING) for run in row.runs.values()))

    rows = [
        [
            label,
            each(row, lambda run: run.metrics.get("hardware", {}).get("name")),
            each(row, lambda run: run.metrics.get("precision")),
            *(f"{mean_of(row, key):,.0f}" for key in ("steps", "items_per_second")),
            f"{mean_of(row, 'train_seconds'):,.1f}",
        ]
        for label, row in zip(comparison.labels, comparison.rows, strict=True)
    ]
    return Table([_row_title(comparison), "hardware", "precision", "steps", "items a second", "seconds"], rows, 3)


def mean_of(row: Row, key: str) -> float:
    return fmean(float(run.metrics[key]) for run in row.runs.values())


def _row_title(comparison: Comparison) -> str:
    return comparison.names.key(comparison.factors[0]) if len(comparison.factors) == 1 else "setting"


def _score(value: float) -> str:
    return MISSING if math.isnan(value) else f"{value:.4f}"


def _signed(value: float) -> str:
    return MISSING if math.isnan(value) else f"{value:+.4f}"


def _scores(comparison: Comparison, place: int) -> list[str]:
    test = comparison.means["test"]
    runs = len(comparison.rows[place].runs)
    return [str(runs), _validation(comparison, place), _mean(test.mean[place], test.margin()[place])]


def _validation(comparison: Comparison, place: int) -> str:
    return _mean(comparison.adjusted[place], comparison.means["validation"].margin()[place])


def _mean(mean: float, margin: float) -> str:
    return _score(mean) + ("" if math.isnan(margin) else f" ± {margin:.4f}")


def _interval(low: float, high: float) -> str:
    return MISSING if math.isnan(low) else f"{low:+.4f} to {high:+.4f}"


def _around(centre: float, margin: float) -> str:
    return _interval(centre - margin, centre + margin)


def _p(value: float) -> str:
    return MISSING if math.isnan(value) else "<0.001" if value < 0.001 else f"{value:.3f}"
