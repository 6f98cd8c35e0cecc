"""Grouping of runs into comparisons, candidates and replicates."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from batchlab.comparison.runs import LeftOut, Repeat, Run, strip_replicate_keys
from batchlab.options.wording import typed_keys

GROUPS = ("sampler", "loss", "model", "optimizer", "schedule", "augment", "dataset")
SIZES = ("batch_size", "group_size", "sampler.samples_per_class", "sampler.classes_per_batch")
AUTO = {"sampler": "auto"}
"""The values by which a race that chose its own candidates names the settings as they were given."""


@dataclass(frozen=True, eq=False)
class Candidate:
    """The runs of one setting. `values` holds the settings in which it differs from the other candidates."""

    values: Mapping[str, str]
    runs: Sequence[Run]
    failures: Sequence[LeftOut]

    def average(self, entry: str) -> float:
        """Return the mean over the runs of an entry of metrics.json, such as "steps"."""
        return fmean(getattr(run.metrics, entry) for run in self.runs)


class Replicates:
    """The columns of a table of scores: seeds, or validation splits if those vary.

    Seeds on one split are correlated, so they are averaged. Counting them one by one would narrow the intervals.
    """

    def __init__(self, runs: Sequence[Run]) -> None:
        repeats = sorted({run.repeat for run in runs})
        self.seeds = sorted({repeat.seed for repeat in repeats})
        self.splits_vary = len({repeat.split for repeat in repeats}) > 1
        self.noun = "split" if self.splits_vary else "seed"
        self.names = list(dict.fromkeys(map(self._name, repeats)))
        self.averaged = len(self.names) < len(repeats)

    def scores(self, candidate: Candidate, part: str, metric: str) -> list[float]:
        """Return the candidate's score on each replicate, or NaN where it has no run."""
        scores = defaultdict(list)
        for run in candidate.runs:
            scores[self._name(run.repeat)].append(run.scores.get(part, {}).get(metric, np.nan))
        return [fmean(scores.get(name, [np.nan])) for name in self.names]

    def _name(self, repeat: Repeat) -> str:
        return repeat.split if self.splits_vary else f"seed {repeat.seed}"


def group_runs(runs: Sequence[Run], failed: Sequence[LeftOut]) -> tuple[list[list[Candidate]], list[LeftOut]]:
    """Return the candidates of each set of comparable runs, and the runs that duplicate another."""
    sections, duplicates = [], []
    for section in _split_comparable(runs):
        factors = _find_factors(section)
        by_values: dict[tuple[tuple[str, str], ...], dict[Repeat, Run]] = defaultdict(dict)
        for run in sorted(section, key=lambda run: run.repeat):
            values = tuple((key, run.settings[key]) for key in factors if key in run.settings)
            if (kept := by_values[values].setdefault(run.repeat, run)) is not run:
                duplicates.append(LeftOut(run.path, "repeat", f"It has the settings and seed of {kept.path}."))
        shared = _keys_typed_for_all(section)
        sections.append(
            [_make_candidate(dict(values), [*own.values()], shared, failed) for values, own in by_values.items()]
        )
    return sections, duplicates


def groups_first(values: Mapping[str, str]) -> dict[str, str]:
    return {key: values[key] for key in (*GROUPS, *values) if key in values}


def find_changed_sources(runs: Sequence[Run]) -> dict[str, str]:
    """Return the path, by name, of each input file or user's module whose contents differ between the runs."""
    digests, paths = defaultdict(set), {}
    for run in runs:
        for name, file in run.metrics.sources.items():
            digests[name].add(file.digest)
            paths[name] = file.path
    return {name: path for name, path in paths.items() if len(digests[name]) > 1}


def _split_comparable(runs: Sequence[Run]) -> list[list[Run]]:
    """Group runs that were scored on the same data, by the same protocol, with the same code and input files."""
    by_data = defaultdict(list)
    for run in runs:
        # The validation protocol holds the split's own sizes, and otherwise follows from the test protocol's settings.
        protocol = run.metrics.protocol | {"validation": None}
        scored_on = [run.metrics.data.shared_fingerprint or run.metrics.data.fingerprint, protocol]
        by_data[json.dumps(scored_on, sort_keys=True)].append(run)

    by_version = defaultdict(list)
    for key, alike in by_data.items():
        changed = find_changed_sources(alike)
        for run in alike:
            digests = frozenset((name, file.digest) for name, file in run.metrics.sources.items() if name in changed)
            by_version[key, digests].append(run)
    return list(by_version.values())


def _make_candidate(values: dict[str, str], runs: list[Run], shared: set[str], failed: Sequence[LeftOut]) -> Candidate:
    # Options typed for this candidate's choices join its values, as a choice's bare name implies its defaults.
    settings, typed = runs[0].settings, _keys_typed_for_all(runs) - shared
    options = {key: settings[key] for key in settings if key in typed and key.partition(".")[0] in values}

    # A run can fail before its settings are resolved, so failures are matched by their sweep and their overrides.
    def job(run: Run | LeftOut) -> tuple[object, ...]:
        return run.path.parent, frozenset(strip_replicate_keys(run.overrides))

    jobs = set(map(job, runs))
    return Candidate(values | options, runs, [run for run in failed if job(run) in jobs])


def _keys_typed_for_all(runs: Sequence[Run]) -> set[str]:
    return set.intersection(*(typed_keys(run.overrides) for run in runs))


def _find_factors(runs: Sequence[Run]) -> list[str]:
    """Return the keys that varied, except those that only follow from their group's choice, the sizes or `auto`."""
    factors: list[str] = []
    keys = dict.fromkeys([*GROUPS, *(key for run in runs for key in run.settings)])
    resolved = {key for key in keys if key not in GROUPS and all(key in run.metrics.auto for run in runs)}
    for key in sorted(keys, key=lambda key: key in resolved):
        group = key.partition(".")[0]
        given = [group] if group in GROUPS and group != key else []
        given += factors if key in resolved else []
        if key in SIZES[2:]:
            given += ["group_size", "batch_size"]
        # An `auto` follows from the training classes, which another validation split changes.
        typed = any(word.partition("=")[0] == key for run in runs for word in run.overrides)
        by_split = key in resolved or (key in SIZES and not typed)
        seen = defaultdict(set)
        for run in runs:
            seen[(by_split and run.repeat.split, *map(run.settings.get, given))].add(run.settings.get(key))
        if any(len(values) > 1 for values in seen.values()):
            factors.append(key)
    return factors
