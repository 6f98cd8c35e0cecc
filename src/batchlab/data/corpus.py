"""Labelled items, trials, and the corpus that a dataset gives."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from batchlab.data.judgements import Judgements
from batchlab.data.modality import Modality
from batchlab.data.source import Source
from batchlab.errors import UserError
from batchlab.findings import REASONS
from batchlab.labels import dense, encode

Relation = Literal["classes", "pairs", "scores"]
"""The ways in which data says which items match: by class, as pairs of a query and a document, or by scoring pairs."""


class NoDataError(UserError):
    """A dataset is given no path. Its `modality` still says how the items of `dataset.test_sets` are to be prepared."""

    def __init__(self, message: str, modality: Modality | None = None) -> None:
        super().__init__(message)
        self.modality = modality


@dataclass(frozen=True, eq=False)
class Items:
    """Labelled items. Item `i` has the index `indices[i]` in `source`, and its class is called `classes[labels[i]]`.

    `superclasses` and `recordings` have one number an item, where the data has them. `roles` is [items, 2]: whether
    each is a query, and whether it is in the gallery. Without it every item is both.
    """

    source: Source
    indices: np.ndarray
    labels: np.ndarray
    classes: np.ndarray
    superclasses: np.ndarray | None = None
    recordings: np.ndarray | None = None
    roles: np.ndarray | None = None

    @staticmethod
    def unlabelled(source: Source, indices: np.ndarray) -> "Items":
        """Return items that are all of one nameless class."""
        return Items(source, indices, np.zeros(len(indices), np.int32), np.array([""]))

    def __len__(self) -> int:
        return len(self.indices)

    @property
    def class_sizes(self) -> np.ndarray:
        return np.bincount(self.labels)

    @property
    def relation(self) -> Relation:
        return "classes"

    @property
    def members(self) -> "Items":
        """All the items that a batch of these may hold."""
        return self

    def batch(self, chosen: np.ndarray, seed: int, step: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices in the source of a batch's inputs, and the labels that its loss gets."""
        return self.indices[chosen], self.labels[chosen].astype(np.int64)

    def count(self) -> dict[str, int]:
        """Return this part's entry of `sizes` in metrics.json."""
        return {"items": len(self), "classes": len(self.classes)}

    def summary(self) -> str:
        return f"{len(self):,} {self.source.modality.noun}s, {len(self.classes):,} classes"

    def subset(self, keep: np.ndarray) -> "Items":
        """Return the items picked by a mask or by indices, with their classes numbered afresh from 0."""
        present, labels = encode(self.labels[keep])
        others = (
            None if column is None else column[keep] for column in (self.superclasses, self.recordings, self.roles)
        )
        return Items(self.source, self.indices[keep], labels, self.classes[present], *others)

    def with_variants(self) -> "Items":
        """Return what the sampler draws from: every item in each variant, with each variant as a class of its own."""
        variants = self.source.modality.variants
        if list(variants) == [""]:
            return self
        classes, renumbered = encode([f"{name}{suffix}" for suffix in variants for name in self.classes.tolist()])
        shifts = np.arange(len(variants))[:, None]
        indices, labels = self.indices + shifts * len(self.source), renumbered[self.labels + shifts * len(self.classes)]
        # An alphabet on its side is another alphabet, and a video at another speed is another video.
        superclasses, recordings = (
            None if column is None else (column + shifts * (int(column.max()) + 1)).ravel()
            for column in (self.superclasses, self.recordings)
        )
        return Items(self.source, indices.ravel(), labels.ravel(), classes, superclasses, recordings)


TRAIN, VALIDATION, TEST = range(3)
PART_NAMES = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation", "dev"), VALIDATION),
    **dict.fromkeys(("test", "testing", "eval", "evaluation"), TEST),
}


class Templates(NamedTuple):
    """The members of templates: each one's item, template, medium (such as a video) and weight.

    The members of an `enrolled` model count the same, whatever the lengths of their embeddings.
    """

    items: np.ndarray
    templates: np.ndarray
    media: np.ndarray
    weights: np.ndarray
    enrolled: bool = False

    @property
    def first_items(self) -> np.ndarray:
        """The index of one item of each template."""
        return self.items[np.unique(self.templates, return_index=True)[1]]


@dataclass(frozen=True, eq=False)
class Trials:
    """A trial list. Trial `t` is `names[left[t]]` against `names[right[t]]`. A list without labels has no `targets`.

    `folds` is the number of equal parts that the list says it has. Name `i` is item `i`, or else template `i`.
    """

    names: np.ndarray
    left: np.ndarray
    right: np.ndarray
    targets: np.ndarray | None
    folds: int | None = None
    templates: Templates | None = None

    def among(self, keep: np.ndarray) -> "Trials":
        """Return the trials between the items that a mask keeps. Folds are equal parts, so any lost trial ends them."""
        if (templates := self.templates) is not None:
            items, owners, media, weights = (column[keep[templates.items]] for column in templates[:4])
            items, keep = (keep.cumsum() - 1)[items], np.isin(np.arange(len(self.names)), owners)
            templates = Templates(items, (keep.cumsum() - 1)[owners], media, weights, templates.enrolled)
        kept, numbers = keep[self.left] & keep[self.right], keep.cumsum() - 1
        targets = None if self.targets is None else self.targets[kept]
        folds = self.folds if kept.all() else None
        return Trials(self.names[keep], numbers[self.left[kept]], numbers[self.right[kept]], targets, folds, templates)

    @property
    def named_pairs(self) -> tuple[np.ndarray, np.ndarray]:
        return self.names[self.left], self.names[self.right]

    @property
    def digest(self) -> bytes:
        columns = [self.left, self.right] + ([] if self.targets is None else [self.targets])
        members = b"" if self.templates is None else np.stack(self.templates[:4]).astype("<f8").tobytes()
        return hashlib.sha256(np.stack(columns).astype("<i4").tobytes() + members).digest()


