"""Labelled items, and the sources that their contents come from."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import torch

from batchlab.data.formats.trials import Trials
from batchlab.errors import UserError
from batchlab.labels import encode


class Clips(NamedTuple):
    """Waveforms of different lengths, end to end in one tensor so that a worker hands them over as one."""

    samples: torch.Tensor
    lengths: torch.Tensor

    @classmethod
    def of(cls, clips: Sequence[np.ndarray]) -> "Clips":
        return cls(torch.from_numpy(np.concatenate(clips)), torch.tensor([len(clip) for clip in clips]))

    def apart(self) -> list[np.ndarray]:
        return np.split(self.samples.numpy(), self.lengths.cumsum(0)[:-1].tolist())


class Source(ABC):
    """Numbered rows of data. Reading one is two steps, and a user's transform goes between them."""

    slow = True
    """Whether reading, without the cache, is work enough to be worth worker processes."""
    runs_user_code = False
    """Whether `load` may draw from the global random generators."""
    audio = False
    variants: Sequence[str] = ("",)
    """Changes that each make new classes to train on, by the suffix that they give a class's name.

    With n rows of data, training reads variant v of row r as row `v * n + r`.
    """

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def load(self, row: int) -> Any:
        """The item as a transform expects it: a PIL image, or a tensor."""

    @abstractmethod
    def finish(self, item: Any) -> torch.Tensor:
        """The item as a tensor: [features], [samples], or [channels, height, width]."""

    @abstractmethod
    def fingerprint(self, rows: np.ndarray) -> bytes:
        """Changes with the data of these rows, and not with where it is kept."""

    def name(self, row: int) -> str:
        """What the user knows the item by."""
        return f"item {row}"

    def read(self, rows: np.ndarray, draws: np.ndarray | None = None) -> torch.Tensor | Clips:
        """A batch. For training there is a draw from 0 to 1 for each row, to place its crop."""
        return self.collate([self.finish(self.load(row)) for row in rows.tolist()], rows, draws)

    def collate(self, items: list[torch.Tensor], rows: np.ndarray, draws: np.ndarray | None) -> torch.Tensor | Clips:
        for row, item in zip(rows, items, strict=True):
            if item.shape != items[0].shape:
                raise UserError(
                    f"Item {rows[0]} has the shape {tuple(items[0].shape)} and item {row} has "
                    f"{tuple(item.shape)}. Make them equal, with a Resize in dataset.transform."
                )
        return torch.stack(items)


def spread_rows(count: int, about: int = 100) -> range:
    """Evenly spaced rows, for a fingerprint or an estimate that can't afford to read them all."""
    return range(0, count, max(1, count // about))


@dataclass(frozen=True, eq=False)
class Items:
    """Item `i` is row `rows[i]` of `source`, and its class is called `classes[labels[i]]`.

    `superclasses` and `recordings` have one number an item, where the data has them. `roles` is [items, 2]: whether
    each is a query, and whether it is in the gallery. Without it every item is both.
    """

    source: Source
    rows: np.ndarray
    labels: np.ndarray
    classes: np.ndarray
    superclasses: np.ndarray | None = None
    recordings: np.ndarray | None = None
    roles: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def class_sizes(self) -> np.ndarray:
        return np.bincount(self.labels)

    def subset(self, keep: np.ndarray) -> "Items":
        """The items picked by a mask or by indices, with their classes numbered afresh from 0."""
        present, labels = encode(self.labels[keep])
        others = (
            None if column is None else column[keep] for column in (self.superclasses, self.recordings, self.roles)
        )
        return Items(self.source, self.rows[keep], labels, self.classes[present], *others)

    def with_variants(self) -> "Items":
        """What the sampler draws from: every item in each of its source's variants, which are classes of their own."""
        variants = self.source.variants
        if list(variants) == [""]:
            return self
        classes, renumbered = encode([f"{name}{suffix}" for suffix in variants for name in self.classes.tolist()])
        shifts = np.arange(len(variants))[:, None]
        rows, labels = self.rows + shifts * len(self.source), renumbered[self.labels + shifts * len(self.classes)]
        superclasses = None
        if self.superclasses is not None:  # An alphabet on its side is another alphabet.
            superclasses = (self.superclasses + shifts * (int(self.superclasses.max()) + 1)).ravel()
        return Items(self.source, rows.ravel(), labels.ravel(), classes, superclasses)


TRAIN, VALIDATION, TEST = range(3)


@dataclass(frozen=True, eq=False)
class Corpus:
    """All the items of a dataset, before it is split.

    Args:
        parts: TRAIN, VALIDATION or TEST for each item, where the data comes already divided.
        conventional: The division is only a custom for `classes` splits, so an `items` split sets it aside.
        trials: The lists of the parts that have one. Item `i` of such a part is its list's name `i`.
        known_as: The real names of classes that go by a code, to find the same person in two datasets.
        skipped: The paths of files that were left out as unreadable, and why.
    """

    items: Items
    parts: np.ndarray | None = None
    conventional: bool = False
    trials: Mapping[int, Trials] = field(default_factory=dict)
    known_as: Mapping[str, str] = field(default_factory=dict)
    skipped: Mapping[str, str] = field(default_factory=dict)

    def subset(self, keep: np.ndarray) -> "Corpus":
        """As if only the items of this mask had been there."""
        items = self.items.subset(keep)
        groups = [None if column is None else encode(column)[1] for column in (items.superclasses, items.recordings)]
        items = replace(items, superclasses=groups[0], recordings=groups[1])
        if self.parts is None:
            return replace(self, items=items)
        parts = self.parts[keep]
        trials = {part: listed.among(keep[self.parts == part]) for part, listed in self.trials.items() if part in parts}
        return replace(self, items=items, parts=parts, trials=trials)
