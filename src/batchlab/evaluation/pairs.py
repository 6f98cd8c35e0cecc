"""The pairs that verification scores."""

from bisect import bisect_right
from dataclasses import dataclass
from typing import Any

import numpy as np

from batchlab.samplers.arrays import run_starts
from batchlab.seeding import Purpose, stream

Sides = tuple[np.ndarray, np.ndarray]
DENSE = 32
"""The sparsest sample (one in `DENSE`) that is quicker to order with a mask than by sorting."""


@dataclass(frozen=True, eq=False)
class Pairs:
    """The pairs to verify. Pair `p` is the items `left[p]` and `right[p]`, and `origin` says how they were chosen."""

    left: np.ndarray
    right: np.ndarray
    targets: np.ndarray
    origin: dict[str, Any]

    @property
    def impostors(self) -> int:
        return len(self.targets) - int(np.count_nonzero(self.targets))

    def class_weights(self, labels: np.ndarray) -> np.ndarray:
        """Return a weight for each pair that makes an error rate the mean of the classes' own rates.

        An impostor pair counts for both of its classes.
        """
        weights, left, right = np.empty(len(self.left)), labels[self.left], labels[self.right]
        weights[self.targets] = 1 / np.bincount(own := left[self.targets])[own]
        sides = np.stack([left[~self.targets], right[~self.targets]])
        weights[~self.targets] = (1 / np.bincount(sides.ravel())[sides]).sum(axis=0)
        return weights

    def describe(self) -> dict[str, Any]:
        return self.origin | {"target_pairs": int(self.targets.sum()), "impostor_pairs": self.impostors}


def choose_pairs(
    labels: np.ndarray,
    recordings: np.ndarray | None,
    max_pairs: int,
    seed: int,
    balanced: bool = False,
    superclasses: np.ndarray | None = None,
) -> Pairs:
    """Return all pairs, or a uniform sample of `max_pairs` that is as close to half targets as the data allows.

    Two items of one recording are too alike to be a fair target, so they are left out, unless no class has
    a second recording. A `balanced` sample thins the targets of the largest classes first, so that no class drops out.
    With `superclasses`, an impostor pair is of one superclass.
    """
    count = len(labels)
    blocks = np.zeros(count, int) if superclasses is None else superclasses
    order = np.lexsort((np.arange(count) if recordings is None else recordings, labels, blocks))
    # In this order, an item's later partners are ranges: its recording, then its class, then the impostors.
    new_class = np.diff(labels[order]) != 0
    new_block = np.diff(blocks[order]) != 0
    class_end, block_end = _run_ends(new_class | new_block), _run_ends(new_block)
    first_target, across = np.arange(1, count + 1), False
    if recordings is not None:
        recording_end = _run_ends(new_class | (np.diff(recordings[order]) != 0))
        if (recording_end < class_end).any():
            first_target, across = recording_end, True

    all_targets, all_impostors = int((class_end - first_target).sum()), int((block_end - class_end).sum())
    targets = min(all_targets, max(max_pairs // 2, max_pairs - all_impostors))
    impostors = min(all_impostors, max_pairs - targets)
    rng = stream(seed, Purpose.PAIRS)
    if balanced and targets < all_targets:
        same = _sample_evenly(first_target, class_end - first_target, np.flatnonzero(new_class) + 1, targets, rng)
        targets = len(same[0])
    else:
        same = _sample(first_target, class_end - first_target, targets, rng)
    different = _sample(class_end, block_end - class_end, impostors, rng)
    left, right = (order.take(np.concatenate(side)) for side in zip(same, different, strict=True))
    sampled = targets + impostors < all_targets + all_impostors
    origin = {"pairs": "sample" if sampled else "all", "targets_cross_recordings": across}
    origin |= {} if superclasses is None else {"impostors_within_superclass": True}
    return Pairs(left, right, np.repeat([True, False], [targets, impostors]), origin)


def _run_ends(changes: np.ndarray) -> np.ndarray:
    """Return the end of each position's run, exclusive. `changes[i]` is true if a run ends after position i."""
    ends = np.flatnonzero(np.r_[changes, True]) + 1
    return np.repeat(ends, np.diff(ends, prepend=0))


def _sample_evenly(
    first: np.ndarray, partners: np.ndarray, class_starts: np.ndarray, count: int, rng: np.random.Generator
) -> Sides:
    """Sample about `count` pairs, with the same number from each class that has enough."""
    starts = np.r_[0, class_starts]
    totals = np.add.reduceat(partners, starts)
    most = max(1, bisect_right(range(count + 1), count, key=lambda limit: np.minimum(totals, limit).sum()) - 1)
    by_class = [
        _sample(first[start:end], partners[start:end], min(total, most), rng)
        for start, end, total in zip(starts, np.r_[class_starts, len(first)], totals, strict=True)
    ]
    left = np.concatenate([left + start for (left, _), start in zip(by_class, starts, strict=True)])
    return left, np.concatenate([right for _, right in by_class])


def _sample(first: np.ndarray, partners: np.ndarray, count: int, rng: np.random.Generator) -> Sides:
    """Sample `count` distinct pairs, where position i has `partners[i]` partners from `first[i]` on."""
    picks, starts = _sample_sorted(int(partners.sum()), count, rng), run_starts(partners)
    picked = np.diff(picks.searchsorted(starts), append=count)
    picks += np.repeat(first - starts, picked)
    return np.repeat(np.arange(len(first)), picked), picks


def _sample_sorted(total: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """Sample `count` distinct numbers below `total`, in ascending order."""
    if count == total:
        return np.arange(total)
    picks = rng.choice(total, count, replace=False, shuffle=False)
    if total > DENSE * count:
        return np.sort(picks)
    picked = np.zeros(total, bool)
    picked[picks] = True
    return np.flatnonzero(picked)
