"""A race, which adds replicates to the candidates that could still beat the leader by more than the margin."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

import numpy as np

from batchlab.errors import UserError, whole_number
from batchlab.selection.best import FIRST_REPLICATES, Bounds, Selection, check_goal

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
        for candidate, replicate in wanted:
            if candidate in state.alive:
                state.record(candidate, score(candidate, replicate))
    return state.selection()


class Race:
    """The state of a race. The next round depends only on the scores, so recording them again resumes the race.

    Attributes:
        alive: The candidates that have not failed.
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
            raise UserError(
                "With margin=0, equal candidates would race for ever. Use margin=0.01, or set max_runs=100."
            )
        self.margin, self.confidence, self.max_runs = margin, confidence, max_runs
        self.scores: list[list[float]] = [[] for _ in range(rows)]
        self.alive, self.runs = list(range(rows)), 0
        self._groups = range(rows) if groups is None else groups

    def record(self, candidate: int, score: float) -> None:
        """Record the candidate's score on its next replicate. A score that is not finite drops the candidate."""
        self.runs += 1
        if math.isfinite(score):
            self.scores[candidate].append(float(score))
        elif candidate in self.alive:
            self.alive.remove(candidate)

    def next_round(self) -> list[tuple[int, int]]:
        """Return the (candidate, replicate) pairs to score next, in any order. The list is empty when the race ends."""
        counts = {each: len(self.scores[each]) for each in self.alive}
        room = None if self.max_runs is None else self.max_runs - self.runs
        if not all(counts.values()):  # One replicate first, so that a candidate that fails costs only one run.
            return [(each, 0) for each in self.alive if not counts[each]]
        if len(self.alive) < 2:
            return []
        first = [(each, count) for count in range(FIRST_REPLICATES) for each in self.alive if count >= counts[each]]
        if first:
            return first[:room]
        leader, *rivals = self.still_in()
        wanted = [(each, counts[each]) for each in rivals if counts[each] <= counts[leader]]
        if any(counts[each] >= counts[leader] for each in rivals):
            wanted.insert(0, (leader, counts[leader]))
        return wanted[:room]

    def runs_to_come(self) -> int:
        """Estimate the number of runs still needed, assuming that every mean and variance stays as it is."""
        counts = np.array([len(self.scores[each]) for each in self.alive])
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
        """Return the leader, and then the candidates that could beat it by more than the margin, best first."""
        bounds = self._bounds()
        leader = bounds.contenders[0]
        rivals = [index for index in bounds.contenders if bounds.lead[index, leader] > self.margin]
        return [self.alive[index] for index in (leader, *rivals)]

    def selection(self) -> Selection:
        found = self._bounds().selection(self.margin)
        candidates = [self.alive[index] for index in found.candidates]
        return replace(found, pick=candidates[0], candidates=candidates, runs=self.runs)

    def _bounds(self) -> Bounds:
        if not self.alive:
            raise UserError("Every candidate of the race gave NaN, so there is none to pick.")
        table = np.full((len(self.alive), max(len(self.scores[each]) for each in self.alive)), np.nan)
        for row, each in zip(table, self.alive, strict=True):
            row[: len(self.scores[each])] = self.scores[each]
        return Bounds(table, self.confidence, sequential=True, groups=[self._groups[each] for each in self.alive])
