"""A race as a policy over a sweep: it asks for a round of runs, and their scores decide the next round."""

import math
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

from omegaconf import read_write

from batchlab.comparison.naming import join_names
from batchlab.comparison.options import Options, default_margin
from batchlab.comparison.reading import read_comparisons
from batchlab.errors import UserError, positive
from batchlab.options.wording import qualify_errors
from batchlab.race_folder import BEST
from batchlab.report.document import printable
from batchlab.runs.race import Clock, RaceRecord, Stopped
from batchlab.runs.record import RunRecord
from batchlab.runs.scores import LOWER_IS_BETTER
from batchlab.selection.halving import SIXTH, Task
from batchlab.selection.racing import Race
from batchlab.sweeps.candidates import Candidates, find_candidates
from batchlab.sweeps.final import set_other_pick_aside
from batchlab.sweeps.folder import has_former_release
from batchlab.sweeps.grid import Job, sweep_overrides
from batchlab.sweeps.sweep import Sweep
from batchlab.sweeps.timekeeping import Timekeeper
from batchlab.sweeps.watcher import format_duration

MOST_NAMED = 12
RUNS_PER_CANDIDATE = 30
"""The default limit. Candidates that are equal, and as noisy as the margin is wide, take about three quarters of it."""
TIMED_STEPS = 10


def run_race(sweep: Sweep) -> None:
    """Race from the first round. A job that is already done only checks its data, and gives its score again."""
    settings = sweep.config.hydra.sweeper
    candidates = find_candidates(sweep.config, settings.best_over, list(settings.rows), sweep.runner.cache)
    record, numbers = _describe(sweep, candidates), range(len(candidates.overrides))
    stops_early = record.early_stop and candidates.can_stop_early and not record.best_over
    with qualify_errors("hydra.sweeper", list(settings)):
        if settings.minutes is not None:
            positive("minutes", settings.minutes, example=10)
        race = Race(
            len(numbers),
            record.margin,
            record.confidence,
            record.max_runs,
            groups=[candidates.label(number, without=record.best_over) for number in numbers],
            stops_early=stops_early and not has_former_release(Path(sweep.config.hydra.sweep.dir)),
            kept=0 if candidates.rivals else None,
        )
    folder = sweep.open_folder()
    record = record.following(RaceRecord.read(folder))
    record.write(folder)
    _announce(candidates, record, folder)

    sweep.silence_jobs()
    with read_write(sweep.config):
        sweep.config.hydra.hydra_logging.loggers.hydra.level = "WARNING"  # The watcher prints a line for each job.
    sweep.watcher.keys, sweep.watcher.total = [*candidates.keys, "seed"], None
    sweep.watcher.unnamed = "auto" if candidates.rivals else ""
    _Driver(sweep, folder, candidates, race, record).run()


