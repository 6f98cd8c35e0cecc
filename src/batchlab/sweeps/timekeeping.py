"""Saying how long a race will take, and keeping it within `--minutes`."""

import time
from collections.abc import Sequence
from dataclasses import replace

from batchlab.errors import UserError
from batchlab.runs.race import Clock
from batchlab.runs.record import RunRecord
from batchlab.selection.halving import FINALISTS, SIXTH
from batchlab.selection.racing import Race
from batchlab.sweeps.pace import Pace
from batchlab.sweeps.watcher import format_duration

Spans = Sequence[tuple[float, float]]
"""The shares of a run's steps between which each job of a round trains."""
REPORT_SECONDS = 5
NOISY = 3
"""The factor by which a race on noisy data takes more than its fewest runs."""
TRUSTED_SECONDS = 5
"""The weight of the first estimate against the time that the rounds then take."""
OVERRUN_SECONDS = 60


class Timekeeper:
    """A race's time. Its `clock` records each decision that the time makes, so that a resumed race makes it again.

    Args:
        final: A last run follows the race.
        started: The time at which this command began.
    """

    def __init__(self, race: Race, clock: Clock | None, final: bool, started: float) -> None:
        self.clock, self._race, self._final = clock, race, final
        self._started = started - (clock.seconds if clock else 0)
        self.pace: Pace | None = None
        self._expected = self._taken = float(TRUSTED_SECONDS)

    def read_clock(self) -> Clock | None:
        return self.clock and replace(self.clock, seconds=round(time.time() - self._started, 1))

    def start(self, run: RunRecord, slots: int, may_shorten: bool) -> str:
        """Take the pace of a run, fit the steps to any limit, and return a sentence on the time.

        Raises:
            UserError: Even the least that gives a pick is far beyond the limit.
        """
        self.pace = pace = Pace.of(run, slots)
        if self.clock is not None and not self.clock.is_planned:
            self.clock = self._plan(self.clock, pace, may_shorten)
        if self.clock is not None and self.clock.steps is not None:
            self.pace = pace.with_steps(self.clock.steps)
        fewest, ending = self._race.runs_to_come(), self._ending()
        most = min(NOISY * fewest, self._race.max_runs or NOISY * fewest)
        low, high = (self._within_limit(self.pace.of_runs(runs) + ending) for runs in (fewest, most))
        span = " to ".join(dict.fromkeys(map(format_duration, (low, high))))
        plan = f"A run takes about {format_duration(self.pace.a_run)}. The race is likely to take {span}."
        if self.clock is None:
            return f"{plan} --minutes N sets a limit."
        if self.clock.steps is None:
            return plan
        last = f", and the last run takes {self.clock.final_steps:,}" * self._final
        return f"To fit the time, the candidates take {self.clock.steps:,} steps{last}. {plan}"

    def correct(self, spans: Spans, seconds: float) -> None:
        """Learn from the time that a round took."""
        if self.pace is not None and spans:
            self._expected, self._taken = self._expected + self.pace.of_jobs(spans), self._taken + seconds

    def must_hurry(self, number: int, spans: Spans) -> bool:
        """Return True if this round of partial runs would leave too little time for a whole run of each finalist."""
        if self.clock is None or not self._race.halving.rungs:
            return False
        if number and self.clock.hurried_at is None and self._is_too_long(spans, [(0, 1)] * FINALISTS):
            self.clock = replace(self.clock, hurried_at=number)
        return self.clock.hurried_at == number

    def must_end(self, number: int, spans: Spans) -> bool:
        """Return True if this round would pass the limit, and every candidate that is still in has a whole run."""
        if self.clock is None or not all(self._race.scores[each] for each in self._race.alive):
            return False
        if self.clock.ended_at is None and self._is_too_long(spans):
            self.clock = replace(self.clock, ended_at=number)
        return self.clock.ended_at == number

    def describe_rest(self) -> str:
        if self.pace is None:
            return ""
        seconds = self.pace.of_runs(self._race.runs_to_come()) * self._correction + self._ending()
        return f" About {format_duration(self._within_limit(seconds))} left."

    @property
    def _correction(self) -> float:
        return self._taken / self._expected

    def _plan(self, clock: Clock, pace: Pace, may_shorten: bool) -> Clock:
        """Give the last run up to half of the time, as its steps matter more than the pick, and the race the rest."""
        left, racing, last = self._within_limit(float("inf")) - REPORT_SECONDS, pace, pace
        if may_shorten:
            last = pace.with_steps(pace.steps_within(left / 2, None))
            for_racing = left - last.a_run_alone * self._final
            racing = pace.with_steps(min(pace.steps_within(for_racing, self._race.runs_to_come()), last.steps))
        alive = len(self._race.alive)
        rounds: list[Spans] = (
            [[(0, SIXTH)] * alive, [(SIXTH, 1)] * FINALISTS] if self._race.halving.rungs else [[(0, 1)] * alive]
        )
        if (least := sum(map(racing.of_jobs, rounds)) + last.a_run_alone * self._final) > left + OVERRUN_SECONDS:
            raise UserError(
                f"A run takes about {format_duration(racing.a_run)}, so the shortest race takes "
                f"{format_duration(least)}. Use --minutes {least / 60 + 1:.0f} or more, or fewer trainer.steps."
            )
        shortened = {"steps": racing.steps, "final_steps": last.steps} if racing.steps < pace.steps else {}
        return replace(clock, is_planned=True, steps=shortened.get("steps"), final_steps=shortened.get("final_steps"))

    def _ending(self) -> float:
        """Return the seconds of the last run and the report."""
        if self.pace is None or not self._final:
            return REPORT_SECONDS
        last = self.pace.with_steps(self.clock.final_steps) if self.clock and self.clock.final_steps else self.pace
        return last.a_run_alone * self._correction + REPORT_SECONDS

    def _is_too_long(self, spans: Spans, then: Spans = ()) -> bool:
        if self.pace is None or not spans:
            return False
        seconds = (self.pace.of_jobs(spans) + self.pace.of_jobs(then)) * self._correction + self._ending()
        return self._within_limit(seconds) < seconds

    def _within_limit(self, seconds: float) -> float:
        return seconds if self.clock is None else min(seconds, self._started + 60 * self.clock.minutes - time.time())
