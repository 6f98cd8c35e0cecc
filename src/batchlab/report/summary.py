"""The file summary.csv, with a row for each candidate and for each run that was not counted."""

import csv
import io
import math
from collections.abc import Iterator, Sequence

from batchlab.comparison.privacy import hide_folders
from batchlab.comparison.ranking import Comparison
from batchlab.comparison.runs import LeftOut
from batchlab.comparison.statistics import Means
from batchlab.report.document import printable
from batchlab.system.files import escape_formula

SUMMARY_FORMAT = 1
Row = dict[str, str | float | None]


def summary_csv(comparisons: Sequence[Comparison], left_out: Sequence[LeftOut]) -> str:
    rows = [row for number, comparison in enumerate(comparisons, 1) for row in _rows(number, comparison)]
    rows += [
        {"label": run.job, "status": run.status, "folder": run.path.name, "reason": run.shareable_reason}
        for run in left_out
    ]
    file = io.StringIO()
    writer = csv.DictWriter(file, [*dict.fromkeys(key for row in rows for key in row), "format"])
    writer.writerow({key: _cell(key) for key in writer.fieldnames})
    writer.writerows({key: _cell(value) for key, value in row.items()} | {"format": SUMMARY_FORMAT} for row in rows)
    return file.getvalue()


def _rows(number: int, comparison: Comparison) -> Iterator[Row]:
    differences, reference = comparison.differences["validation"], comparison.reference
    margins = differences.margin()[:, reference]
    every_metric = {
        f"{part}_{metric}": Means(comparison.table(part, metric)).mean
        for part in ("validation", "test")
        for metric in comparison.metrics
    }
    for index, candidate in enumerate(comparison.candidates):
        row: Row = {
            "comparison": number,
            "rank": index + 1 if comparison.ranked else None,
            "label": comparison.labels[index],
        }
        row |= {"sampler": candidate.runs[0].settings["sampler"], **candidate.values}
        row |= {"status": "finished", "seeds": len(candidate.runs), "metric": comparison.metric}
        for part, means in comparison.means.items():
            row |= _estimate(f"{part}_mean", part, means.mean[index], means.margin()[index])
        pair = index, reference
        row["reference"] = comparison.labels[reference]
        row |= _estimate("difference", "difference", differences.mean[pair], margins[index])
        row |= {"p": differences.p[pair], "p_holm": differences.p_holm[pair]}
        row |= {name: means[index] for name, means in every_metric.items()}
        row |= {key: candidate.average(key) for key in ("steps", "train_seconds", "items_per_second")}
        if decision := comparison.decision:
            row |= {"standing": decision.standing(index), "validation_adjusted": comparison.adjusted[index]}
        yield row


def _estimate(name: str, prefix: str, mean: float, margin: float) -> Row:
    return {name: mean, f"{prefix}_low": mean - margin, f"{prefix}_high": mean + margin}


def _cell(value: str | float | None) -> str:
    if not isinstance(value, str):
        return "" if value is None or math.isnan(value) else f"{value:.8g}"
    return escape_formula(printable(hide_folders(value)))
