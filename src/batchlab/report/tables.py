"""The tables of a comparison."""

import math
from collections.abc import Iterable, Sequence
from itertools import combinations
from statistics import fmean

from batchlab.comparison.decision import format_bound
from batchlab.comparison.naming import numeric_order
from batchlab.comparison.ranking import Comparison
from batchlab.comparison.runs import Run
from batchlab.comparison.statistics import Means
from batchlab.comparison.tuning import tune_methods
from batchlab.report.diagnostics import diagnostic_columns, format_diagnostic
from batchlab.report.document import Table

ALL_PAIRS_UP_TO = 10
MOST_CLASSES = 30
MOST_FACTORS, MOST_COLUMNS = 4, 8
MISSING = "-"


def ranking(comparison: Comparison) -> Table:
    differences, reference, decision = comparison.differences["validation"], comparison.reference, comparison.decision
    header = [_label_heading(comparison), "runs", "validation", "test"]
    rows = [[label, *_score_cells(comparison, index)] for index, label in enumerate(comparison.labels)]
    if decision is None or len(rows) == 1:
        return Table(header, rows)
    header += ["vs best"] if comparison.baseline is None else ["vs baseline", "Holm p"]
    for index, row in enumerate(rows):
        cells = [_signed(differences.mean[index, reference]), _p(differences.p_holm[index, reference])]
        row += (["", ""] if index == reference else cells)[: len(header) - len(row)]
        bound = decision.bounds.upper[index, decision.pick]
        could_lead = decision.standing(index) == "candidate" and math.isfinite(bound)
        row += [format_bound(bound) if could_lead else "", decision.standing(index)]
    return Table([*header, "could lead by", "standing"], rows)


def stopped_early(comparison: Comparison) -> Table | None:
    rows = [
        [label, f"{stop.share:.0%}", str(stop.replicates), f"{stop.behind:.4f}"]
        for label, stop in comparison.stopped.items()
    ]
    return Table(["stopped early", "of the steps", "runs", "behind by"], rows) if rows else None


def paper_ranking(comparison: Comparison) -> Table:
    """Tabulate the ranking with a column for each setting that varied, unless the user renamed a whole label."""
    names, factors, decision = comparison.names, comparison.factors, comparison.decision
    header, rows = [_label_heading(comparison)], [[label] for label in comparison.labels]
    values = [candidate.values for candidate in comparison.candidates]
    if comparison.labels == list(map(names.words, values)) and len(factors) <= MOST_FACTORS:
        header = list(map(names.key, factors))
        rows = [[names.value(key, own.get(key, MISSING)) for key in factors] for own in values]
    for index, row in enumerate(rows):
        row += [*_score_cells(comparison, index), *([decision.standing(index)] if decision else [])]
    return Table([*header, "runs", "validation", "test", *(["standing"] if decision else [])], rows, len(header))


def grid(comparison: Comparison) -> Table | None:
    """Tabulate validation scores with one setting across and the others down, unless most cells would be empty."""
    if len(comparison.factors) < 2 or not comparison.ranked:
        return None
    names, across = comparison.names, comparison.best_over or comparison.factors[-1]
    keys = [*(key for key in comparison.factors if key != across), across]
    cells = {
        tuple(candidate.values.get(key, MISSING) for key in keys): _mean_cell(comparison, "validation", index)
        for index, candidate in enumerate(comparison.candidates)
    }
    downs = sorted({values[:-1] for values in cells}, key=lambda values: list(map(numeric_order, values)))
    columns = sorted({values[-1] for values in cells}, key=numeric_order)
    if 2 * len(cells) <= len(downs) * len(columns):
        return None
    header = [*map(names.key, keys[:-1]), *(f"{names.key(across)}={names.value(across, value)}" for value in columns)]
    rows = [
        [*map(names.value, keys, down), *(cells.get((*down, value), MISSING) for value in columns)] for down in downs
    ]
    return Table(header, rows, len(keys) - 1)


def tuned_methods(comparison: Comparison) -> Table | None:
    """Tabulate each method at its best value of `best_over`."""
    if (key := comparison.best_over) is None:
        return None
    rows = []
    for method, (best, *_), cross_validated in tune_methods(comparison):
        value = comparison.names.value(key, comparison.candidates[best].values.get(key, MISSING))
        scores = cross_validated, comparison.adjusted[best], comparison.means["test"].mean[best]
        rows.append([method, value, *map(_score, scores)])
    return Table(["setting", f"best {comparison.names.key(key)}", "cross-validated", "validation", "test"], rows)


def pairs(comparison: Comparison) -> Table | None:
    """Tabulate each pair's difference in validation score. Among many candidates, only pairs with the reference."""
    differences, labels, rows = comparison.differences["validation"], comparison.labels, []
    margins = differences.margin(), differences.margin(differences.holm_level)
    for pair in combinations(range(len(labels)), 2):
        if len(labels) <= ALL_PAIRS_UP_TO or comparison.reference in pair:
            gap = differences.mean[pair]
            row = [labels[pair[0]], labels[pair[1]], str(differences.count[pair]), _signed(gap)]
            row += [_interval(gap - margin[pair], gap + margin[pair]) for margin in margins]
            rows.append([*row, _p(differences.p[pair]), _p(differences.p_holm[pair])])
    header = ["A", "B", f"{comparison.replicates.noun}s", "A - B", "95% interval", "Holm interval", "p", "Holm p"]
    return Table(header, rows, word_columns=2) if differences.tests else None


