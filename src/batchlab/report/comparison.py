"""Rows that were scored alike, ranked by validation."""

from collections.abc import Sequence

import numpy as np

from batchlab.errors import UserError, first_few
from batchlab.report.grouping import Row
from batchlab.report.records import Run
from batchlab.report.statistics import Differences, Means
from batchlab.runs.folder import LOWER_IS_BETTER

USUAL_METRICS = ("balanced_accuracy", "map_at_r")


class Comparison:
    """The rows, best first, with their scores by one metric.

    Attributes:
        ranked: False without validation scores. The rows are then in the order of their labels.
        baseline: The place of the row that the user named, if it is here.
        reference: The place of the row that the others are set against: the baseline, or else the best.
        scores: For "validation" and "test", a [rows, seeds] table.
    """

    def __init__(self, rows: Sequence[Row], metric: str | None = None, baseline: str | None = None) -> None:
        self.runs = [run for row in rows for run in row.runs.values()]
        self.metrics = [name for name in self.runs[0].scores["test"] if self._all_have("test", name)]
        self.metric = metric if metric is not None and metric in self.metrics else self._default_metric()
        self.ranked = self._all_have("validation", self.metric)
        self.sign = -1 if self.metric in LOWER_IS_BETTER else 1
        self.seeds = sorted({run.seed for run in self.runs})

        self.rows = sorted(rows, key=lambda row: row.label)
        if self.ranked:
            merit = self.sign * Means.of(self.table("validation", self.metric)).mean
            self.rows = [self.rows[place] for place in np.argsort(-merit, kind="stable")]
        self.labels = [row.label for row in self.rows]
        self.factors = list(dict.fromkeys(key for row in rows for key in row.values))
        self.scores = {part: self.table(part, self.metric) for part in ("validation", "test")}
        self.means = {part: Means.of(table) for part, table in self.scores.items()}
        self.differences = {part: Differences.of(table) for part, table in self.scores.items()}
        self.baseline = None if baseline is None else self._find(baseline)
        self.reference = self.baseline or 0

    def table(self, part: str, metric: str) -> np.ndarray:
        def score(run: Run | None) -> float:
            return np.nan if run is None else run.scores[part].get(metric, np.nan)

        return np.array([[score(row.runs.get(seed)) for seed in self.seeds] for row in self.rows])

    def class_interval(self, place: int) -> tuple[float, float] | None:
        """The 95% bootstrap interval, over the test classes, of this row's test score less the reference's."""
        own, reference = self.rows[place].runs, self.rows[self.reference].runs
        pairs = [(own[seed], reference[seed]) for seed in own if seed in reference]
        runs = [run for pair in pairs for run in pair]
        if len({(run.resamples, len(run.changes.get(self.metric, ()))) for run in runs}) != 1:
            return None
        if self.metric not in runs[0].changes:
            return None
        changes = np.mean([a.changes[self.metric] - b.changes[self.metric] for a, b in pairs], axis=0)
        low, high = self.differences["test"].means.mean[place, self.reference] + np.quantile(changes, [0.025, 0.975])
        return float(low), float(high)

    def _all_have(self, part: str, metric: str) -> bool:
        return all(metric in run.scores[part] for run in self.runs)

    def _default_metric(self) -> str:
        if not self.metrics:
            raise UserError(f"The runs in {self.runs[0].path.parent} share no test metric. Compare fewer of them.")
        monitors = {run.metrics.get("monitor") for run in self.runs}
        preferred = [*(monitors if len(monitors) == 1 else ()), *USUAL_METRICS, *self.metrics]
        return next(name for name in preferred if name in self.metrics)

    def _find(self, baseline: str) -> int | None:
        if baseline in self.labels:
            return self.labels.index(baseline)
        matches = []
        for place, row in enumerate(self.rows):
            names = {*row.values.values(), *(f"{key}={value}" for key, value in row.first.settings.items())}
            if set(baseline.split()) <= names:
                matches.append(place)
        if len(matches) > 1:
            raise UserError(
                f"--baseline {baseline} fits {len(matches)} rows: "
                f"{first_few(self.labels[place] for place in matches)}. "
                f"Name one, such as --baseline '{self.labels[matches[0]]}'."
            )
        return matches[0] if matches else None
