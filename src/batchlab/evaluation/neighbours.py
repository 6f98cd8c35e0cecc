"""Each query's similarities to its own class and to its nearest impostors: exact, and in bounded memory.

Items are in order of class, so that a class is a range of rows.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch

from batchlab.samplers.arrays import starts_of

TILE_SCORES = 1 << 23
"""Similarities held at a time, which bounds the memory."""
BAND = 2048
SHORT_LIST = 64
RUN = 32


class Neighbours(NamedTuple):
    """Similarities are best first, and padded with minus infinity."""

    queries: torch.Tensor
    matches: torch.Tensor
    impostors: torch.Tensor


def neighbours(unit: torch.Tensor, sizes: np.ndarray, deepest: int) -> Iterator[Neighbours]:
    """For every item that has a match: all its matches, and as many impostors, or `deepest` if that is more."""
    depth = max(int(sizes.max()) - 1, deepest)
    return _by_symmetry(unit, sizes, depth) if depth <= SHORT_LIST else _by_rows(unit, sizes, deepest)


def _by_symmetry(unit: torch.Tensor, sizes: np.ndarray, depth: int) -> Iterator[Neighbours]:
    """Every item's list is short enough to keep, so a tile can serve its columns as well as its rows."""
    starts = starts_of(sizes)
    start, size = _ranges(sizes)
    edges = np.unique(np.r_[starts[starts.searchsorted(np.arange(0, len(unit), BAND), side="right") - 1], len(unit)])
    bands = [slice(*ends) for ends in pairwise(edges.tolist())]  # No class is cut.
    nearest = torch.full((len(unit), depth), -torch.inf)
    # One buffer serves all tiles. Its sides are whole runs, and what a tile leaves of them is minus infinity.
    side = -(-int(np.diff(edges).max()) // RUN) * RUN
    buffer = torch.empty(side, side)

    def tile(rows: slice, columns: slice) -> torch.Tensor:
        height, width = rows.stop - rows.start, columns.stop - columns.start
        buffer[height:], buffer[:, width:] = -torch.inf, -torch.inf
        return torch.mm(unit[rows], unit[columns].T, out=buffer[:height, :width])

    for number, rows in enumerate(bands):
        queries = torch.arange(rows.start, rows.stop)
        matches = _take_matches(tile(rows, rows), queries - rows.start, start[rows] - rows.start, size[rows])
        for columns in bands[number:]:
            if columns is not rows:
                tile(rows, columns)
                runs = buffer.view(-1, RUN, side)
                _merge(nearest[columns], runs.permute(2, 0, 1), runs.amax(dim=1).T)
            runs = buffer.view(side, -1, RUN)
            _merge(nearest[rows], runs, runs.amax(dim=2))
        asks = size[rows] > 1
        yield Neighbours(queries[asks], matches[asks], nearest[rows][asks])


def _merge(nearest: torch.Tensor, runs: torch.Tensor, peaks: torch.Tensor) -> None:
    """Take [queries, runs, RUN] similarities into the sorted lists, opening only the runs whose peak can enter one."""
    count, depth = nearest.shape
    peaks = peaks[:count]
    entering = (peaks > nearest[:, -1:]).sum(dim=1)
    # A few queries have many such runs, and most have one or none.
    for picked in (entering > 2, (entering > 0) & (entering <= 2)):
        if len(queries := picked.nonzero()[:, 0]):
            best = peaks[queries].topk(min(int(entering[queries].max()), depth), sorted=False).indices
            candidates = torch.cat([nearest[queries], runs[queries[:, None], best].flatten(1)], dim=1)
            nearest[queries] = _largest(candidates, depth)


def _by_rows(unit: torch.Tensor, sizes: np.ndarray, deepest: int) -> Iterator[Neighbours]:
    """A few queries at a time against all items, for when the lists of all would not fit in memory."""
    start, size = _ranges(sizes)
    for queries in (size > 1).nonzero()[:, 0].split(max(1, TILE_SCORES // len(unit))):
        scores = unit[queries] @ unit.T
        matches = _take_matches(scores, queries, start[queries], size[queries])
        yield Neighbours(queries, matches, _largest(scores, max(matches.shape[1], deepest)))


def _ranges(sizes: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
    """For each item, where its class starts and how large it is."""
    return torch.from_numpy(starts_of(sizes).repeat(sizes)), torch.from_numpy(sizes.repeat(sizes))


def _take_matches(scores: torch.Tensor, itself: torch.Tensor, start: torch.Tensor, size: torch.Tensor) -> torch.Tensor:
    """Each row's scores of its own class. They are struck out of `scores`, which then holds only impostors."""
    scores[torch.arange(len(scores)), itself] = -torch.inf
    places = torch.arange(int(size.max()))
    own_class = torch.where(places < size[:, None], start[:, None] + places, itself[:, None])
    matches = scores.gather(1, own_class)
    scores.scatter_(1, own_class, -torch.inf)
    return _largest(matches, len(places))


def _largest(scores: torch.Tensor, count: int) -> torch.Tensor:
    """Reorders `scores`. With no indices to carry, NumPy's vectorised sort is several times as fast as `topk`."""
    values = scores.numpy()
    if count < values.shape[1] // 2:
        values.partition(-count)
        values = values[:, -count:]
    values.sort()
    return torch.from_numpy(values[:, -count:]).flip(1)
