"""Successive halving, which narrows a race's candidates down to two finalists on partial runs."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from batchlab.selection.best import adjusted_means, replicate_effects
from batchlab.selection.variances import ROUNDING, Noise

FINALISTS = 2
SIXTH, THIRD, FIVE_SIXTHS = 0.1667, 0.3333, 0.8333
FAR_BEHIND = 0.25
"""The share of the leader's gain over the untrained model by which a candidate is too far behind to catch up."""
MOST_FREEDOM = 2
"""The weight of the noise of partial runs in the finalists' bounds. It only resembles that of whole runs."""


class Task(NamedTuple):
    """The training of a candidate's replicate, up to a `share` of its steps."""

    candidate: int
    replicate: int
    share: float = 1


class Rung(NamedTuple):
    """A point at which the best `keeps` go on, by their mean on so many `replicates` at a `share` of the steps."""

    share: float
    replicates: int
    keeps: int


class Stop(NamedTuple):
    """The rung at which a candidate was stopped, and its mean distance from the leader there."""

    share: float
    replicates: int
    behind: float


def plan_rungs(candidates: int) -> list[Rung]:
    """Return the rungs for so many candidates. The first can only find that all are alike.

    Samplers and losses that start slowly are far behind at a sixth of a run, and the order still changes late.
    """
    if candidates <= FINALISTS:
        return []
    rungs = [Rung(SIXTH, 1, candidates)]
    for share, fewest in ((THIRD, FINALISTS + 2), (FIVE_SIXTHS, FINALISTS + 1)):
        rungs.append(Rung(share, 1, max(math.ceil(rungs[-1].keeps / 2), fewest)))
    while rungs[-1].keeps > FINALISTS:
        rungs.append(Rung(FIVE_SIXTHS, rungs[-1].replicates + 1, math.ceil(rungs[-1].keeps / 2)))
    return rungs


class Halving:
    """The state of the halving. It depends only on the scores, where higher is better.

    Args:
        kept: A candidate that is never stopped. It takes no better one's place, unless all are alike or time is short.

    Attributes:
        rungs: The rungs that are still to come.
        left: The candidates that have neither stopped nor failed, best first.
        stopped: The others that have not failed, worst first.
        noise: The noise at the latest rung.
        untrained: The first replicate's score before its first step, or NaN if it is not known.
    """

    def __init__(self, candidates: int, margin: float, rungs: Sequence[Rung], kept: int | None = None) -> None:
        self.rungs, self.left = list(rungs), list(range(candidates))
        self.stopped: dict[int, Stop] = {}
        self.noise = Noise()
        self.untrained = math.nan
        self._margin, self._kept = margin, kept
        self._scores: dict[Task, float] = {}
        self._standings: dict[int, Stop] = {}

    def record(self, task: Task, score: float | None) -> None:
        """Record a partial run's score. None stands for a run that had passed that point without one."""
        self._scores[task] = math.nan if score is None else score

    def tasks(self, rung: Rung) -> list[Task]:
        """Return the tasks that a rung lacks, for the candidates that are left."""
        tasks = (Task(each, replicate, rung.share) for replicate in range(rung.replicates) for each in self.left)
        return [task for task in tasks if task not in self._scores]

    def advance(self) -> None:
        """Judge each rung that has all its scores."""
        while self.rungs and not self.tasks(self.rungs[0]):
            self._judge(self.rungs.pop(0))
        if len(self.left) <= FINALISTS:
            self.rungs = []

    def hurry(self) -> None:
        """Skip the rungs that are left, and go by the latest one."""
        self.rungs = []
        self._keep(FINALISTS)

    def drop(self, candidate: int) -> None:
        """Remove a candidate that failed. If too few are left then, the best of the stopped ones goes on."""
        if candidate in self.left:
            self.left.remove(candidate)
            if len(self.left) < FINALISTS and self.stopped:
                self.left.append(self.stopped.popitem()[0])

    def _judge(self, rung: Rung) -> None:
        rows = {each: [self._scores[Task(each, n, rung.share)] for n in range(rung.replicates)] for each in self.left}
        scored = [each for each, row in rows.items() if np.isfinite(row).any()]
        if len(scored) < 2:
            return
        table = np.array([rows[each] for each in scored])
        means = adjusted_means(table).round(12)
        self._standings = {
            each: Stop(rung.share, rung.replicates, float(means.max() - mean))
            for each, mean in zip(scored, means, strict=True)
        }
        self.left.sort(key=lambda each: self._standings[each].behind if each in scored else -1)
        self.noise = _measure_noise(table, means)
        behind, progress = means.max() - means, np.fmax.reduce(table[:, 0]) - self.untrained
        # Candidates that have learnt nothing yet are alike too, and may part later.
        if behind.max() <= self._margin and (rung.share > SIXTH or progress > self._margin):
            self._keep(FINALISTS)
        elif rung.share > SIXTH:
            far = int(((behind > self._margin) & (behind > FAR_BEHIND * progress)).sum())
            count = max(min(rung.keeps, len(self.left) - far), FINALISTS)
            self._keep(count + (self._kept in self.left[count:]))

    def _keep(self, count: int) -> None:
        for candidate in self.left[::-1]:
            if len(self.left) > count and candidate != self._kept and candidate in self._standings:
                self.left.remove(candidate)
                self.stopped[candidate] = self._standings[candidate]


def _measure_noise(table: np.ndarray, means: np.ndarray) -> Noise:
    """Return the residual noise or, from one replicate, the candidates' whole spread, which is at least as large."""
    present = np.isfinite(table)
    freedom = int(present.sum() - len(table) - present.any(axis=0).sum() + 1)
    if freedom > 0:
        variance = np.nansum((table - replicate_effects(table) - means[:, None]) ** 2) / freedom
    else:
        variance, freedom = means.var(ddof=1), len(means) - 1
    return Noise(2 * float(variance), min(freedom, MOST_FREEDOM)) if variance > ROUNDING else Noise()
