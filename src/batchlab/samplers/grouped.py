"""The base class of the samplers whose batches are groups from distinct classes."""

from typing import Any

import numpy as np

from batchlab.errors import whole_number
from batchlab.labels import Labels
from batchlab.samplers.base import BatchSampler
from batchlab.samplers.classes import SmallClasses, check_enough_classes
from batchlab.samplers.queues import draw_once
from batchlab.samplers.ranks import check_multiple, check_slices
from batchlab.samplers.recordings import Recordings


class GroupedSampler(BatchSampler):
    """Base class of the samplers whose batches are consecutive groups from distinct classes (a a b b c c)."""

    def _form_groups(self, samples_per_class: int, small_classes: SmallClasses, recordings: Labels) -> None:
        self.samples_per_class = whole_number("samples_per_class", samples_per_class)
        self.small_classes = small_classes
        check_multiple(self.batch_size, self.samples_per_class, f"samples_per_class={samples_per_class}")
        self._classes_per_batch = self.batch_size // self.samples_per_class
        self._classes = self._index.select_classes(self.samples_per_class, small_classes)
        check_enough_classes(len(self._classes), self.batch_size, self.samples_per_class)
        self._recordings = Recordings.from_labels(recordings, self._index, self.samples_per_class)

    def _draw_groups(self, classes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return batches with a random group from each entry of `classes`, which is [batches, groups]."""
        return draw_once(self._index, classes, self.samples_per_class, rng, self._recordings).reshape(len(classes), -1)

    def _pass_length(self) -> int:
        return max(1, len(self._index.codes) // self.batch_size)

    def _check_ranks(self, world_size: int) -> None:
        check_slices(self.batch_size, world_size, self.samples_per_class)

    def _options(self) -> dict[str, Any]:
        return {"samples_per_class": self.samples_per_class, "small_classes": self.small_classes}
