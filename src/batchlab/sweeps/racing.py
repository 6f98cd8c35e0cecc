"""A race under Hydra: each round's jobs go to the launcher, and their scores decide the next round."""

import math
from pathlib import Path

from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext
from omegaconf import DictConfig, read_write

from batchlab.comparison.naming import join_names
from batchlab.comparison.options import default_margin
from batchlab.comparison.runs import LeftOut, read_run
from batchlab.errors import UserError
from batchlab.options.wording import qualify_errors
from batchlab.report.document import printable
from batchlab.runs.folder import LOWER_IS_BETTER, RunFolder, read_json
from batchlab.runs.race import RaceRecord
from batchlab.runs.sources import code_has_changed
from batchlab.selection.racing import Race
from batchlab.sweeps.entries import Entries, enter
from batchlab.sweeps.grid import job_config, job_folder, sweep_overrides
from batchlab.sweeps.progress import Progress
from batchlab.sweeps.watcher import SweepWatcher

MOST_NAMED = 12
RUNS_PER_ROW = 30
"""The default limit. Rows that are equal, and as noisy as the margin is wide, take about half of it."""


def run_race(sweep: DictConfig, context: HydraContext, launcher: Launcher) -> None:
    """It always starts from the first round. A job that is finished only checks its data, and gives its score again."""
    settings = sweep.hydra.sweeper
    further = list(settings.rows)
    entries = enter(sweep, settings.best_over, further)
    rows, sign = range(len(entries.rows)), -1 if entries.metric in LOWER_IS_BETTER else 1
    margin = default_margin(entries.metric, entries.splits) if settings.margin is None else settings.margin
    max_runs = RUNS_PER_ROW * len(rows) if settings.max_runs is None else settings.max_runs
    with qualify_errors("hydra.sweeper", list(settings)):
        methods = [entries.label(row, without=settings.best_over) for row in rows]
        race = Race(len(rows), margin, settings.confidence, max_runs, methods)
    overrides = [word for word in sweep_overrides(sweep) if word.partition("=")[0] in entries.rows[0]]
    record = RaceRecord(
        overrides, entries.metric, margin, race.confidence, max_runs, settings.best_over, entries.unsuitable, further
    )
    folder = SweepWatcher.record_command(sweep)
    record.write(folder)
    _announce(entries, record, folder)

    progress = SweepWatcher.of(context).progress = Progress(folder, [*entries.keys, "seed"])
    with read_write(sweep):
        sweep.hydra.hydra_logging.loggers.hydra.level = "WARNING"  # Each job has a line of ours.
    SweepWatcher.runs = []
    while wanted := race.next_round():
        progress.total, progress.exact = race.runs + race.runs_to_come(), False
        if race.runs:
            _say(f"\nAfter {race.runs} runs, still in: {_still_in(race, entries)}.")
        jobs = [entries.job(row, replicate) for row, replicate in wanted]
        folders = [job_folder(job_config(sweep, job)) for job in jobs]
        SweepWatcher.runs += folders
        for (row, _), score in zip(wanted, _run(launcher, jobs, folders, race.runs), strict=True):
            if isinstance(score, LeftOut) and row in race.alive:
                _say(f"Dropped {entries.label(row)}: {score.reason}")
                if RunFolder(score.path).history.exists():
                    _say(f"To try it again, delete {score.path}")
            race.record(row, math.nan if isinstance(score, LeftOut) else sign * score)
    if not race.alive:
        raise UserError("Every row of the race failed. Each one's reason is above.")


def _run(launcher: Launcher, jobs: list[dict[str, str]], folders: list[Path], done: int) -> list[float | LeftOut]:
    """Each job's score, or its failure. One that failed in training would only fail again, so it is not launched."""
    results: dict[Path, float | LeftOut] = {
        folder: failure for folder in folders if (failure := _failure(folder)) and _would_fail_again(RunFolder(folder))
    }
    fresh = {folder: list(job.values()) for job, folder in zip(jobs, folders, strict=True) if folder not in results}
    returned = launcher.launch(list(fresh.values()), done + len(results)) if fresh else []
    for folder, job in zip(fresh, returned, strict=True):
        # This raises what was no fault of the row, such as a full disk, or a folder that holds another run.
        results[folder] = _failure(folder) or job.return_value
    return [results[folder] for folder in folders]


def _failure(folder: Path) -> LeftOut | None:
    run = read_run(folder)
    return run if isinstance(run, LeftOut) and run.failed_by_itself else None


def _would_fail_again(folder: RunFolder) -> bool:
    return folder.history.exists() and not code_has_changed(read_json(folder.metrics_file).get("sources", {}))


def _announce(entries: Entries, record: RaceRecord, folder: Path) -> None:
    labels = [entries.label(row) for row in range(len(entries.rows))]
    which = join_names(labels, MOST_NAMED) if len(entries.keys) == 1 or record.rows else " x ".join(entries.keys)
    _say(f"Racing {len(labels)} rows by validation {record.metric}: {which}.")
    for label, reason in entries.unsuitable.items():
        _say(f"  Left out {label}: {reason}")
    _say(
        f"It stops when, at {100 * record.confidence:g}% confidence, no row can beat the pick by more than the margin "
        f"of {record.margin:g}, or after {record.max_runs} runs. Half the --margin takes about four times the runs."
    )
    varies = (
        "a new seed and a new validation split" if entries.draws_validation else "a new seed, as validation is fixed"
    )
    _say(f"A replicate is {varies}. The runs are in {folder}\n")


def _still_in(race: Race, entries: Entries) -> str:
    leader, *rivals = map(entries.label, race.still_in())
    return join_names([f"{leader} (leading)", *rivals], max(MOST_NAMED // len(entries.keys), 2))


def _say(text: str) -> None:
    print(printable(text), flush=True)
