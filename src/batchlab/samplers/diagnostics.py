"""Statistics of a sampler's batches, computed from the labels alone."""

import copy
from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np

from batchlab.errors import UserError, whole_number
from batchlab.labels import Labels
from batchlab.samplers.base import BatchSampler, Position
from batchlab.samplers.classes import ClassIndex
from batchlab.samplers.recordings import Recordings
from batchlab.samplers.steps import Sampler, batches_between
from batchlab.seeding import Purpose, stream

TRACKED_CLASSES = 4096
"""The most classes among which pairs of classes are counted. Each pair takes a byte."""


def diagnose(
    sampler: Sampler, labels: Labels = None, steps: int | None = None, recordings: Labels = None
) -> dict[str, Any]:
    """Measure the coverage, balance and positive pairs of a sampler's first batches, from epoch 0 on.

    Args:
        sampler: The sampler to measure. A batchlab sampler is left unchanged, and is measured on its global batches.
            Any other is iterated.
        labels: The class of each item. Optional for batchlab's samplers.
        steps: The number of batches to measure. Defaults to one epoch.
        recordings: The recording of each item. Defaults to those that the sampler was given.

    Returns:
        A dictionary with these keys.

            - `steps`, `epoch_batches`: the number of batches measured, and the number in an epoch.
            - `items_seen`, `classes_seen`: the shares that were drawn at least once.
            - `repeats`: the share of draws whose item had already been drawn in the same epoch.
            - `most_uses`: the highest number of draws of one item.
            - `class_balance`: exp(entropy of the classes' shares of the draws) / classes. 1 is perfectly even.
            - `anchors_with_positive`: the share of draws that have a different item of their class in the batch.
            - `self_pairs`: the share of positive pairs that are an item with itself. None without positive pairs.
            - `across_recordings`: the share of positive pairs that span two recordings, if recordings are known.
            - `class_pairs_met`: the share of pairs of classes that shared a batch. None with one class.
            - `class_pairs_estimated`: True if `class_pairs_met` comes from a sample of the classes.
            - `classes_dropped`: the number of classes that can never be drawn. None unless the sampler is batchlab's.
    """
    return tally(sampler, labels, steps, recordings).figures()


def tally(sampler: Sampler, labels: Labels = None, steps: int | None = None, recordings: Labels = None) -> "Tally":
    """Count the draws in the first `steps` batches. The arguments are those of `diagnose`."""
    steps = whole_number("steps", len(sampler) if steps is None else steps)
    if labels is None and not isinstance(sampler, BatchSampler):
        raise UserError(f"The labels of a {type(sampler).__name__} are not known. Pass them: labels=...")
    index = ClassIndex.of(sampler._index if labels is None and isinstance(sampler, BatchSampler) else labels)
    if isinstance(sampler, BatchSampler) and len(index.codes) != len(sampler._index.codes):
        raise UserError(
            f"There are {len(index.codes)} labels for the sampler's {len(sampler._index.codes)} items. Leave them out."
        )
    recorded = Recordings.from_labels(recordings, index, group_size=1) or (
        sampler._recordings if isinstance(sampler, BatchSampler) else None
    )
    counts = Tally(sampler, index, recorded)
    for epoch, block in first_blocks(sampler, steps):
        counts.add(epoch, block)
    return counts


