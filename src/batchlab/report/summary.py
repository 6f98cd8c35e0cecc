"""summary.csv: a line for each row of the report, and for each run that was not counted."""

import csv
import io
import math
from collections.abc import Iterator, Sequence

from batchlab.comparison.privacy import without_folders
from batchlab.comparison.ranking import Comparison
from batchlab.comparison.runs import LeftOut
from batchlab.comparison.statistics import Means
from batchlab.report.document import printable
from batchlab.report.tables import mean_of
from batchlab.system.files import as_text

SUMMARY_FORMAT = 1
Line = dict[str, str | float | None]


def summary_csv(comparisons: Sequence[Comparison], left_out: Sequence[LeftOut]) -> str:
    lines = [line for number, comparison in enumerate(comparisons, 1) for line in _lines(number, comparison)]
    lines += [
        {"label": run.job, "status": run.status, "folder": run.path.name, "reason": run.shareable_reason}
        for run in left_out
    ]
    file = io.StringIO()
    writer = csv.DictWriter(file, [*dict.fromkeys(key for line in lines for key in line), "format"])
    writer.writerow({key: _cell(key) for key in writer.fieldnames})
    writer.writerows({key: _cell(value) for key, value in line.items()} | {"format": SUMMARY_FORMAT} for line in lines)
    return file.getvalue()


def _lines(number: int, comparison: Comparison) -> Iterator[Line]:
    differences, reference = comparison.differences["validation"], comparison.reference
    every_metric = {
        f"{part}_{metric}": Means.of(comparison.table(part, metric)).mean
        for part in ("validation", "test")
        for metric in comparison.metrics
    }
    for place, row in enumerate(comparison.rows):
        line: Line = {
            "comparison": number,
            "rank": place + 1 if comparison.ranked else None,
            "label": comparison.labels[place],
        }
        line |= {"sampler": row.first.settings["sampler"], **row.values}
        line |= {"status": "finished", "seeds": len(row.runs), "metric": comparison.metric}
        for part, means in comparison.means.items():
            line |= _estimate(f"{part}_mean", part, means.mean[place], means.margin()[place])
        pair = place, reference
        line["reference"] = comparison.labels[reference]
        line |= _estimate("difference", "difference", differences.means.mean[pair], differences.margin[pair])
        line |= {"p": differences.p[pair], "p_holm": differences.p_holm[pair]}
        line |= {name: means[place] for name, means in every_metric.items()}
        line |= {key: mean_of(row, key) for key in ("steps", "train_seconds", "items_per_second")}
        if decision := comparison.decision:
            line |= {"standing": decision.standing(place), "validation_adjusted": comparison.adjusted[place]}
        yield line


def _estimate(name: str, prefix: str, mean: float, margin: float) -> Line:
    return {name: mean, f"{prefix}_low": mean - margin, f"{prefix}_high": mean + margin}


def _cell(value: str | float | None) -> str:
    if not isinstance(value, str):
        return "" if value is None or math.isnan(value) else f"{value:.8g}"
    return as_text(printable(without_folders(value)))