@dataclass(frozen=True, eq=False, kw_only=True)
class EvaluationSet(Items):
    """Held-out items that are scored together.

    Args:
        flip: Its protocol adds the embedding of each mirror image, whatever `evaluation.flip` says.
        threshold_grid: Its accuracy over folds is insightface's, with thresholds from a fixed grid.
        verifies: It has no trials, but stands in for a trial list, so verification is what counts.
        impostors_within_superclass: Only two classes of one superclass make an impostor pair.
    """

    name: str
    trials: Trials | None = None
    flip: bool = False
    threshold_grid: bool = False
    verifies: bool = False
    impostors_within_superclass: bool = False

    @classmethod
    def of(cls, items: Items, name: str, trials: Trials | None = None) -> "EvaluationSet":
        return cls(**vars(items), name=name, trials=trials)

    def summary(self) -> str:
        if self.trials is None or len(self.classes) > 1:
            return super().summary()
        return f"{len(self):,} {self.source.modality.noun}s, {len(self.trials.left):,} trials"


Reason = Literal["unlabelled", "silent", "copies", "leaks", "trained_on"]


class LeftOut(NamedTuple):
    """Items of a source that are in no part, and why."""

    reason: Reason
    source: Source
    indices: np.ndarray


def count_by_reason(left_out: Iterable[LeftOut]) -> dict[str, int]:
    counts = dict.fromkeys(REASONS, 0)
    for reason, _, indices in left_out:
        counts[reason] += len(indices)
    return counts


@dataclass(frozen=True, eq=False)
class Corpus:
    """A dataset's items, before they are split.

    Args:
        parts: TRAIN, VALIDATION or TEST for each item, where the data comes already divided.
        conventional: The division is only a custom for `classes` splits, so an `items` split sets it aside.
        trials: The lists of the parts that have one. Such a part has only the items that its list names.
        known_as: The real names of classes that go by a code, to find the same person in two datasets.
        skipped: The paths of files that were left out as unreadable, and why.
        test_sets: Sets to test on, each with a source of its own. The first stands in for a missing test part.
        validation_set: Such a set, in place of a validation part.
        own_labels: Where classes are called `superclass/label`, the label that the data has for each.
        recording_names: For each item of the source, a number for its recording's own name, or -1 if it has none.
        left_out: The items that were removed from it, and why.
        judgements: Where the data has pairs, they say which items match and which part each is in.
    """

    items: Items
    parts: np.ndarray | None = None
    conventional: bool = False
    trials: Mapping[int, Trials] = field(default_factory=dict)
    known_as: Mapping[str, str] = field(default_factory=dict)
    skipped: Mapping[str, str] = field(default_factory=dict)
    test_sets: Sequence[EvaluationSet] = ()
    validation_set: EvaluationSet | None = None
    own_labels: Mapping[str, object] = field(default_factory=dict)
    recording_names: np.ndarray | None = None
    left_out: Sequence[LeftOut] = ()
    judgements: Judgements | None = None

    @classmethod
    def empty(cls, source: Source) -> "Corpus":
        nothing = np.zeros(0, np.int32)
        return cls(Items(source, nothing, nothing, nothing))

    @property
    def named_sets(self) -> list[EvaluationSet]:
        return [items for items in (self.validation_set, *self.test_sets) if items is not None]

    @property
    def sets(self) -> list[Items]:
        return [self.items, *self.named_sets]

    @property
    def given_parts(self) -> np.ndarray:
        """A copy of `parts`, with every item for training where the data comes undivided."""
        return np.full(len(self.items), TRAIN) if self.parts is None else self.parts.copy()

    @property
    def named_recordings(self) -> np.ndarray | None:
        """A number for the name of each item's recording or camera, whatever its class, or -1 if it has none."""
        return self.items.recordings if self.recording_names is None else self.recording_names[self.items.indices]

    def recordings_by_class(self) -> np.ndarray:
        """Return each item's recording. A name counts within its class, and an item without one is on its own."""
        items, names = self.items, self.named_recordings
        alone = -1 - np.arange(len(items))
        return dense(
            alone if names is None else np.where(names < 0, alone, items.labels.astype(np.int64) << 32 | names)
        )

    def read_from(self, sources: Mapping[Source, Source]) -> "Corpus":
        """Return the corpus with each of these sources replaced."""
        items, *named = (replace(each, source=sources.get(each.source, each.source)) for each in self.sets)
        validation = named.pop(0) if self.validation_set else None
        return replace(self, items=items, validation_set=validation, test_sets=named)  # type: ignore[arg-type]

    def subset(self, keep: np.ndarray) -> "Corpus":
        """Return the corpus as if only the items of this mask had been there."""
        items = self.items.subset(keep)
        groups = [None if column is None else encode(column)[1] for column in (items.superclasses, items.recordings)]
        items = replace(items, superclasses=groups[0], recordings=groups[1])
        if self.parts is None:
            return replace(self, items=items)
        parts = self.parts[keep]
        trials = {part: listed.among(keep[self.parts == part]) for part, listed in self.trials.items() if part in parts}
        return replace(self, items=items, parts=parts, trials=trials)
