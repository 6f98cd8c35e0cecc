"""Shuffled queues of each class's items, from which samplers draw groups."""

from itertools import pairwise

import numpy as np

from batchlab.samplers.arrays import run_starts, shuffle_runs, spans, stable_order
from batchlab.samplers.classes import ClassIndex
from batchlab.samplers.recordings import Recordings

ITEMS_AT_A_TIME = 1 << 15


class ClassQueues:
    """A cyclic queue of items for each class of `index`, from which one pass draws groups of `group_size`.

    A queue is reshuffled only when the end of a group meets the end of the queue. So the uses of its items differ by at
    most 1, a group holds no item twice unless the class is smaller than the group, and no group repeats between two
    shuffles. A queue is first shuffled when it is first used, so a short pass over a large dataset is cheap.

    Args:
        rng: The generator for shuffling. None keeps the data's order.
        even: If False, reshuffle as soon as less than a group is left. That mixes better, but uses items unequally.
        recordings: Make every group span as many recordings as it can. A queue is reshuffled once it has no more such
            groups, so the items of a small recording are used more often.
        quota: The number of groups that each class must give without repeating an item, if there are `recordings`.
            These groups are then spread over the recordings jointly.
        among: The classes to make queues for, if not all. Queues are then numbered by their position in this array.
    """

    def __init__(
        self,
        index: ClassIndex,
        group_size: int,
        rng: np.random.Generator | None,
        even: bool = True,
        recordings: Recordings | None = None,
        quota: np.ndarray | None = None,
        among: np.ndarray | None = None,
    ) -> None:
        self._group_size, self._rng, self._recordings = group_size, rng, recordings
        if among is None:
            self._sizes, self._starts, self._items = index.sizes, index.starts, index.members.copy()
        else:
            self._sizes, self._starts = index.sizes[among], run_starts(index.sizes[among])
            self._items = index.members[spans(index.starts[among], self._sizes)]
        self._groups_per_shuffle = (
            self._sizes // np.gcd(self._sizes, group_size) if even else np.maximum(self._sizes // group_size, 1)
        )
        if quota is not None:
            self._spread_groups = np.maximum(quota, 1)
        elif recordings is not None:
            self._spread_groups = self._groups_per_shuffle = recordings.best_groups[... if among is None else among]
        self._drawn = self._groups_per_shuffle.copy()

    def draw(self, queues: np.ndarray, earlier: np.ndarray | None = None) -> np.ndarray:
        """Return the next group of each of `queues`, in order, with the shape `[*queues.shape, group_size]`.

        Args:
            earlier: The number of groups that each entry's queue has just given to the same batch. They all come from
                one shuffle, so they share no item if the queue is large enough. Ignored with recordings, because the
                groups past a shuffle's last would not be spread.
        """
        earlier = earlier if self._recordings is None else None
        # Requests are sorted by queue, so that those of one queue are a run.
        order = stable_order(queues.ravel()).astype(np.intp)
        by_queue = queues.take(order)
        lasts = np.append(np.flatnonzero(by_queue[1:] != by_queue[:-1]), len(order) - 1)
        touched, counts = by_queue[lasts], np.diff(lasts, prepend=-1)

        # Each request's shuffle, where 0 is the queue's current order, and its turn within that shuffle.
        period = self._groups_per_shuffle[touched]
        turn = spans(np.minimum(self._drawn[touched], period), counts)
        period = np.repeat(period, counts)
        shuffle = (turn if earlier is None else turn - earlier.take(order)) // period
        turn -= shuffle * period
        self._drawn[touched] = turn[lasts] + 1

        # [group_size, requests] rather than the reverse, as NumPy is slow along a short last axis.
        size = np.repeat(self._sizes[touched], counts)
        positions = turn * self._group_size % size + np.arange(self._group_size)[:, None]
        np.remainder(positions, size, out=positions, where=positions >= size)
        groups = self._items.take(positions + np.repeat(self._starts[touched], counts))
        if self._rng is not None and shuffle[lasts].any():
            fresh, starts = self._reshuffle(touched, shuffle[lasts], self._rng)
            positions += np.repeat(starts, counts) + (shuffle - 1) * size
            np.copyto(groups, fresh.take(positions, mode="clip"), where=shuffle > 0)

        drawn = np.empty((len(order), self._group_size), groups.dtype)
        for slot, items in enumerate(groups):
            drawn[:, slot][order] = items
        return drawn.reshape(*queues.shape, self._group_size)

    def _reshuffle(
        self, queues: np.ndarray, times: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Shuffle each queue `times` times. Return the orders, concatenated, and where each queue's first starts."""
        firsts, queues = run_starts(self._sizes[queues] * times), np.repeat(queues, times)
        sizes, starts = self._sizes[queues], self._starts[queues]
        is_last = np.zeros(len(sizes), dtype=bool)  # Only a queue's last order stays.
        is_last[np.cumsum(times[times > 0]) - 1] = True
        edges = np.r_[0, np.cumsum(sizes)]
        fresh = np.empty(edges[-1], dtype=self._items.dtype)

        # A few queues at a time, to stay in the cache. A queue that crosses a chunk's edge goes alone.
        crossing = np.flatnonzero(np.diff(edges // ITEMS_AT_A_TIME))
        for first, stop in pairwise(np.unique(np.r_[0, crossing, crossing + 1, len(sizes)]).tolist()):
            part = slice(first, stop)
            slots = spans(starts[part], sizes[part])
            items = self._items.take(slots).take(shuffle_runs(sizes[part], rng))
            if self._recordings is not None:
                items = self._recordings.spread(items, sizes[part], self._spread_groups[queues[part]], rng)
            fresh[edges[first] : edges[stop]] = items
            kept = slice(None) if is_last[part].all() else np.repeat(is_last[part], sizes[part])
            self._items[slots[kept]] = items[kept]
        return fresh, firsts


def draw_once(
    index: ClassIndex,
    classes: np.ndarray,
    group_size: int,
    rng: np.random.Generator,
    recordings: Recordings | None,
    earlier: np.ndarray | None = None,
) -> np.ndarray:
    """Draw groups from fresh queues, in a time that depends on `classes` and not on the size of the dataset."""
    touched, positions = np.unique(classes, return_inverse=True)
    queues = ClassQueues(index, group_size, rng, even=False, recordings=recordings, among=touched)
    return queues.draw(positions.reshape(classes.shape), earlier)
