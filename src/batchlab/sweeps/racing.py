"""A race as a policy over a sweep: it asks for a round of runs, and their scores decide the next round."""

import math
from pathlib import Path

from omegaconf import read_write

from batchlab.comparison.naming import join_names
from batchlab.comparison.options import default_margin
from batchlab.errors import UserError
from batchlab.options.wording import qualify_errors
from batchlab.report.document import printable
from batchlab.runs.race import RaceRecord
from batchlab.runs.scores import LOWER_IS_BETTER
from batchlab.selection.racing import Race
from batchlab.sweeps.candidates import Candidates, find_candidates
from batchlab.sweeps.grid import sweep_overrides
from batchlab.sweeps.sweep import Sweep

MOST_NAMED = 12
RUNS_PER_CANDIDATE = 30
"""The default limit. Candidates that are equal, and as noisy as the margin is wide, take about half of it."""


def run_race(sweep: Sweep) -> None:
    """Race from the first round. A job that is already finished only checks its data, and gives its score again."""
    settings = sweep.config.hydra.sweeper
    further = list(settings.rows)
    candidates = find_candidates(sweep.config, settings.best_over, further, sweep.runner.cache)
    count, metric = len(candidates.overrides), candidates.metric
    margin = default_margin(metric, candidates.splits) if settings.margin is None else settings.margin
    max_runs = RUNS_PER_CANDIDATE * count if settings.max_runs is None else settings.max_runs
    with qualify_errors("hydra.sweeper", list(settings)):
        methods = [candidates.label(number, without=settings.best_over) for number in range(count)]
        race = Race(count, margin, settings.confidence, max_runs, methods)
    overrides = [word for word in sweep_overrides(sweep.config) if word.partition("=")[0] in candidates.overrides[0]]
    record = RaceRecord(
        overrides,
        metric,
        margin,
        race.confidence,
        max_runs,
        settings.best_over,
        candidates.unsuitable,
        further,
        list(candidates.shared.overrides),
        candidates.shared.minutes,
    )
    folder = sweep.open_folder()
    record.write(folder)
    _announce(candidates, record, folder)

    sweep.silence_jobs()
    with read_write(sweep.config):
        sweep.config.hydra.hydra_logging.loggers.hydra.level = "WARNING"  # The watcher prints a line for each job.
    sweep.watcher.keys, sweep.watcher.is_estimate = [*candidates.keys, "seed"], True
    while wanted := race.next_round():
        sweep.watcher.total = race.runs + race.runs_to_come()
        if race.runs:
            _say(f"\nAfter {race.runs} runs, still in: {_name_contenders(race, candidates)}.")
        _run_round(sweep, race, candidates, wanted)
    if not race.alive:
        raise UserError("Every candidate of the race failed. Each one's reason is above.")


def _run_round(sweep: Sweep, race: Race, candidates: Candidates, wanted: list[tuple[int, int]]) -> None:
    sign = -1 if candidates.metric in LOWER_IS_BETTER else 1
    runs = sweep.run_jobs([candidates.job(number, replicate) for number, replicate in wanted])
    for (number, _), run in zip(wanted, runs, strict=True):
        failed = run.metrics.failed_by_itself
        if failed and number in race.alive:
            _say(f"Dropped {candidates.label(number)}: {run.metrics.error}")
            if run.folder.history.exists():
                _say(f"To try it again, delete {run.path}")
        race.record(number, math.nan if failed else sign * run.metrics.validation[candidates.metric])


def _announce(candidates: Candidates, record: RaceRecord, folder: Path) -> None:
    labels, keys = [candidates.label(number) for number in range(len(candidates.overrides))], candidates.keys
    which = join_names(labels, MOST_NAMED) if len(keys) == 1 or record.rows else " x ".join(keys)
    _say(f"Racing {len(labels)} candidates by validation {record.metric}: {which}.")
    for label, reason in candidates.unsuitable.items():
        _say(f"  Left out {label}: {reason}")
    if record.shared:
        _say(f"Resolved once for all: {' '.join(record.shared)}")
    _say(
        f"It stops when, at {100 * record.confidence:g}% confidence, no candidate can beat the pick by more than the "
        f"margin of {record.margin:g}, or after {record.max_runs} runs. Half the --margin takes about four times the "
        "runs."
    )
    split = " and a new validation split" if candidates.draws_validation else ", as validation is fixed"
    _say(f"A replicate is a new seed{split}. The runs are in {folder}\n")


def _name_contenders(race: Race, candidates: Candidates) -> str:
    leader, *rivals = map(candidates.label, race.still_in())
    return join_names([f"{leader} (leading)", *rivals], max(MOST_NAMED // len(candidates.keys), 2))


def _say(text: str) -> None:
    print(printable(text), flush=True)