def test_differences(comparison: Comparison) -> Table | None:
    """Tabulate each candidate's test score minus the reference's, with intervals over replicates and over classes."""
    differences, reference, rows = comparison.differences["test"], comparison.reference, []
    gaps, margins = differences.mean[:, reference], differences.margin()[:, reference]
    for index, (label, gap, margin) in enumerate(zip(comparison.labels, gaps, margins, strict=True)):
        if index != reference:
            classes = comparison.class_interval(index)
            over_classes = MISSING if classes is None else _interval(*classes)
            rows.append([label, _signed(gap), _interval(gap - margin, gap + margin), over_classes])
    against = f"test {comparison.metric} vs {comparison.labels[reference]}"
    header = [_label_heading(comparison), against, f"95% over {comparison.replicates.noun}s", "95% over test classes"]
    return Table(header, rows) if rows else None


def replicates(comparison: Comparison) -> Table:
    """Tabulate each candidate's score on each replicate, transposed if there are many replicates."""
    corner, downs, acrosses = _label_heading(comparison), comparison.labels, comparison.replicates.names
    table = comparison.scores["validation" if comparison.ranked else "test"]
    if len(acrosses) > max(len(downs), MOST_COLUMNS):
        corner, downs, acrosses, table = "replicate", acrosses, downs, table.T
    return Table([corner, *acrosses], [[name, *map(_score, row)] for name, row in zip(downs, table, strict=True)])


def mean_scores(comparison: Comparison, part: str, metrics: Sequence[str]) -> Table:
    """Tabulate each candidate's mean of each metric on one part of the data."""
    columns = [Means(comparison.table(part, metric)).mean for metric in metrics]
    rows = [[label, *map(_score, row)] for label, *row in zip(comparison.labels, *columns, strict=True)]
    return Table([_label_heading(comparison), *(metric.replace("_", " ") for metric in metrics)], rows)


def test_sets(comparison: Comparison) -> Table | None:
    """Tabulate the mean scores on each named test set. Comparable runs all have the same sets."""
    sets = {part: scores for part, scores in comparison.runs[0].scores.items() if part.startswith("test_sets.")}
    if not (metrics := list(dict.fromkeys(metric for scores in sets.values() for metric in scores))):
        return None
    rows = []
    for part in sets:
        table = mean_scores(comparison, part, metrics)
        rows += [[part.removeprefix("test_sets."), *row] for row in table.rows]
    return Table(["test set", *table.header], rows, word_columns=2)


def recall_per_class(comparison: Comparison) -> Table | None:
    """Tabulate the classes with the worst test recall. Classes may be people, so they are shown by number."""

    def recalls(run: Run) -> dict[str, float]:
        return run.metrics.test.get("recall_per_class", {})

    def mean(name: str, runs: Sequence[Run]) -> float:
        return fmean(recalls(run)[name] for run in runs)

    names = [name for name in recalls(comparison.runs[0]) if all(name in recalls(run) for run in comparison.runs)]
    shown = {name: name if name.isdecimal() else f"#{number}" for number, name in enumerate(names, 1)}
    worst = sorted(names, key=lambda name: mean(name, comparison.runs))[:MOST_CLASSES]
    rows = [[shown[name], *(_score(mean(name, each.runs)) for each in comparison.candidates)] for name in worst]
    return Table(["class", *comparison.labels], rows) if rows else None


def diagnostics(comparison: Comparison) -> Table | None:
    """Tabulate the samplers' diagnostics, with shares averaged over runs."""
    if not any(run.metrics.diagnostics for run in comparison.runs):
        return None
    columns, rows = diagnostic_columns(run.metrics.diagnostics for run in comparison.runs), []
    for label, candidate in zip(comparison.labels, comparison.candidates, strict=True):
        figures = dict(candidate.runs[0].metrics.diagnostics)
        for key in (key for key in figures if isinstance(figures[key], float)):
            shares = [run.metrics.diagnostics.get(key) for run in candidate.runs]
            figures[key] = fmean(share for share in shares if share is not None)
        rows.append([label, *(format_diagnostic(figures, key) for key, _ in columns.values())])
    return Table([_label_heading(comparison), *columns], rows)


def throughput(comparison: Comparison) -> Table:
    def distinct(values: Iterable[str | None]) -> str:
        return ", ".join(dict.fromkeys(value or MISSING for value in values))

    rows = [
        [
            label,
            distinct(run.metrics.hardware.name for run in candidate.runs),
            distinct(run.metrics.precision for run in candidate.runs),
            *(f"{candidate.average(key):,.0f}" for key in ("steps", "items_per_second")),
            f"{candidate.average('train_seconds'):,.1f}",
        ]
        for label, candidate in zip(comparison.labels, comparison.candidates, strict=True)
    ]
    return Table([_label_heading(comparison), "hardware", "precision", "steps", "items a second", "seconds"], rows, 3)


def _label_heading(comparison: Comparison) -> str:
    return comparison.names.key(comparison.factors[0]) if len(comparison.factors) == 1 else "setting"


def _score_cells(comparison: Comparison, index: int) -> list[str]:
    runs = len(comparison.candidates[index].runs)
    return [str(runs), _mean_cell(comparison, "validation", index), _mean_cell(comparison, "test", index)]


def _mean_cell(comparison: Comparison, part: str, index: int) -> str:
    means = comparison.adjusted if part == "validation" else comparison.means[part].mean
    margin = comparison.means[part].margin()[index]
    return _score(means[index]) + ("" if math.isnan(margin) else f" ± {margin:.4f}")


def _score(value: float) -> str:
    return MISSING if math.isnan(value) else f"{value:.4f}"


def _signed(value: float) -> str:
    return MISSING if math.isnan(value) else f"{value:+.4f}"


def _interval(low: float, high: float) -> str:
    return MISSING if math.isnan(low) else f"{low:+.4f} to {high:+.4f}"


def _p(value: float) -> str:
    return MISSING if math.isnan(value) else "<0.001" if value < 0.001 else f"{value:.3f}"
