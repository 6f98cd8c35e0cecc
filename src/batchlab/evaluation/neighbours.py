"""Exact ranking of each query's nearest items as matches or impostors, in bounded memory.

Items are sorted by class, so that a class is a range of rows. R is the number of matches that a query has.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import torch

from batchlab.labels import dense
from batchlab.samplers.arrays import run_starts

TILE_SCORES = 1 << 24
"""The number of similarities held at a time, which bounds the memory."""
KEYS_AT_A_TIME = 1 << 16
"""The number of keys sorted at a time, which is small enough for the CPU's cache."""
BAND = 2048
SHORT_LIST = 64
RUN = 32
NOTHING = -2.0
"""A placeholder that is below every cosine."""

Rankings = Iterator[tuple[np.ndarray, np.ndarray]]
"""Blocks of queries, each with a [queries, ranks] mask that is true where the item at that rank is a match."""


def matches_apart(labels: np.ndarray, recordings: np.ndarray) -> np.ndarray:
    """Return R for each item: how many of its class are from other recordings."""
    groups = dense(labels.astype(np.int64) << 32 | recordings)
    return np.bincount(labels)[labels] - np.bincount(groups)[groups]


def rankings(
    unit: torch.Tensor, sizes: np.ndarray, recordings: np.ndarray, relevant: np.ndarray, deepest: int
) -> Rankings:
    """Rank the items for each query with R > 0. The first R ranks are exact, as is a first match up to `deepest`.

    Args:
        recordings: The recording of each item. A query's matches from its own recording, and itself, are not ranked.
        relevant: The R of each item.
    """
    short = max(int(sizes.max()) - 1, deepest) <= SHORT_LIST
    return (_rank_by_symmetry if short else _rank_by_rows)(unit, sizes, recordings, relevant, deepest)


def hits_among(cosines: np.ndarray, matches: np.ndarray, ignored: np.ndarray, depth: int) -> np.ndarray:
    """Return the [queries, depth] mask of matches, from [queries, items] arrays. `ignored` items rank last."""
    return _largest(np.where(ignored, np.iinfo(np.int32).min + 1, _keys(cosines) - matches), depth) & 1 == 0


