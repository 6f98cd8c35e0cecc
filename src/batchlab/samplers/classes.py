"""The index of each class's items, and the handling of classes that are smaller than a group."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from batchlab.errors import Note, UserError, first_few, one_of
from batchlab.labels import Labels, encode
from batchlab.samplers.arrays import run_starts, stable_order

SmallClasses = Literal["drop", "repeat", "error"]


@dataclass(frozen=True, eq=False)
class ClassIndex:
    """The items of each class.

    Class `c` is called `names[c]` and has the items `members[starts[c] : starts[c] + sizes[c]]`. Item `i` is in class
    `codes[i]`.
    """

    names: np.ndarray
    codes: np.ndarray

    @classmethod
    def of(cls, labels: Labels) -> "ClassIndex":
        return labels if isinstance(labels, cls) else cls(*encode(labels))

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=len(self.names))

    @cached_property
    def starts(self) -> np.ndarray:
        return run_starts(self.sizes)

    @cached_property
    def members(self) -> np.ndarray:
        return stable_order(self.codes)

    def items_in(self, code: int) -> np.ndarray:
        return self.members[self.starts[code] :][: self.sizes[code]]

    def select_classes(
        self, group_size: int, small_classes: SmallClasses, among: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the classes to draw groups from, applying `small_classes` to those smaller than a group."""
        one_of("small_classes", small_classes, ("drop", "repeat", "error"))
        classes = np.arange(len(self.names)) if among is None else among
        sizes = self.sizes[classes]
        small = sizes < group_size
        if not small.any():
            return classes
        found = f"{small.sum():,} of {len(classes):,} classes have fewer than the {group_size} items of a group"
        examples = f"\n  {first_few(self.names[classes[small]])}"
        if small_classes == "repeat":
            warnings.warn(f"{found}: their items are repeated to fill it.{examples}", Note, stacklevel=3)
            return classes
        if small_classes == "error" or small.all():
            drop = "" if small.all() else "small_classes=drop, "
            size = sizes.max() if small_classes == "drop" else sizes.min()
            raise UserError(f"{found}. Use {drop}small_classes=repeat, or groups of {size}.{examples}")
        warnings.warn(
            f"{found}: their {sizes[small].sum():,} items are left out. small_classes=repeat keeps them.{examples}",
            Note,
            stacklevel=3,
        )
        return classes[~small]


def check_enough_classes(available: int, batch_size: int, group_size: int) -> None:
    if batch_size // group_size > available:
        raise UserError(
            f"batch_size={batch_size} in groups of {group_size} needs {batch_size // group_size} distinct "
            f"classes, but only {available} can give a group. Use batch_size={available * group_size} "
            "or less, or larger groups."
        )
