"""Which runs can be compared, and which repeat one setting."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from batchlab.comparison.runs import LeftOut, Repeat, Run, without_replicate

GROUPS = ("sampler", "loss", "model", "optimizer", "schedule", "augment", "dataset")
SIZES = ("batch_size", "group_size", "sampler.samples_per_class", "sampler.classes_per_batch")


@dataclass(frozen=True, eq=False)
class Row:
    """The runs of one setting. `values` has what sets it apart from the other rows."""

    values: Mapping[str, str]
    runs: Mapping[Repeat, Run]
    failures: Sequence[LeftOut]

    @property
    def first(self) -> Run:
        return next(iter(self.runs.values()))


def group_runs(runs: Sequence[Run], failed: Sequence[LeftOut] = ()) -> tuple[list[list[Row]], list[LeftOut]]:
    """The rows of each set of runs that were scored on the same data in the same way, and runs that repeat others."""
    comparable = defaultdict(list)
    for run in runs:
        data = run.metrics.get("data", {})
        # That of validation has the split's own sizes, and otherwise follows from the same settings as the test's.
        protocol = run.metrics.get("protocol", {}) | {"validation": None}
        scored_on = [data.get("shared_fingerprint") or data.get("fingerprint"), protocol]
        comparable[json.dumps(scored_on, sort_keys=True)].append(run)

    sections, repeats = [], []
    for section in (version for alike in comparable.values() for version in _by_version(alike)):
        factors = _factors(section)
        rows: dict[tuple[tuple[str, str], ...], dict[Repeat, Run]] = defaultdict(dict)
        for run in sorted(section, key=lambda run: run.repeat):
            values = tuple((key, run.settings[key]) for key in factors if key in run.settings)
            if (kept := rows[values].setdefault(run.repeat, run)) is not run:
                repeats.append(LeftOut(run.path, "repeat", f"It has the settings and seed of {kept.path}."))
        shared = _typed_for_all(section)
        sections.append(
            [
                Row(_with_own_options(dict(values), [*own.values()], shared), own, _failures(own, failed))
                for values, own in rows.items()
            ]
        )
    return sections, repeats


def in_several_versions(runs: Sequence[Run]) -> dict[str, str]:
    """The path of each source, such as a module of the user's, that was not the same for all of these runs."""
    digests, paths = defaultdict(set), {}
    for run in runs:
        for name, source in run.sources.items():
            digests[name].add(source["digest"])
            paths[name] = source["path"]
    return {name: path for name, path in paths.items() if len(digests[name]) > 1}


def _by_version(runs: Sequence[Run]) -> list[list[Run]]:
    changed, versions = in_several_versions(runs), defaultdict(list)
    for run in runs:
        versions[tuple(run.sources[name]["digest"] if name in run.sources else None for name in changed)].append(run)
    return list(versions.values())


def _failures(runs: Mapping[Repeat, Run], failed: Sequence[LeftOut]) -> list[LeftOut]:
    """A run can fail before its settings are resolved, so it is matched by what was typed for it in its sweep."""

    def row_of(run: Run | LeftOut) -> tuple[object, ...]:
        return run.path.parent, frozenset(without_replicate(run.overrides))

    own = set(map(row_of, runs.values()))
    return [run for run in failed if row_of(run) in own]


def _typed_for_all(runs: Sequence[Run]) -> set[str]:
    return set.intersection(*({word.lstrip("+").partition("=")[0] for word in run.overrides} for run in runs))


def _with_own_options(values: dict[str, str], runs: Sequence[Run], shared: set[str]) -> dict[str, str]:
    """With the options that were typed for this row's choices. Its name alone would stand for their defaults."""
    settings, typed = runs[0].settings, _typed_for_all(runs) - shared
    return values | {key: settings[key] for key in settings if key in typed and key.partition(".")[0] in values}


def _factors(runs: Sequence[Run]) -> list[str]:
    """The keys that varied. An option that only follows from its group's choice, or from the sizes, is not one."""
    factors = []
    for key in dict.fromkeys([*GROUPS, *(key for run in runs for key in run.settings)]):
        group = key.partition(".")[0]
        given = [group] if group in GROUPS and group != key else []
        if key in SIZES[2:]:
            given += ["group_size", "batch_size"]
        # An `auto` follows from the training classes, which another validation split changes.
        by_split = key in SIZES and not any(word.partition("=")[0] == key for run in runs for word in run.overrides)
        seen = defaultdict(set)
        for run in runs:
            seen[(by_split and run.repeat.split, *map(run.settings.get, given))].add(run.settings.get(key))
        if any(len(values) > 1 for values in seen.values()):
            factors.append(key)
    return factors
