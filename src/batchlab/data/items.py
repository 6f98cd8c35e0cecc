"""Labelled items, and the sources that their contents come from."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from batchlab.labels import encode


class Source(ABC):
    """Numbered rows of data. Reading one is two steps, and a user's transform goes between them."""

    slow = True
    """Whether reading, without the cache, is work enough to be worth worker processes."""
    runs_user_code = False
    """Whether `load` may draw from the global random generators."""

    @abstractmethod
    def load(self, row: int) -> Any:
        """The item as a transform expects it: a PIL image, or a tensor."""

    @abstractmethod
    def finish(self, item: Any) -> torch.Tensor:
        """The item as a tensor: [features], or [channels, height, width]."""

    @abstractmethod
    def fingerprint(self) -> bytes:
        """Changes with the data, and not with where it is kept."""

    def read(self, rows: np.ndarray) -> torch.Tensor:
        return torch.stack([self.finish(self.load(row)) for row in rows.tolist()])


def spread_rows(count: int) -> range:
    """About a hundred evenly spaced rows, for a fingerprint that can't afford to read them all."""
    return range(0, count, max(1, count // 100))


@dataclass(frozen=True, eq=False)
class Items:
    """Item `i` is row `rows[i]` of `source`, and its class is called `classes[labels[i]]`.

    `superclasses` and `recordings` have one number an item, where the data has them.
    """

    source: Source
    rows: np.ndarray
    labels: np.ndarray
    classes: np.ndarray
    superclasses: np.ndarray | None = None
    recordings: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def class_sizes(self) -> np.ndarray:
        return np.bincount(self.labels)

    def subset(self, keep: np.ndarray) -> "Items":
        """The items picked by a mask or by indices, with their classes numbered afresh from 0."""
        present, labels = encode(self.labels[keep])
        return Items(
            self.source,
            self.rows[keep],
            labels,
            self.classes[present],
            None if self.superclasses is None else self.superclasses[keep],
            None if self.recordings is None else self.recordings[keep],
        )


TRAIN, VALIDATION, TEST = range(3)


@dataclass(frozen=True, eq=False)
class Corpus:
    """All the items of a dataset, before it is split.

    Args:
        parts: TRAIN, VALIDATION or TEST for each item, where the data comes already divided.
        conventional: The division is only a custom for `classes` splits, so an `items` split sets it aside.
    """

    items: Items
    parts: np.ndarray | None = None
    conventional: bool = False
