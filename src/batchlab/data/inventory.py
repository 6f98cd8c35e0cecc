"""A table of all the items of a corpus, with the groups that belong together and the part that each is in."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from batchlab.class_names import is_numbered, name_digests
from batchlab.data.contents import Contents
from batchlab.data.corpus import TEST, TRAIN, VALIDATION, Corpus, EvaluationSet, Items, LeftOut, Reason
from batchlab.labels import dense, find_components


class Inventory:
    """A table of the items of a corpus's `sets`, one set after the other. Each set has class numbers of its own.

    Args:
        parts: TRAIN, VALIDATION or TEST for each of the corpus's own items.
        keeps_recordings: Whether a recording, and a file that several items are cut from, stay in one part.

    Attributes:
        kept: False for the items that were left out.
        listed: The items that a trial list names.
    """

    def __init__(self, corpus: Corpus, parts: np.ndarray, contents: Contents, keeps_recordings: bool) -> None:
        self.corpus, self.sets, self._keeps_recordings = corpus, corpus.sets, keeps_recordings
        self.digests, self.file_digests, self.copies = contents
        self._starts = np.cumsum([0, *map(len, self.sets)])
        named = [np.full(len(each), VALIDATION if each is corpus.validation_set else TEST) for each in self.sets[1:]]
        self.parts = np.concatenate([parts, *named]).astype(np.int8)
        self.listed = np.r_[np.isin(parts, list(corpus.trials)), np.ones(len(self.parts) - len(parts), bool)]
        firsts = np.cumsum([0, *(len(items.classes) for items in self.sets)])
        self.labels = np.concatenate([items.labels + first for items, first in zip(self.sets, firsts, strict=False)])
        self.classes = [name for items in self.sets for name in items.classes.tolist()]
        self.kept, self.left_out = np.ones(len(self.parts), bool), list(corpus.left_out)

    def __len__(self) -> int:
        return len(self.parts)

    def of_part(self, part: int) -> np.ndarray:
        return self.kept & (self.parts == part)

    def leave_out(self, mask: np.ndarray, reason: Reason) -> None:
        for number, items in enumerate(self.sets):
            if (own := (mask & self.kept)[self._span(number)]).any():
                self.left_out.append(LeftOut(reason, items.source, items.indices[own]))
        self.kept &= ~mask

    def classes_with(self, mask: np.ndarray) -> np.ndarray:
        """Return a mask of the classes that have any of these items."""
        return np.bincount(self.labels[mask], minlength=len(self.classes)) > 0

    @cached_property
    def names(self) -> np.ndarray:
        """The digest of each class's name."""
        return name_digests(self.classes)

    @cached_property
    def real_names(self) -> np.ndarray:
        """The digest of each class's name, or of the person's own name where a class goes by a code."""
        return name_digests(map(self.real_name, range(len(self.classes)))) if self.corpus.known_as else self.names

    def real_name(self, label: int) -> str:
        return self.corpus.known_as.get(name := str(self.classes[label]), name)

    def numbered(self, classes: np.ndarray) -> list[str]:
        """Return those names among a mask of classes that another dataset may have by chance."""
        return [name for name in map(self.real_name, np.flatnonzero(classes).tolist()) if is_numbered(name)]

    @cached_property
    def files(self) -> np.ndarray | None:
        """The file of each item, if several items are cut from one and have to stay together."""
        return self._files if self._keeps_recordings else None

    @cached_property
    def copies_in_class(self) -> np.ndarray:
        return self._in_class(self.copies)

    @cached_property
    def recordings(self) -> np.ndarray:
        """Groups of one class's items that are too alike to match each other: by recording, by file or as copies."""
        groups = [] if self._files is None else [self._in_class(self._files)]
        if self.corpus.items.recordings is not None:
            own = self.corpus.recordings_by_class()
            groups.append(np.r_[own, np.arange(len(own), len(self))])
        return find_components(self.copies_in_class, *groups) if groups else self.copies_in_class

    @property
    def units(self) -> np.ndarray:
        """Groups of one class's items that stay in one part."""
        return self.recordings if self._keeps_recordings else self.copies_in_class

    def count_by_class(self, groups: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """Return how many of these groups each class has among some items. No group may span two classes."""
        labels = np.full(len(self), -1)
        labels[groups[mask]] = self.labels[mask]
        return np.bincount(labels[labels >= 0], minlength=len(self.classes))

    def train(self) -> Items | None:
        own = self.of_part(TRAIN)[self._span(0)]
        return self.corpus.items.subset(own) if own.any() else None

    def held_out(self, revise: Callable[[EvaluationSet, np.ndarray], EvaluationSet]) -> dict[object, EvaluationSet]:
        """Return what is kept of each held-out part, by its number, and of each named set, by the set as it was.

        Args:
            revise: Gets each of those, with the rows of its items here.
        """
        found: dict[object, EvaluationSet] = {}
        for key, whole, rows in self.given_sets():
            if (kept := self.kept[rows]).all():
                found[key] = revise(whole, rows)
            elif kept.any():
                trials = whole.trials and whole.trials.among(kept)
                found[key] = revise(replace(whole, **vars(whole.subset(kept)), trials=trials), rows[kept])
        return found

    def given_sets(self) -> list[tuple[object, EvaluationSet, np.ndarray]]:
        """Return each held-out set as it was given, with its key and the rows of its items in this table."""
        corpus, sets = self.corpus, list[tuple[object, EvaluationSet, np.ndarray]]()
        for part, name in ((VALIDATION, "validation"), (TEST, "test")):
            if len(rows := np.flatnonzero(self.parts[self._span(0)] == part)):
                sets.append((part, EvaluationSet.of(corpus.items.subset(rows), name, corpus.trials.get(part)), rows))
        for number, items in enumerate(self.sets):
            if number and isinstance(items, EvaluationSet):
                sets.append((items, items, np.arange(len(self))[self._span(number)]))
        return sets

    @cached_property
    def _files(self) -> np.ndarray | None:
        items = self.corpus.items
        if (files := items.source.file_numbers) is None or len(own := dense(files[items.indices])) == own.max() + 1:
            return None
        return np.r_[own, np.arange(len(own), len(self))]

    def _in_class(self, groups: np.ndarray) -> np.ndarray:
        """Return these groups, cut where their items differ in class."""
        return groups if np.bincount(groups).max() == 1 else dense(self.labels.astype(np.int64) << 32 | groups)

    def _span(self, number: int) -> slice:
        return slice(self._starts[number], self._starts[number + 1])
