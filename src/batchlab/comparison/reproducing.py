"""The commands that reproduce a comparison's runs."""

import json
import math
import shlex
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from batchlab.comparison.runs import Run
from batchlab.runs.race import RaceRecord


def race_command(race: RaceRecord, run: Run) -> str:
    flags = ["--margin", f"{race.margin:g}", "--confidence", f"{race.confidence:g}", "--max-runs", str(race.max_runs)]
    flags += ["--best-over", race.best_over] if race.best_over else []
    flags += ["--minutes", f"{race.clock.minutes:g}"] if race.clock else []
    flags += ["--no-early-stop"] * (not race.early_stop) + ["--no-final"] * (not race.final)
    flags += [word for typed in race.rows for word in ("--row", typed)]
    return shlex.join(["batchlab", "race", *_config_flags(run), *race.overrides, *run.former_overrides, *flags])


def final_command(race: RaceRecord, run: Run) -> str:
    """Return the command that trains a run's candidate as a race trains its pick."""
    words = race.final_overrides(run.current_overrides)
    return shlex.join(["batchlab", "train", *_config_flags(run), *words, *run.former_overrides])


def sweep_commands(runs: Iterable[Run]) -> list[str]:
    """Return one command if the runs are a full grid of their overrides, and otherwise one for each setting."""
    jobs = defaultdict(list)
    for run in runs:
        typed = dict(word.partition("=")[::2] for word in (*run.current_overrides, *run.former_overrides))
        typed.setdefault("sampler", run.settings["sampler"])
        typed["seed"] = str(run.repeat.seed)
        jobs[_config_flags(run), frozenset(typed)].append(typed)

    commands = []
    for (flags, _), alike in jobs.items():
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
            commands.append(shlex.join(["batchlab", "train", "-m", *flags, *words]))
    return commands


def _config_flags(run: Run) -> tuple[str, ...]:
    folders = [path.removeprefix("file://") for path in run.metrics.config_dirs]
    return tuple(word for folder in folders for word in ("--config-dir", folder))


def _values(jobs: Sequence[Mapping[str, str]]) -> dict[str, list[str]]:
    return {key: list(dict.fromkeys(job[key] for job in jobs)) for key in jobs[0]}
