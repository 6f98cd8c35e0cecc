"""Drawing the test and validation parts that a corpus does not bring."""

import logging
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from batchlab.data.corpus import TEST, TRAIN, VALIDATION
from batchlab.data.draws import draw_items, lottery, places_in_line
from batchlab.data.inventory import Inventory
from batchlab.errors import UserError
from batchlab.labels import find_components
from batchlab.seeding import Purpose, stream

log = logging.getLogger(__name__)

OPTIONS = {TEST: "test", VALIDATION: "validation"}
ENOUGH_CLASSES = 10
"""The number of classes with two recordings from which no class of one recording is held out."""


class ValidationDraw(NamedTuple):
    """How validation data is drawn: with another `seed` than `split_seed`, as one `fold` of `folds`, or `like_test`."""

    seed: int | None = None
    folds: int | None = None
    fold: int = 0
    like_test: bool = False


@dataclass(frozen=True, eq=False)
class Draws:
    """The draws of one split. Each returns a mask of the `table`'s training items to hold out, and changes nothing.

    Args:
        barred: The items that the first weights were trained on, which stay in training.
        by_name: Each class's fate follows from its name. In a split of version 1 it followed from all the others.
        together: For each item, a further group that is held out whole, such as its superclass or its camera.
    """

    table: Inventory
    by_classes: bool
    barred: np.ndarray
    seed: int
    by_name: bool
    together: np.ndarray | None = None

    def share(self, part: int, share: float, *seed: int, then: float = 0) -> np.ndarray:
        """Draw a share for one part. `then` is the share of the rest that another draw will take."""
        rng = stream(self.seed, Purpose.SPLIT, part, *seed)
        return self._classes(part, share, then, rng) if self.by_classes else self._items(part, share, rng)

    def fold(self, folds: int, fold: int, *seed: int) -> np.ndarray:
        if not self.by_classes:
            raise UserError(
                f"cv_folds={folds} holds out whole classes. Use split=classes, or vary validation_seed=0 instead."
            )
        rng, free = stream(self.seed, Purpose.SPLIT, VALIDATION, *seed), self._free(self._candidates())
        if len(free) < 2 * folds:
            raise UserError(
                f"cv_folds={folds} needs {2 * folds} training classes of 2 items or more, and there are {len(free)}. "
                "Use fewer folds, or add data."
            )
        if not self.by_name:
            return self._mask_classes(np.array_split(rng.permutation(free), folds)[fold])
        return self._mask_classes(free[self._places(free, rng) * folds // len(free) == fold])

    def leaves_no_choice(self, drawn: np.ndarray) -> bool:
        """Return True if a draw took all that the first weights were not trained on, as any other seed's would."""
        if not self.barred.any():
            return False
        free = self._mask_classes(self._free(self._candidates())) if self.by_classes else self.table.of_part(TRAIN)
        return not (free & ~self.barred & ~drawn).any()

    def _classes(self, part: int, share: float, then: float, rng: np.random.Generator) -> np.ndarray:
        candidates, present = self._candidates(), self.table.classes_with(self.table.of_part(TRAIN)).sum()
        count, free = max(2, round(share * len(candidates))), self._free(candidates)
        none = ", or validation=none" if part == VALIDATION or then else ""
        if count > len(candidates) or present - count < 2:
            raise UserError(
                f"{OPTIONS[part]}={share} holds out {count} classes and leaves at least 2 to train on, but there are "
                f"only {present}, {len(candidates)} of them with 2 items or more. "
                f"Use split=items{none * (part == VALIDATION)}, or add data.{self._hint}"
            )
        if len(free) < len(candidates):
            later = max(2, round(then * (len(candidates) - count))) if then else 0
            if len(free) < 2 + 2 * bool(then):
                raise UserError(
                    f"The model's first weights were trained on all but {len(free)} of the classes that could be held "
                    f"out, so too few are left to score. Add new classes, or use split=items{none}."
                )
            if len(free) < count + later:  # The two parts share what there is.
                count = min(max(2, round(len(free) * count / (count + later))), len(free) - 2 * bool(then))
        if not self.by_name:
            return self._mask_classes(rng.choice(free, count, replace=False))
        places = self._places(free, rng)
        if self.together is None:
            return self._mask_classes(free[places < count])
        sizes = np.bincount(places)[places]  # A superclass may be large, so the count nearest to the share is taken.
        return self._mask_classes(free[((places < 2) | (places + sizes / 2 < count)) & (places + sizes <= present - 2)])

    def _items(self, part: int, share: float, rng: np.random.Generator) -> np.ndarray:
        table, drawn = self.table, np.zeros(len(self.table), bool)
        pool = np.flatnonzero(table.of_part(TRAIN))
        units = table.units[pool] if table.files is None else find_components(table.units[pool], table.files[pool])
        wider = [] if self.together is None else [find_components(units, self.together[pool])]
        for groups in [*wider, units]:  # Some class may need every camera for its training items.
            # Numbered by their first items, since the numbers of copies differ between machines.
            firsts = np.full(len(table), len(table))
            firsts[groups[::-1]] = np.arange(len(pool))[::-1]
            drawn[pool] = draw_items(table.labels[pool], firsts[groups], self.barred[pool], share, rng)
            if drawn.any():
                return drawn
        option, way_out = f"{OPTIONS[part]}={share}", "Use validation=none, or add" if part == VALIDATION else "Add"
        if self.barred[pool].any():
            raise UserError(
                f"The first weights were trained on every item that {option} could hold out. {way_out} some."
            )
        if len(np.unique(units)) == len(np.unique(table.copies_in_class[pool])):
            raise UserError(f"No class has an item to spare for {option}. {way_out} items to the classes.{self._hint}")
        if part == TEST:
            raise UserError(
                f"No class has a recording to spare for {option}, and a recording stays in one part. Add recordings to "
                "the classes. If the items of one are as unlike as any others, use keep_together=[near_copies]."
            )
        warnings.warn(
            "No class has a recording to spare for validation, so the last weights are kept, without a threshold.",
            stacklevel=2,
        )
        return drawn

    @property
    def _hint(self) -> str:
        """A sentence for an error about too few items, if near copies are a cause."""
        pool = self.table.of_part(TRAIN)
        if not (copies := pool.sum() - len(np.unique(self.table.copies_in_class[pool]))):
            return ""
        return f" {copies:,} pictures are near copies of others. If they are not, use keep_together=[recordings]."

    def _candidates(self) -> np.ndarray:
        """Return the classes that may be held out. A class without a pair to score is of more use in training."""
        table, pool = self.table, self.table.of_part(TRAIN)
        paired, recorded = (table.count_by_class(groups, pool) >= 2 for groups in (table.copies_in_class, table.units))
        return np.flatnonzero(recorded if self._has_recordings_enough else paired)

    @cached_property
    def _has_recordings_enough(self) -> bool:
        table, pool = self.table, self.table.of_part(TRAIN)
        return bool((table.count_by_class(table.units, pool) >= 2).sum() >= ENOUGH_CLASSES)

    def _free(self, candidates: np.ndarray) -> np.ndarray:
        barred = self._groups[self.table.classes_with(self.barred)]
        return candidates[~np.isin(self._groups[candidates], barred)]

    def _places(self, classes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return places_in_line(lottery(self.table.names[classes], rng), self._groups[classes])

    def _mask_classes(self, classes: np.ndarray) -> np.ndarray:
        return self.table.of_part(TRAIN) & np.isin(self._groups, self._groups[classes])[self.table.labels]

    @cached_property
    def _groups(self) -> np.ndarray:
        """The group of each class. Classes that stay `together`, or are cut from the same files, share one."""
        groups = self._file_groups()
        if self.together is not None:
            train = self.table.of_part(TRAIN)
            labels = self.table.labels[train]
            groups[labels] = len(groups) + groups.max() + find_components(groups[labels], self.together[train])
        return groups

    def _file_groups(self) -> np.ndarray:
        table, groups = self.table, np.arange(len(self.table.classes))
        if table.files is None:
            return groups
        joined = groups.copy()
        joined[table.labels] = find_components(table.labels, table.files)
        if 3 * np.bincount(joined).max() <= max(3, len(groups)):
            return joined
        log.info("Shared files connect too many classes to keep each file in one part, so only classes are kept so.")
        return groups
