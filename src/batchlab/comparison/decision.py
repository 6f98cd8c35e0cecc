"""The pick of a comparison, and the standing of every other candidate."""

import math
from collections.abc import Hashable, Sequence

from batchlab.selection.best import Bounds


class Decision:
    """The outcome of `bounds` at a margin. Candidates are given by their index.

    Args:
        methods: The method that each candidate is a setting of. A method is represented by its best candidate.

    Attributes:
        open: The contenders that could be better than the pick by more than the margin.
        as_good: The contenders whose shortfall is within the margin.
        ruled_out: The best candidate of each method that has no contender.
    """

    def __init__(self, bounds: Bounds, margin: float, methods: Sequence[Hashable]) -> None:
        self.bounds = bounds
        self.selection = found = bounds.selection(margin)
        self.pick = found.pick
        unsettled = {methods[index] for index in bounds.contenders if bounds.lead[index, found.pick] > margin}
        self.open = [index for index in found.candidates if methods[index] in unsettled]
        self.as_good = [index for index in found.candidates if bounds.shortfalls[index] <= margin]
        left = {methods[index] for index in found.candidates}
        self.ruled_out = [methods.index(method) for method in dict.fromkeys(methods) if method not in left]

    def standing(self, index: int) -> str:
        return "pick" if index == self.pick else "candidate" if index in self.bounds.contenders else "ruled out"


def format_bound(bound: float) -> str:
    """Format an upper bound to four decimals, rounding up so that it stays a bound."""
    return f"{math.ceil(bound * 1e4 - 1e-9) / 1e4:.4f}"
