"""Shuffles that spread each group of a class over as many of its recordings as possible."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from batchlab.errors import UserError
from batchlab.labels import Labels, encode
from batchlab.samplers.arrays import run_starts, shuffle_runs, stable_order
from batchlab.samplers.classes import ClassIndex


@dataclass(frozen=True, eq=False)
class Recordings:
    """The recording of each item, for drawing groups of `group_size` that span recordings.

    Item `i` is from recording `codes[i]`, which belongs to class `classes[codes[i]]`. A camera that saw several classes
    counts as a separate recording for each.
    """

    codes: np.ndarray
    classes: np.ndarray
    group_size: int

    @classmethod
    def from_labels(cls, recordings: Labels, index: ClassIndex, group_size: int) -> "Recordings | None":
        if recordings is None:
            return None
        names, codes = encode(recordings, "recordings")
        if len(codes) != len(index.codes):
            raise UserError(f"There are {len(codes):,} recordings for {len(index.codes):,} labels. Give one per item.")
        pairs, codes = encode(index.codes.astype(np.int64) * len(names) + codes)
        return cls(codes, pairs // len(names), group_size)

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.codes)

    @cached_property
    def best_groups(self) -> np.ndarray:
        """The number of disjoint groups that each class can give, each as well spread as a single group could be."""
        group_size = self.group_size

        def within(limits: np.ndarray) -> np.ndarray:
            """Count each class's items, taking at most its limit from each of its recordings."""
            return np.bincount(self.classes, np.minimum(self.sizes, limits[self.classes]))

        sizes = np.bincount(self.classes, self.sizes).astype(np.int64)
        # The best group takes `depth` items of every recording that has so many, and then one more of some.
        depth = _bisect_largest(
            lambda limits: within(limits) < group_size, np.zeros_like(sizes), np.full_like(sizes, group_size)
        )
        filled = within(depth)
        return _bisect_largest(
            lambda groups: (
                (within(groups * depth) == groups * filled) & (within(groups * (depth + 1)) >= groups * group_size)
            ),
            np.ones_like(sizes),
            np.maximum(sizes // group_size, 1),
        )

    def spread(self, items: np.ndarray, sizes: np.ndarray, groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Reorder shuffled queues so that the first `groups` groups of each have the fewest same-recording pairs.

        Args:
            items: The concatenated queues, whose lengths are `sizes`.
        """
        queue, first = np.repeat(np.arange(len(sizes)), sizes), np.repeat(run_starts(sizes), sizes)
        place, count, group_size = np.arange(len(items)) - first, groups[queue], self.group_size
        _, recording = np.unique(queue << 32 | self.codes[items], return_inverse=True)
        rank = np.empty_like(place)
        members = np.bincount(recording)
        rank[stable_order(recording)] = np.arange(len(items)) - np.repeat(run_starts(members), members)

        # An item adds a same-recording pair for each full round of the groups that its recording has already filled.
        cheapest = stable_order(first + rank // count)
        drawn = (place < count * group_size) & (sizes[queue] >= group_size)
        chosen = cheapest[drawn]
        # With each recording's items together, giving one to each group in turn spreads them most evenly.
        chosen = chosen[np.lexsort((rng.permutation(len(members))[recording[chosen]], queue[drawn]))]
        slot, turn = np.divmod(place[drawn], count[drawn])
        firsts = run_starts(groups)[queue[drawn]]
        turn = shuffle_runs(groups, rng)[firsts + turn] - firsts
        cheapest[first[drawn] + turn * group_size + slot] = chosen
        return items[cheapest]


def _bisect_largest(holds: Callable[[np.ndarray], np.ndarray], low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Find, for each entry, the largest integer up to `high` at which `holds` is true. It must hold at `low`."""
    while (low < high).any():
        middle = (low + high + 1) // 2
        held = holds(middle)
        low, high = np.where(held, middle, low), np.where(held, high, np.maximum(middle - 1, low))
    return low
