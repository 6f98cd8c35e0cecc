"""Rows that were scored alike, ranked by validation."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from batchlab.comparison.decision import Decision, Goal
from batchlab.comparison.grouping import Row
from batchlab.comparison.naming import Names
from batchlab.comparison.options import CONFIDENCE, Options, default_margin
from batchlab.comparison.replicates import Replicates
from batchlab.comparison.statistics import Differences, Means
from batchlab.errors import UserError, first_few
from batchlab.runs.folder import LOWER_IS_BETTER
from batchlab.runs.race import RaceRecord
from batchlab.selection.best import adjusted_means

USUAL_METRICS = ("balanced_accuracy", "map_at_r")


class Comparison:
    """The rows, best first, with their scores by one metric.

    Args:
        race: The one that made these runs, if any.
        dropped: Why each row that is not here failed, by its label.

    Attributes:
        ranked: False without validation scores. The rows are then in the order of their labels.
        adjusted: Each row's mean validation score, as if it had every replicate.
        methods: Each row's label without the setting that `best_over` names.
        baseline: The place of the row that the user named, if it is here.
        reference: The place of the row that the others are set against: the baseline, or else the best.
        scores: For "validation" and "test", a [rows, replicates] table.
    """

    def __init__(
        self,
        rows: Sequence[Row],
        names: Names,
        options: Options,
        race: RaceRecord | None = None,
        dropped: Mapping[str, str] | None = None,
    ) -> None:
        self.names, self.race, self.dropped = names, race, dict(dropped or {})
        self.runs = [run for row in rows for run in row.runs.values()]
        self.metrics = [name for name in self.runs[0].scores["test"] if self._all_have("test", name)]
        self.metric = options.metric if options.metric and options.metric in self.metrics else self._default_metric()
        self.ranked = self._all_have("validation", self.metric)
        self.sign = -1 if self.metric in LOWER_IS_BETTER else 1
        self.replicates = Replicates(rows)

        self.rows = sorted(rows, key=names.label)
        means = adjusted_means(self.table("validation", self.metric))
        order = np.argsort(-self.sign * means.round(12), kind="stable") if self.ranked else np.arange(len(rows))
        self.rows, self.adjusted = [self.rows[place] for place in order], means[order]
        self.labels = [names.label(row) for row in self.rows]
        if twice := [label for label, count in Counter(self.labels).items() if count > 1 and options.renames]:
            raise UserError(f"--rename would give several rows the label {twice[0]}. Give each a name of its own.")
        self.factors = list(dict.fromkeys(key for row in rows for key in row.values))
        self.scores = {part: self.table(part, self.metric) for part in ("validation", "test")}
        self.means = {part: Means.of(table) for part, table in self.scores.items()}
        self.differences = {part: Differences.of(table) for part, table in self.scores.items()}
        self.baseline = None if options.baseline is None else self._find(options.baseline)
        self.reference = self.baseline or 0

        self.best_over, self.methods = self._methods(options.best_over or (race.best_over if race else None))
        self.goal = self._goal(options)
        self.decision = None
        if self.ranked:
            rivals = self.methods if self.best_over else range(len(rows))
            self.decision = Decision(self.sign * self.scores["validation"], self.goal, rivals)

    def table(self, part: str, metric: str) -> np.ndarray:
        return self.replicates.table(self.rows, part, metric)

    def class_interval(self, place: int) -> tuple[float, float] | None:
        """The 95% bootstrap interval, over the test classes, of this row's test score less the reference's."""
        own, reference = self.rows[place].runs, self.rows[self.reference].runs
        pairs = [(own[repeat], reference[repeat]) for repeat in own if repeat in reference]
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

    def _goal(self, options: Options) -> Goal:
        race, margin = self.race, options.margin
        if margin is None and race is not None and race.metric == self.metric:
            margin = race.margin
        elif margin is None:
            margin = default_margin(self.metric, self.runs[0].metrics.get("data", {}))
        return Goal(margin, options.confidence or (race.confidence if race else CONFIDENCE), race is not None)

    def _methods(self, key: str | None) -> tuple[str | None, list[str]]:
        """The key is of no use unless it varied, and something else did too."""
        methods = [self.names.words({k: v for k, v in row.values.items() if k != key}) for row in self.rows]
        usable = self.ranked and key in self.factors and len(set(methods)) > 1
        return (key, methods) if usable else (None, self.labels)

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
