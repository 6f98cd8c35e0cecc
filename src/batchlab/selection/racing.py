"""A race, which adds replicates to the candidates that could still beat the leader by more than the margin."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

import numpy as np

from batchlab.errors import UserError, whole_number
from batchlab.selection.best import Bounds, Selection, check_goal
from batchlab.selection.halving import FINALISTS, Halving, Task, plan_rungs

FIRST_REPLICATES, MOST_ESTIMATED = 2, 1000
USUAL_QUANTILE = 3
"""The typical width of a bound at the end of a long race, in standard errors."""


def race(
    score: Callable[[int, int], float],
    rows: int,
    margin: float = 0.01,
    confidence: float = 0.95,
    max_runs: int | None = None,
) -> Selection:
    """Score candidates until none can beat the pick by more than `margin`, or `max_runs` are spent.

    Args:
        score: A function of (candidate, replicate), called at most once for each, with a candidate's replicates in
            order from 0. Higher is better. NaN drops the candidate.
        rows: The number of candidates.
    """
    state = Race(rows, margin, confidence, max_runs)
    while wanted := state.next_round():
        for task in wanted:
            state.record(task, float(score(task.candidate, task.replicate)))
    return state.selection()


class Race:
    """The state of a race. The next round depends only on the scores, so recording them again resumes the race.

    Args:
        max_runs: The limit on `spent`.
        groups: The method of each candidate.
        stops_early: Narrow the candidates down on partial runs first, where `kept` is never stopped.

    Attributes:
        scores: The scores of each candidate's whole runs.
    """

    def __init__(
        self,
        rows: int,
        margin: float,
        confidence: float,
        max_runs: int | None,
        groups: Sequence[Hashable] | None = None,
        stops_early: bool = False,
        kept: int | None = None,
    ) -> None:
        whole_number("rows", rows)
        check_goal(margin, confidence)
        if max_runs is not None:
            whole_number("max_runs", max_runs, minimum=rows)
        elif margin == 0:
            raise UserError(
                "With margin=0, equal candidates would race for ever. Use margin=0.01, or set max_runs=100."
            )
        self.margin, self.confidence, self.max_runs = margin, confidence, max_runs
        self.halving = Halving(rows, margin, plan_rungs(rows) if stops_early else [], kept)
        self.scores: list[list[float]] = [[] for _ in range(rows)]
        self._groups = range(rows) if groups is None else groups
        self._reached: dict[tuple[int, int], float] = {}

    @property
    def alive(self) -> list[int]:
        """The candidates that have neither failed nor been stopped."""
        return sorted(self.halving.left)

    @property
    def spent(self) -> float:
        """The runs so far. A partial one counts by its share."""
        return sum(self._reached.values())

    def reached(self, task: Task) -> float:
        """Return the share of its steps that a task's run has taken."""
        return self._reached.get(task[:2], 0)

    def record(self, task: Task, score: float | None) -> None:
        """Record a task's score. One that is not finite drops the candidate, and only a partial run's may be None."""
        self._reached[task[:2]] = task.share
        if score is not None and not math.isfinite(score):
            self.halving.drop(task.candidate)
        elif task.share < 1 or score is None:
            self.halving.record(task, score)
        else:
            self.scores[task.candidate].append(float(score))

    def next_round(self) -> list[Task]:
        """Return the tasks to do next, in any order. The list is empty when the race ends."""
        room = math.inf if self.max_runs is None else self.max_runs - self.spent
        self.halving.advance()
        if self.halving.rungs:
            if self._cost(tasks := self.halving.tasks(self.halving.rungs[0])) + FINALISTS <= room:
                return tasks
            self.halving.hurry()
        counts = {each: len(self.scores[each]) for each in self.alive}
        if not all(counts.values()):  # One replicate first, so that a candidate that fails costs only one run.
            return [Task(each, 0) for each in self.alive if not counts[each]]
        if len(counts) < 2:
            return []
        tasks = [Task(each, count) for each, count in counts.items() if count < FIRST_REPLICATES]
        if not tasks:
            leader, *rivals = self.still_in()
            tasks = [Task(each, counts[each]) for each in rivals if counts[each] <= counts[leader]]
            if any(counts[each] >= counts[leader] for each in rivals):
                tasks.insert(0, Task(leader, counts[leader]))
        return [task for number, task in enumerate(tasks, 1) if self._cost(tasks[:number]) <= room + 1e-6]

    def likely_after(self, tasks: Sequence[Task], count: int) -> list[Task]:
        """Return tasks that may follow this round's, likeliest first, and at least `count` if the race goes on.

        None takes a run past a point at which the race could still ask for its score.
        """
        rungs = self.halving.rungs
        if len(rungs) > 1:
            return [task for task in self.halving.tasks(rungs[1]) if task not in tasks]
        contenders = self.halving.left[:FINALISTS] if rungs else list(dict.fromkeys(task[0] for task in tasks))
        ahead = range(count // len(contenders) + 2)
        later = (Task(each, len(self.scores[each]) + more) for more in ahead for each in contenders)
        room = None if self.max_runs is None else max(int(self.max_runs - self.spent - self._cost(tasks)), 0)
        return [task for task in later if task not in tasks][:room]

    def runs_to_come(self) -> float:
        """Estimate the number of runs still needed, assuming that every mean and variance stays as it is."""
        rungs, left, reached = self.halving.rungs, self.halving.left, dict(self._reached)
        for rung in rungs:
            reached |= {(each, replicate): rung.share for each in left for replicate in range(rung.replicates)}
            left = left[: rung.keeps]
        needed = {each: max(len(self.scores[each]), FIRST_REPLICATES) for each in left}
        if not rungs and len(left) > 1 and min(len(self.scores[each]) for each in left) >= FIRST_REPLICATES:
            bounds, (leader, *rivals) = self._bounds(), self.still_in()
            for rival in rivals:
                pair = self.alive.index(leader), self.alive.index(rival)
                room = max(self.margin + bounds.means[pair[0]] - bounds.means[pair[1]], 1e-6)
                enough = math.ceil(bounds.variances[pair] * (USUAL_QUANTILE / room) ** 2)
                needed[rival] = max(min(enough, MOST_ESTIMATED), needed[rival] + 1)
                needed[leader] = max(needed[leader], needed[rival])
        reached |= {(each, replicate): 1 for each, count in needed.items() for replicate in range(count)}
        runs = sum(reached.values())
        return min(runs, self.max_runs or runs) - self.spent

    def still_in(self) -> list[int]:
        """Return the leader, and then the candidates that could beat it by more than the margin, best first."""
        if self.halving.rungs or not all(self.scores[each] for each in self.alive):
            return list(self.halving.left)
        bounds = self._bounds()
        leader = bounds.contenders[0]
        rivals = [index for index in bounds.contenders if bounds.lead[index, leader] > self.margin]
        return [self.alive[index] for index in (leader, *rivals)]

    def selection(self) -> Selection:
        found = self._bounds().selection(self.margin)
        candidates = [self.alive[index] for index in found.candidates]
        return replace(found, pick=candidates[0], candidates=candidates, runs=len(self._reached))

    def _cost(self, tasks: Sequence[Task]) -> float:
        return sum(task.share - self.reached(task) for task in tasks)

    def _bounds(self) -> Bounds:
        if not (alive := self.alive):
            raise UserError("Every candidate of the race gave NaN, so there is none to pick.")
        table = np.full((len(alive), max(len(self.scores[each]) for each in alive)), np.nan)
        for row, each in zip(table, alive, strict=True):
            row[: len(self.scores[each])] = self.scores[each]
        return Bounds(table, self.confidence, True, [self._groups[each] for each in alive], self.halving.noise)
