"""Adding replicates to the rows that could still be better than the leader by more than the margin."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

import numpy as np

from batchlab.errors import UserError, whole_number
from batchlab.selection.best import FIRST_REPLICATES, Bounds, Selection, check_goal

USUAL_QUANTILE = 3
"""About where the bounds of a long race end up, in standard errors."""


def race(
    score: Callable[[int, int], float],
    rows: int,
    margin: float = 0.01,
    confidence: float = 0.95,
    max_runs: int | None = None,
) -> Selection:
    """Score rows until no other can be better than the pick by more than `margin`, or `max_runs` are spent.

    Args:
        score: Called once at most for each (row, replicate), with a row's replicates in order from 0. Higher is
            better. NaN drops the row.
    """
    state = Race(rows, margin, confidence, max_runs)
    while wanted := state.next_round():
        for row, replicate in wanted:
            if row in state.alive:
                state.record(row, score(row, replicate))
    return state.selection()


class Race:
    """What is run next follows from the scores alone, so a race is resumed by giving it the same scores again.

    Attributes:
        alive: The rows that have not failed.
    """

    def __init__(
        self,
        rows: int,
        margin: float,
        confidence: float,
        max_runs: int | None,
        groups: Sequence[Hashable] | None = None,
    ) -> None:
        whole_number("rows", rows)
        check_goal(margin, confidence)
        if max_runs is not None:
            whole_number("max_runs", max_runs, minimum=rows)
        elif margin == 0:
            raise UserError("With margin=0, equal rows would race for ever. Use margin=0.01, or set max_runs=100.")
        self.margin, self.confidence, self.max_runs = margin, confidence, max_runs
        self.scores: list[list[float]] = [[] for _ in range(rows)]
        self.alive, self.runs = list(range(rows)), 0
        self._groups = range(rows) if groups is None else groups

    def record(self, row: int, score: float) -> None:
        """The row's next replicate."""
        self.runs += 1
        if math.isfinite(score):
            self.scores[row].append(float(score))
        elif row in self.alive:
            self.alive.remove(row)

    def next_round(self) -> list[tuple[int, int]]:
        """Each (row, replicate) to score now. They can run side by side. None is left when the race is over."""
        counts = {row: len(self.scores[row]) for row in self.alive}
        room = None if self.max_runs is None else self.max_runs - self.runs
        if not all(counts.values()):  # Alone, so that a row that fails costs one run.
            return [(row, 0) for row in self.alive if not counts[row]]
        if len(self.alive) < 2:
            return []
        first = [(row, count) for count in range(FIRST_REPLICATES) for row in self.alive if count >= counts[row]]
        if first:
            return first[:room]
        leader, *rivals = self.still_in()
        wanted = [(row, counts[row]) for row in rivals if counts[row] <= counts[leader]]
        if any(counts[row] >= counts[leader] for row in rivals):
            wanted.insert(0, (leader, counts[leader]))
        return wanted[:room]

    def runs_to_come(self) -> int:
        """A guess: what it would take if every mean and variance stayed as it is."""
        counts = np.array([len(self.scores[row]) for row in self.alive])
        needed = np.maximum(counts, FIRST_REPLICATES)
        if counts.min() >= FIRST_REPLICATES:
            bounds = self._bounds()
            leader, *rivals = map(self.alive.index, self.still_in())
            for rival in rivals:
                room = max(self.margin + bounds.means[leader] - bounds.means[rival], 1e-6)
                needed[rival] = math.ceil(bounds.variances[rival, leader] * (USUAL_QUANTILE / room) ** 2)
            needed[leader] = needed[[leader, *rivals]].max()
        runs = max(int(np.maximum(needed - counts, 0).sum()), len(self.next_round()))
        return runs if self.max_runs is None else min(runs, self.max_runs - self.runs)

    def still_in(self) -> list[int]:
        """The leader, and then whoever could be better by more than the margin, the likeliest first."""
        bounds = self._bounds()
        leader = bounds.candidates[0]
        places = [leader, *(place for place in bounds.candidates if bounds.lead[place, leader] > self.margin)]
        return [self.alive[place] for place in places]

    def selection(self) -> Selection:
        found = self._bounds().selection(self.margin)
        candidates = [self.alive[place] for place in found.candidates]
        return replace(found, pick=candidates[0], candidates=candidates, runs=self.runs)

    def _bounds(self) -> Bounds:
        if not self.alive:
            raise UserError("Every row of the race gave NaN, so there is none to pick.")
        table = np.full((len(self.alive), max(len(self.scores[row]) for row in self.alive)), np.nan)
        for line, row in zip(table, self.alive, strict=True):
            line[: len(self.scores[row])] = self.scores[row]
        return Bounds(table, self.confidence, sequential=True, groups=[self._groups[row] for row in self.alive])