def _rank_by_rows(
    unit: torch.Tensor, sizes: np.ndarray, recordings: np.ndarray, relevant: np.ndarray, deepest: int
) -> Rankings:
    """Rank a few queries at a time against all items, for when a list for every item would not fit in memory."""
    start, size = run_starts(sizes).repeat(sizes), sizes.repeat(sizes)
    all_queries, height = np.flatnonzero(relevant), max(1, TILE_SCORES // len(unit))
    tile = torch.empty(min(height, len(all_queries)), len(unit))
    for first in range(0, len(all_queries), height):
        queries = all_queries[first : first + height]
        cosines, depth = (
            torch.mm(unit[queries], unit.T, out=tile[: len(queries)]),
            max(size[queries].max() - 1, deepest),
        )
        hits, new_class = [], np.flatnonzero(np.diff(start[queries])) + 1
        cuts = np.union1d(new_class, np.arange(0, len(queries), max(1, KEYS_AT_A_TIME // len(unit))))[1:]
        for own, keys in zip(np.split(queries, cuts), map(_keys, np.split(cosines.numpy(), cuts)), strict=True):
            members = slice(start[own[0]], start[own[0]] + size[own[0]])
            keys[:, members] -= 1
            np.copyto(keys[:, members], np.iinfo(np.int32).min + 1, where=recordings[own, None] == recordings[members])
            hits.append(_largest(keys, depth) & 1 == 0)
        yield queries, np.concatenate(hits)


def _rank_by_symmetry(
    unit: torch.Tensor, sizes: np.ndarray, recordings: np.ndarray, relevant: np.ndarray, deepest: int
) -> Rankings:
    """Rank with a short list for every item, so that a tile serves both its rows and its columns, halving the work."""
    starts, lists = run_starts(sizes), _ShortLists(sizes, recordings, relevant, deepest)
    edges = np.unique(np.r_[starts[starts.searchsorted(np.arange(0, len(unit), BAND), side="right") - 1], len(unit)])
    bands = [slice(*ends) for ends in pairwise(edges.tolist())]  # No class is cut.
    side = -(-int(np.diff(edges).max()) // RUN) * RUN
    tile = torch.empty(side, side)
    along_rows, along_columns = tile.view(side, -1, RUN), tile.view(-1, RUN, side)

    def fill(rows: slice, columns: slice) -> torch.Tensor:
        height, width = rows.stop - rows.start, columns.stop - columns.start
        tile[height:], tile[:, width:] = NOTHING, NOTHING
        return torch.mm(unit[rows], unit[columns].T, out=tile[:height, :width])

    for band in bands:  # Matches first, since they rule out most impostors.
        lists.begin(band, fill(band, band).numpy())
    for number, rows in enumerate(bands):
        for columns in bands[number + 1 :]:
            fill(rows, columns)
            lists.merge(rows, along_rows.numpy(), along_rows.amax(dim=2).numpy())
            lists.merge(columns, along_columns.permute(2, 0, 1).numpy(), along_columns.amax(dim=1).T.numpy())
        yield lists.ranking(rows)


class _ShortLists:
    """The cosines of each item with its matches and with its nearest impostors so far, best first."""

    def __init__(self, sizes: np.ndarray, recordings: np.ndarray, relevant: np.ndarray, deepest: int) -> None:
        self._start, self._size = run_starts(sizes).repeat(sizes), sizes.repeat(sizes)
        self._recordings, self._relevant = recordings, relevant
        self._deepest, self._depth = deepest, max(int(sizes.max()) - 1, deepest)
        self._matches = np.full((len(self._start), sizes.max()), NOTHING, np.float32)
        self._impostors = np.full((len(self._start), self._depth), NOTHING, np.float32)
        self._floor = np.empty(len(self._start), np.float32)

    def begin(self, band: slice, cosines: np.ndarray) -> None:
        """Start a band's lists from its cosines with itself, which include all its matches."""
        itself, places = np.arange(len(cosines))[:, None], np.arange(self._matches.shape[1])
        own_class = np.where(places < self._size[band, None], self._start[band, None] - band.start + places, itself)
        beside = self._recordings[band][own_class] == self._recordings[band, None]
        self._matches[band] = _largest(np.where(beside, np.float32(NOTHING), cosines[itself, own_class]), len(places))
        cosines[itself, own_class] = NOTHING
        self._impostors[band, : len(cosines)] = _largest(cosines, self._depth)
        self._raise_floor(itself[:, 0] + band.start)

    def merge(self, band: slice, runs: np.ndarray, peaks: np.ndarray) -> None:
        """Take in [items, runs, RUN] cosines, opening only the runs whose peak is above the item's floor."""
        floor = self._floor[band, None]
        rows, opened = np.divmod(np.flatnonzero(peaks[: len(floor)] > floor), peaks.shape[1])
        cosines = runs[rows, opened]
        entering = np.flatnonzero(cosines > floor[rows])
        counts = np.bincount(rows[entering // RUN], minlength=1)
        items = np.flatnonzero(counts)
        new = np.full((len(items), counts.max()), NOTHING, np.float32)
        new[np.arange(counts.max()) < counts[items, None]] = cosines.take(entering)
        items += band.start
        self._impostors[items] = _largest(np.hstack([self._impostors[items], new]), self._depth)
        self._raise_floor(items)

    def ranking(self, band: slice) -> tuple[np.ndarray, np.ndarray]:
        queries = np.flatnonzero(self._relevant[band] > 0) + band.start
        keys = np.hstack([_keys(self._matches[queries]) - 1, _keys(self._impostors[queries])])
        return queries, _largest(keys, self._depth) & 1 == 0

    def _raise_floor(self, items: np.ndarray) -> None:
        """Update the cosine that an impostor needs to push the first match beyond `deepest`, or the last beyond R."""
        last, tie = self._relevant[items] - 1, 1e-6
        for_first = np.maximum(self._matches[items, 0] - tie, self._impostors[items, self._deepest - 1])
        for_last = np.maximum(self._matches[items, last] - tie, self._impostors[items, last])
        self._floor[items] = np.where(last < 0, np.inf, np.minimum(for_first, for_last))


def _keys(cosines: np.ndarray) -> np.ndarray:
    """Convert cosines to odd integers in the same order, finer than their rounding.

    The caller subtracts 1 from a match's key. It then loses a tie, and is known by being even, so sorting needs no
    indices.
    """
    return (cosines * np.float32(1 << 29)).astype(np.int32) | 1


def _largest(values: np.ndarray, count: int) -> np.ndarray:
    """Return the `count` largest values along the last axis, best first. This reorders `values`."""
    if values.shape[-1] > max(2 * count, 256):
        values.partition(-count)
        values = values[..., -count:]
    values.sort()
    return values[..., : -count - 1 : -1]
