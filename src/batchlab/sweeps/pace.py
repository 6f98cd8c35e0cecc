"""The time that a race's jobs take, and the steps that fit a limit."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from batchlab.runs.record import RunRecord

SETTING_UP, SAVING = 0.3, 0.5
"""The seconds that any job takes before its first step, and a whole run after its test."""
FEWEST_STEPS = 20
MOST_SPEED_UP = 3


@dataclass(frozen=True)
class Pace:
    """The seconds of a step, a validation and a test, in a run of `steps` that is one of `slots` at a time."""

    steps: int
    a_step: float
    a_validation: float
    validations: int
    a_test: float
    slots: int

    @classmethod
    def of(cls, run: RunRecord, slots: int) -> "Pace":
        """Return the pace of a run that has paused or finished. Its first steps are slow, and are left out."""
        metrics, seconds = run.metrics, run.history.get("seconds", np.zeros(0))
        steps = metrics.pauses[0].steps if metrics.pauses else metrics.steps
        later = np.diff(seconds, prepend=0)[len(seconds) // 2 :]
        a_validation = metrics.pauses[0].validation_seconds if metrics.pauses else 0
        every, sizes = run.config["trainer"]["eval_every"], metrics.data.sizes
        validations = math.ceil(steps / every) if isinstance(every, int) else 1
        a_test = a_validation * (1 + sizes["test"].items / sizes["validation"].items) + SAVING
        return cls(steps, float(later.mean()) if len(later) else 0, a_validation, validations, a_test, slots)

    @property
    def a_run(self) -> float:
        return self.of_jobs([(0, 1)])

    @property
    def a_run_alone(self) -> float:
        """The seconds of a run that has all cores, which gain less than their number."""
        return self.a_run / min(math.sqrt(self.slots), MOST_SPEED_UP)

    def of_jobs(self, spans: Sequence[tuple[float, float]]) -> float:
        """Return the seconds of jobs side by side. Each trains from one share of a run's steps to another."""
        training = self.steps * self.a_step + self.validations * self.a_validation
        seconds = [
            SETTING_UP + (end - start) * training + self.a_validation * (start == 0) + self._ending(end)
            for start, end in spans
        ]
        return max([sum(seconds) / self.slots, *seconds])

    def of_runs(self, runs: float) -> float:
        return self.a_run * max(runs / self.slots, min(runs, 1))

    def with_steps(self, steps: int) -> "Pace":
        return replace(self, steps=steps, validations=math.ceil(self.validations * steps / self.steps))

    def steps_within(self, seconds: float, runs: float | None) -> int:
        """Return the most steps, up to its own, at which so many runs fit the time. None stands for one run alone."""

        def needed(steps: int) -> float:
            pace = self.with_steps(steps)
            return pace.a_run_alone if runs is None else pace.of_runs(runs)

        if needed(self.steps) <= seconds or self.steps <= FEWEST_STEPS:
            return self.steps
        choices = range(FEWEST_STEPS, self.steps, 10)
        return choices[max(bisect_right(choices, seconds, key=needed) - 1, 0)]

    def _ending(self, share: float) -> float:
        return self.a_test if share == 1 else self.a_validation
