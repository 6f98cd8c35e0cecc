"""Which row to use, and where each of the others stands."""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from batchlab.selection.best import Bounds


class Goal(NamedTuple):
    """`sequential` is for runs that a race added until it could decide."""

    margin: float
    confidence: float
    sequential: bool


class Decision:
    """Rows are given by their place in `scores`, in which higher is better.

    Args:
        methods: What each row is a setting of. The verdict is between these, and names each by its best row.

    Attributes:
        open: The candidates that could be better than the pick by more than the margin.
        as_good: The candidates that lose no more than the margin, the pick among them.
        ruled_out: The best row of each method that has no candidate.
    """

    def __init__(self, scores: np.ndarray, goal: Goal, methods: Sequence[Hashable]) -> None:
        self.goal = goal
        self.bounds = bounds = Bounds(scores, goal.confidence, goal.sequential, methods)
        self.selection = found = bounds.selection(goal.margin)
        self.pick = found.pick
        unsettled = {methods[row] for row in bounds.candidates if bounds.lead[row, found.pick] > goal.margin}
        self.open = [row for row in found.candidates if methods[row] in unsettled]
        self.as_good = [row for row in found.candidates if bounds.shortfalls[row] <= goal.margin]
        left = {methods[row] for row in found.candidates}
        self.ruled_out = [row for row, name in enumerate(methods) if name not in left and methods.index(name) == row]

    def standing(self, row: int) -> str:
        return "pick" if row == self.pick else "candidate" if row in self.bounds.candidates else "ruled out"


def rounded_up(bound: float) -> str:
    """Rounding must not tighten a bound."""
    return f"{math.ceil(bound * 1e4 - 1e-9) / 1e4:.4f}"