def first_blocks(sampler: Sampler, steps: int) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the first `steps` batches as [batches, items] arrays, each with its epoch."""
    length = len(sampler)
    if not isinstance(sampler, BatchSampler):
        numbered = enumerate(batches_between(sampler, 0, steps))
        for (epoch, *_), alike in groupby(numbered, lambda pair: (pair[0] // length, pair[0] // 256, len(pair[1]))):
            yield epoch, np.array([batch for _, batch in alike], dtype=np.int64)
        return
    for epoch in range(-(-steps // length)):
        left = min(length, steps - epoch * length)
        view = copy.copy(sampler)
        view._begin(Position(epoch))
        for block in view._epoch_blocks(epoch, 0):
            yield epoch, block[:left]
            if (left := left - len(block)) <= 0:
                break


class Tally:
    """Running counts of the items, classes and pairs in a sampler's batches."""

    def __init__(self, sampler: Sampler, index: ClassIndex, recordings: Recordings | None = None) -> None:
        self._sampler, self.index, self._recordings = sampler, index, recordings
        self._uses = np.zeros(len(index.codes), dtype=np.int64)
        self._last_epoch = np.full(len(index.codes), -1, dtype=np.int32)
        self._steps = self._firsts = self._with_positive = self._pairs = self._self_pairs = self._pairs_within = 0

        # Evenly spaced in order of size, since size decides most of how many others a class meets.
        classes = len(index.names)
        shuffled = stream(0, Purpose.DIAGNOSTICS).permutation(classes)
        by_size = shuffled[np.argsort(index.sizes[shuffled], kind="stable")]
        tracked = min(classes, TRACKED_CLASSES)
        self._slot = np.full(classes, -1)
        self._slot[by_size[((np.arange(tracked) + 0.5) * classes / tracked).astype(int)]] = np.arange(tracked)
        self._met = np.eye(tracked, dtype=bool)

    def add(self, epoch: int, block: np.ndarray) -> None:
        items, uses = np.unique(block, return_counts=True)
        self._steps += len(block)
        self._uses[items] += uses
        self._firsts += int((self._last_epoch[items] != epoch).sum())
        self._last_epoch[items] = epoch

        draws = np.sort(self.index.codes[block].astype(np.int64) << 32 | block.astype(np.int64), axis=1)
        classes = draws >> 32
        (class_starts, of_class), (_, of_item) = _find_runs(classes), _find_runs(draws)
        self._with_positive += int((of_class > of_item).sum())
        self._pairs += int((of_class - 1).sum())
        self._self_pairs += int((of_item - 1).sum())
        if self._recordings is not None:
            self._pairs_within += int((_find_runs(np.sort(self._recordings.codes[block], axis=1))[1] - 1).sum())
        for slots in np.where(class_starts, self._slot[classes], -1):
            present = slots[slots >= 0]
            self._met[present[:, None], present] = True

    @property
    def class_draws(self) -> np.ndarray:
        """The number of draws of each class so far."""
        return np.bincount(self.index.codes, weights=self._uses)

    def figures(self) -> dict[str, Any]:
        sampler, classes, tracked = self._sampler, len(self.index.names), len(self._met)
        draws, class_draws = int(self._uses.sum()), self.class_draws
        shares = class_draws[class_draws > 0] / draws
        across = {"across_recordings": 1 - self._pairs_within / self._pairs if self._pairs else None}
        return {
            "steps": self._steps,
            "epoch_batches": len(sampler),
            "items_seen": int(np.count_nonzero(self._uses)) / len(self._uses),
            "classes_seen": len(shares) / classes,
            "repeats": 1 - self._firsts / draws,
            "most_uses": int(self._uses.max()),
            "class_balance": min(float(np.exp(-(shares * np.log(shares)).sum())) / classes, 1.0),
            "anchors_with_positive": self._with_positive / draws,
            "self_pairs": self._self_pairs / self._pairs if self._pairs else None,
            **(across if self._recordings else {}),
            "class_pairs_met": (int(self._met.sum()) - tracked) / (tracked**2 - tracked) if tracked > 1 else None,
            "class_pairs_estimated": tracked < classes,
            "classes_dropped": sampler._dropped_classes() if isinstance(sampler, BatchSampler) else None,
        }


def _find_runs(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each entry of these sorted rows, whether it starts a run of equal values, and the run's length."""
    starts = np.pad(rows[:, 1:] != rows[:, :-1], ((0, 0), (1, 0)), constant_values=True)
    lengths = np.diff(np.flatnonzero(starts), append=rows.size)
    return starts, np.repeat(lengths, lengths).reshape(rows.shape)
