"""Which runs can be compared, and which are seeds of one setting."""

import json
import math
import shlex
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from batchlab.report.records import LeftOut, Run

GROUPS = ("sampler", "loss", "model", "optimizer", "schedule", "augment", "dataset")


@dataclass(frozen=True, eq=False)
class Row:
    """The runs of one setting, by seed. `values` has what sets it apart from the other rows."""

    values: Mapping[str, str]
    runs: Mapping[int, Run]

    @property
    def first(self) -> Run:
        return next(iter(self.runs.values()))

    @property
    def label(self) -> str:
        several = sum(key in GROUPS for key in self.values) > 1
        words = [value if key in GROUPS and not several else f"{key}={value}" for key, value in self.values.items()]
        return " ".join(words) or self.first.settings["sampler"]


def group_runs(runs: Sequence[Run]) -> tuple[list[list[Row]], list[LeftOut]]:
    """The rows of each set of runs that were scored on the same data in the same way, and runs that repeat others."""
    comparable = defaultdict(list)
    for run in runs:
        data = run.metrics.get("data", {}).get("fingerprint")
        comparable[json.dumps([data, run.metrics.get("protocol")], sort_keys=True)].append(run)

    sections, repeats = [], []
    for section in comparable.values():
        factors = _factors(section)
        rows: dict[tuple[tuple[str, str], ...], dict[int, Run]] = defaultdict(dict)
        for run in sorted(section, key=lambda run: run.seed):
            values = tuple((key, run.settings[key]) for key in factors if key in run.settings)
            if (kept := rows[values].setdefault(run.seed, run)) is not run:
                repeats.append(LeftOut(run.path, "repeat", f"It has the settings and seed of {kept.path}."))
        sections.append([Row(dict(values), seeds) for values, seeds in rows.items()])
    return sections, repeats


def _factors(runs: Sequence[Run]) -> list[str]:
    """The keys that varied. An option that only follows from its group's choice, or from the sizes, is not one."""
    factors = []
    for key in dict.fromkeys([*GROUPS, *(key for run in runs for key in run.settings)]):
        group = key.partition(".")[0]
        given = [group] if group in GROUPS and group != key else []
        if key in ("sampler.samples_per_class", "sampler.classes_per_batch"):
            given += ["group_size", "batch_size"]
        seen = defaultdict(set)
        for run in runs:
            seen[tuple(run.settings.get(other) for other in given)].add(run.settings.get(key))
        if any(len(values) > 1 for values in seen.values()):
            factors.append(key)
    return factors


def reproducing_commands(runs: Iterable[Run]) -> list[str]:
    """One sweep if the runs are every combination of their overrides, and otherwise one for each setting."""
    jobs = defaultdict(list)
    for run in runs:
        typed = dict(word.partition("=")[::2] for word in run.metrics.get("overrides", []))
        typed.setdefault("sampler", run.settings["sampler"])
        typed["seed"] = str(run.seed)
        folders = tuple(path.removeprefix("file://") for path in run.metrics.get("config_dirs", []))
        jobs[folders, frozenset(typed)].append(typed)

    commands = []
    for (folders, _), alike in jobs.items():
        sweeps = {"": alike}
        if math.prod(map(len, _values(alike).values())) != len({frozenset(job.items()) for job in alike}):
            sweeps = defaultdict(list)
            for job in alike:
                sweeps[json.dumps(job | {"seed": ""}, sort_keys=True)].append(job)
        for sweep in sweeps.values():
            words = [
                f"{key}={','.join(values)}".removesuffix("=" * key.startswith("~"))
                for key, values in _values(sweep).items()
            ]
            flags = [word for folder in folders for word in ("--config-dir", folder)]
            commands.append(shlex.join(["batchlab", "train", "-m", *flags, *words]))
    return commands


def _values(jobs: Sequence[Mapping[str, str]]) -> dict[str, list[str]]:
    return {key: list(dict.fromkeys(job[key] for job in jobs)) for key in jobs[0]}
