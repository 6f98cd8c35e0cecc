"""Cutting a batch of texts into parts of similar length."""

from typing import NamedTuple

import numpy as np
import torch


class Costs(NamedTuple):
    """The tokens that cost as much as one more pass, or one more part within a pass, and the most in a bounded pass."""

    a_pass: int
    a_part: int
    most: int


CPU, ACCELERATOR = Costs(96, 32, 2048), Costs(8192, 2048, 65536)
"""The costs on an accelerator are estimates."""
Part = tuple[torch.Tensor, int]
"""Rows of a batch, and the length of the longest."""


def sub_batches(lengths: torch.Tensor, cost: int) -> list[Part]:
    """Return the parts with the least sum of their padded tokens and of a `cost` for each."""
    ordered, order = lengths.sort(stable=True)
    sizes, counts = np.unique(ordered.cpu().numpy(), return_counts=True)
    edges = np.r_[0, counts.cumsum()]
    # costs[n] is the least cost of the texts of the n shortest lengths, whose last part starts at starts[n].
    costs, starts = np.zeros(len(edges)), np.zeros(len(edges), int)
    for end, size in enumerate(sizes, 1):
        options = costs[:end] + (edges[end] - edges[:end]) * size + cost
        costs[end], starts[end] = options.min(), options.argmin()
    parts, end = [], len(sizes)
    while end:
        parts.append((order[edges[starts[end]] : edges[end]], int(sizes[end - 1])))
        end = starts[end]
    return parts


def plan_passes(lengths: torch.Tensor, packs: bool, bounded: bool) -> list[list[Part]]:
    """Return the parts of each pass of the model.

    Args:
        packs: The model can take several parts in a pass.
        bounded: Keep each pass small, which saves memory where no gradient is kept.
    """
    costs = CPU if lengths.is_cpu else ACCELERATOR
    most, passes, room = costs.most if bounded else 2**62, list[list[Part]](), 0
    for rows, length in sub_batches(lengths, costs.a_part if packs else costs.a_pass):
        while len(rows):
            if room < length or not packs:
                passes.append([])
                room = max(most, length)
            taken, rows = rows[: room // length], rows[room // length :]
            passes[-1].append((taken, length))
            room -= len(taken) * length
    return passes
