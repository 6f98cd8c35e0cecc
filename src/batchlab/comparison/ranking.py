"""A comparison: candidates that were scored in the same way, ranked by validation."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from batchlab.comparison.decision import Decision
from batchlab.comparison.grouping import AUTO, Candidate, Replicates, groups_first
from batchlab.comparison.naming import Names
from batchlab.comparison.options import CONFIDENCE, Options, default_margin
from batchlab.comparison.statistics import Differences, Means
from batchlab.errors import UserError, first_few
from batchlab.runs.race import RaceRecord, Stopped, key_of
from batchlab.runs.scores import LOWER_IS_BETTER
from batchlab.selection.best import Bounds, adjusted_means
from batchlab.selection.variances import Noise

USUAL_METRICS = ("balanced_accuracy", "map_at_r", "ndcg_at_10", "spearman")


class Comparison:
    """Candidates, best first, with their scores by one metric.

    Args:
        race: The race that made these runs, if any.
        dropped: The reason, by label, for each candidate that failed and is not among `candidates`.

    Attributes:
        ranked: False without validation scores. The candidates are then in the order of their labels.
        adjusted: Each candidate's mean validation score, adjusted for the replicates that it lacks.
        methods: Each candidate's label without the setting that `best_over` names.
        baseline: The index of the candidate that the user named as the baseline, if it is here.
        reference: The index of the candidate that the others are compared with: the baseline, or else the best.
        stopped: The race's candidates that have only partial runs, by label.
        scores: A [candidates, replicates] table for "validation" and for "test".
    """

    def __init__(
        self,
        candidates: Sequence[Candidate],
        names: Names,
        options: Options,
        race: RaceRecord | None,
        dropped: Mapping[str, str],
    ) -> None:
        self.names, self.race, self.dropped = names, race, dropped
        self.runs = [run for candidate in candidates for run in candidate.runs]
        self.metrics = [name for name in self.runs[0].scores["test"] if self._all_have("test", name)]
        self.metric = options.metric if options.metric and options.metric in self.metrics else self._default_metric()
        self.ranked = self._all_have("validation", self.metric)
        self.sign = -1 if self.metric in LOWER_IS_BETTER else 1
        self.replicates = Replicates(self.runs)

        self.candidates = sorted(candidates, key=names.label)
        means = adjusted_means(self.table("validation", self.metric))
        order = np.argsort(-self.sign * means.round(12), kind="stable") if self.ranked else np.arange(len(means))
        self.candidates, self.adjusted = [self.candidates[index] for index in order], means[order]
        self.labels = list(map(names.label, self.candidates))
        if twice := [label for label, count in Counter(self.labels).items() if count > 1 and options.renames]:
            raise UserError(f"--rename would give several candidates the label {twice[0]}. Give each its own name.")
        self.factors = list(dict.fromkeys(key for candidate in candidates for key in candidate.values))
        self.scores = {part: self.table(part, self.metric) for part in ("validation", "test")}
        self.means = {part: Means(table) for part, table in self.scores.items()}
        self.differences = {part: Differences(table) for part, table in self.scores.items()}
        self.baseline = None if options.baseline is None else self._find_baseline(options.baseline)
        self.reference = self.baseline or 0

        self.best_over, self.methods = self._find_methods(options.best_over or (race.best_over if race else None))
        self.margin = self._default_margin() if options.margin is None else options.margin
        self.confidence = options.confidence or (race.confidence if race else CONFIDENCE)
        self.stopped = self._label_stopped()
        self.decision = None
        if self.ranked:
            methods = self.methods if self.best_over else range(len(candidates))
            known = Noise(*race.noise) if race and race.metric == self.metric else Noise()
            bounds = Bounds(self.sign * self.scores["validation"], self.confidence, race is not None, methods, known)
            self.decision = Decision(bounds, self.margin, methods)

    @property
    def default(self) -> int | None:
        """The index of `auto`, if a race chose the candidates."""
        return next((index for index, each in enumerate(self.candidates) if AUTO.items() <= each.values.items()), None)

    def table(self, part: str, metric: str) -> np.ndarray:
        """Return the [candidates, replicates] scores of any metric, with NaN for a missing run."""
        return np.array([self.replicates.scores(candidate, part, metric) for candidate in self.candidates])

    def class_interval(self, index: int) -> tuple[float, float] | None:
        """Return the 95% bootstrap interval, over test classes, of a candidate's test score minus the reference's."""
        own = self.candidates[index].runs
        reference = {run.repeat: run.test_detail for run in self.candidates[self.reference].runs}
        pairs = [(run.test_detail, reference[run.repeat]) for run in own if run.repeat in reference]
        details = [detail for pair in pairs for detail in pair]
        resamplings = {(detail.resamples, len(detail.changes.get(self.metric, ()))) for detail in details}
        if len(resamplings) != 1 or self.metric not in details[0].changes:
            return None
        changes = np.mean([a.changes[self.metric] - b.changes[self.metric] for a, b in pairs], axis=0)
        low, high = self.differences["test"].mean[index, self.reference] + np.quantile(changes, [0.025, 0.975])
        return float(low), float(high)

    def _label_stopped(self) -> dict[str, Stopped]:
        stopped = {}
        for each in self.race.stopped if self.race else []:
            values = groups_first({key_of(word): word.partition("=")[2] for word in each.overrides})
            if not any(set(each.overrides) == self._raced_overrides(candidate) for candidate in self.candidates):
                stopped[self.names.words(values)] = each
        return stopped

    def _raced_overrides(self, candidate: Candidate) -> set[str]:
        return {word for word in candidate.runs[0].overrides if self.race and key_of(word) in self.race.keys}

    def _all_have(self, part: str, metric: str) -> bool:
        return all(metric in run.scores[part] for run in self.runs)

    def _default_metric(self) -> str:
        if not self.metrics:
            raise UserError(f"The runs in {self.runs[0].path.parent} share no test metric. Compare fewer of them.")
        monitors = {run.metrics.monitor for run in self.runs}
        preferred = [*(monitors if len(monitors) == 1 else ()), *USUAL_METRICS, *self.metrics]
        return next(name for name in preferred if name in self.metrics)

    def _default_margin(self) -> float:
        if self.race is not None and self.race.metric == self.metric:
            return self.race.margin
        return default_margin(self.metric, self.runs[0].metrics.data.as_dict())

    def _find_methods(self, key: str | None) -> tuple[str | None, list[str]]:
        """Return the key to tune over and the labels without it. The key counts only if it and another key varied."""
        methods = [self.names.words({k: v for k, v in each.values.items() if k != key}) for each in self.candidates]
        usable = self.ranked and key in self.factors and len(set(methods)) > 1
        return (key, methods) if usable else (None, self.labels)

    def _find_baseline(self, baseline: str) -> int | None:
        if baseline in self.labels:
            return self.labels.index(baseline)
        matches = []
        for index, candidate in enumerate(self.candidates):
            names = {*candidate.values.values(), *map("=".join, candidate.runs[0].settings.items())}
            if set(baseline.split()) <= names:
                matches.append(index)
        if len(matches) > 1:
            raise UserError(
                f"--baseline {baseline} fits {len(matches)} candidates: "
                f"{first_few(self.labels[index] for index in matches)}. "
                f"Name one, such as --baseline '{self.labels[matches[0]]}'."
            )
        return matches[0] if matches else None