class _Driver:
    """The link between a race, which decides, and the sweep, which trains. It keeps race.json up to date."""

    def __init__(self, sweep: Sweep, folder: Path, candidates: Candidates, race: Race, record: RaceRecord) -> None:
        self._sweep, self._folder, self._candidates, self._race, self._record = sweep, folder, candidates, race, record
        self._time = Timekeeper(race, record.clock, record.final, sweep.watcher.started)
        self._sign = -1 if candidates.metric in LOWER_IS_BETTER else 1

    def run(self) -> None:
        race = self._race
        self._time_a_run()
        for number in count():
            known = set(race.halving.stopped)
            if (tasks := race.next_round()) and self._time.must_hurry(number, self._spans(tasks)):
                race.halving.hurry()
                tasks = race.next_round()
            if stopped := [each for each in race.halving.stopped if each not in known]:
                share = race.halving.stopped[stopped[0]].share
                _say(f"\nStopped after {share:.0%} of the steps: {self._name(stopped[::-1])}.")
            if not tasks or self._time.must_end(number, self._spans(tasks)):
                break
            self._save()
            if number:
                _say(f"\nStill in: {self._name(race.still_in())}.{self._time.describe_rest()}")
            self._run_round(tasks)
        self._save(has_ended=True)
        if not race.alive:
            raise UserError("Every candidate of the race failed. Each one's reason is above.")
        self._train_the_pick()

    def _time_a_run(self) -> None:
        """Take a few steps of the first run, to say how long the race will take, and to fit it to any limit."""
        self._take_planned_steps()
        steps = self._candidates.first.trainer.steps
        share = round(min(max(TIMED_STEPS / steps, 0.001), SIXTH / 2), 3) if isinstance(steps, int) and steps else 0.02
        for number in range(len(self._candidates.overrides)) if self._candidates.can_pause else ():
            spare = self._spare(task for task in self._race.next_round() if task.candidate != number)
            (run,) = self._sweep.run_jobs([self._job(Task(number, 0, share))], spare)
            if not run.metrics.failed_by_itself:
                self._start_clock(run, may_shorten=self._candidates.leaves_steps)
                return

    def _start_clock(self, run: RunRecord, may_shorten: bool) -> None:
        plan = self._time.start(run, self._sweep.slots, may_shorten)
        self._take_planned_steps()
        self._save()
        _say(f"\n{plan}\n")

    def _take_planned_steps(self) -> None:
        if (clock := self._time.clock) is not None and clock.steps is not None:
            self._candidates = self._candidates.with_steps(clock.steps)

    def _run_round(self, tasks: list[Task]) -> None:
        race, spans, start = self._race, self._spans(tasks), time.time()
        spare = self._spare(race.likely_after(tasks, self._sweep.slots))
        runs = self._sweep.run_jobs(list(map(self._job, tasks)), spare)
        self._time.correct(spans, time.time() - start)
        for task, run in zip(tasks, runs, strict=True):
            if run.metrics.failed_by_itself and task.candidate in race.alive:
                _say(f"Dropped {self._candidates.label(task.candidate)}: {run.metrics.error}")
                if run.folder.history.exists():
                    _say(f"To try it again, delete {run.path}")
            race.record(task, self._score(task, run))
            if task.replicate == 0 and (start_scores := run.metrics.initial_validation):
                race.halving.untrained = self._sign * start_scores[self._candidates.metric]
        if self._time.pace is None and (done := [run for run in runs if run.metrics.is_finished]):
            self._start_clock(done[0], may_shorten=False)

    def _score(self, task: Task, run: RunRecord) -> float | None:
        if run.metrics.failed_by_itself:
            return math.nan
        if task.share == 1:
            return self._sign * float(run.metrics.validation[self._candidates.metric])
        pause = run.metrics.pause_at(task.share)
        return None if pause is None or pause.score is None else self._sign * pause.score

    def _train_the_pick(self) -> None:
        """Train the verdict's pick, which among equals may be another than the race's leader."""
        picks = {self._sweep.folder_of(self._job(Task(each, 0))).resolve(): each for each in self._race.alive}
        comparisons = read_comparisons(self._sweep.runs, Options())[0]
        runs = [run for each in comparisons if each.decision for run in each.candidates[each.decision.pick].runs]
        pick = next((picks[run.path] for run in runs if run.path in picks), self._race.selection().pick)
        overrides = self._record.final_overrides(self._candidates.overrides[pick].values())
        if (moved := set_other_pick_aside(self._folder, overrides)) is not None:
            _say(f"\nThe model of the earlier pick is now in {moved}")
        if self._record.final:
            _say(f"\nTraining {self._candidates.label(pick)} once more, into {self._folder / BEST}")
            self._sweep.run_alone(overrides, BEST)

    def _job(self, task: Task) -> Job:
        return self._candidates.job(task.candidate, task.replicate, None if task.share == 1 else task.share)

    def _spare(self, tasks: Iterable[Task]) -> list[Job]:
        """Return jobs that stop short of the test. A finished run would count in a report, asked for or not."""
        return [self._candidates.job(*task) for task in tasks] if self._candidates.all_train else []

    def _spans(self, tasks: Sequence[Task]) -> list[tuple[float, float]]:
        """Return the shares of their steps between which these tasks have yet to train."""
        spans = []
        for task in tasks:
            run = RunRecord(self._sweep.folder_of(self._job(task)))
            if not run.folder.metrics_file.exists():
                spans.append((0.0, task.share))
            elif not (run.metrics.is_finished or (task.share < 1 and run.metrics.pause_at(task.share))):
                spans.append(
                    (min(task.share, max((pause.share for pause in run.metrics.pauses), default=0)), task.share)
                )
        return spans

    def _save(self, has_ended: bool = False) -> None:
        halving, candidates = self._race.halving, self._candidates
        self._record = replace(
            self._record,
            shared=list(candidates.shared.overrides),
            stopped=[
                Stopped(candidates.own_overrides(each), *stop) for each, stop in reversed(halving.stopped.items())
            ],
            noise=(halving.noise.variance, halving.noise.freedom),
            clock=self._time.read_clock(),
            has_ended=has_ended,
        )
        self._record.write(self._folder)

    def _name(self, numbers: Sequence[int]) -> str:
        return join_names(map(self._candidates.label, numbers))


def _describe(sweep: Sweep, candidates: Candidates) -> RaceRecord:
    """Return the race's settings, with their defaults filled in."""
    settings, metric = sweep.config.hydra.sweeper, candidates.metric
    return RaceRecord(
        overrides=[word for word in sweep_overrides(sweep.config) if word.partition("=")[0] in candidates.overrides[0]],
        metric=metric,
        margin=default_margin(metric, candidates.splits) if settings.margin is None else settings.margin,
        confidence=settings.confidence,
        max_runs=RUNS_PER_CANDIDATE * len(candidates.overrides) if settings.max_runs is None else settings.max_runs,
        best_over=settings.best_over,
        unsuitable=candidates.unsuitable,
        rows=list(settings.rows),
        shared=list(candidates.shared.overrides),
        minutes=candidates.shared.minutes,
        keys=candidates.keys,
        rivals=candidates.rivals,
        early_stop=settings.early_stop,
        final=settings.final,
        clock=None if settings.minutes is None else Clock(settings.minutes),
    )


def _announce(candidates: Candidates, record: RaceRecord, folder: Path) -> None:
    labels, keys = [candidates.label(number) for number in range(len(candidates.overrides))], candidates.keys
    which = join_names(labels, MOST_NAMED) if len(keys) == 1 or record.rows or record.rivals else " x ".join(keys)
    _say(f"Racing {len(labels)} candidates by validation {record.metric}: {which}.")
    for label, reason in candidates.unsuitable.items():
        _say(f"  Left out {label}: {reason}")
    if record.shared:
        _say(f"Resolved once for all: {' '.join(record.shared)}")
    limit = f"{record.max_runs} runs" + (f" or {format_duration(60 * record.clock.minutes)}" if record.clock else "")
    _say(
        f"It stops when, at {100 * record.confidence:g}% confidence, no candidate that is still in can beat the pick "
        f"by more than the margin of {record.margin:g}, or after {limit}."
    )
    split = " and a new validation split" if candidates.draws_validation else ", as validation is fixed"
    _say(f"A replicate is a new seed{split}. The runs are in {folder}\n")


def _say(text: str) -> None:
    print(printable(text), flush=True)
