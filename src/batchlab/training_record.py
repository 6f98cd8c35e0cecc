"""Digests of a model's training data, so that none of it is later scored as if it were unseen."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

nothing = partial(np.zeros, 0, np.uint64)


@dataclass(frozen=True, eq=False)
class TrainingRecord:
    """The `name_digests` of the training classes, and the digests of the training items and of their files."""

    classes: np.ndarray = field(default_factory=nothing)
    items: np.ndarray = field(default_factory=nothing)

    def __bool__(self) -> bool:
        return bool(len(self.classes) or len(self.items))

    def __or__(self, other: "TrainingRecord") -> "TrainingRecord":
        if not (self and other):
            return self or other
        return TrainingRecord(np.union1d(self.classes, other.classes), np.union1d(self.items, other.items))
