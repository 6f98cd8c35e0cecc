"""Dividing a corpus into training, validation and test items."""

import hashlib
import json
import re
import unicodedata
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any, Literal, NamedTuple

import numpy as np

from batchlab.data.corpus import TEST, TRAIN, VALIDATION, Corpus, EvaluationSet, Items, Trials
from batchlab.data.source import Kind, Source
from batchlab.errors import UserError, first_few
from batchlab.samplers.arrays import stable_order, starts_of
from batchlab.seeding import Purpose, stream

SplitKind = Literal["classes", "items"]
FEW_CLASSES = 20
"""Below this many classes, too few could be held out to say much, so `auto` splits the items."""
MANY_ITEMS = 200_000


@dataclass(frozen=True)
class Splits:
    """`test` is the dataset's own test data, or without any, the first of the `test_sets`.

    Args:
        shared_fingerprint: Where the validation part was drawn from the training data, one that all draws share.
        own_kind: The dataset's, where `test` is not from it.
    """

    by: SplitKind
    train: Items | None
    validation: EvaluationSet | None
    test: EvaluationSet
    fingerprint: str
    skipped: Mapping[str, str] = field(default_factory=dict)
    test_sets: Sequence[EvaluationSet] = ()
    shared_fingerprint: str | None = None
    own_kind: Kind | None = None

    @property
    def kind(self) -> Kind:
        return self.own_kind or self.test.source.kind

    @property
    def held_out(self) -> list[EvaluationSet]:
        return [items for items in dict.fromkeys((self.validation, self.test, *self.test_sets)) if items]

    def describe(self) -> dict[str, Any]:
        parts = {"train": self.train, "validation": self.validation, "test": self.test}
        sizes = {name: {"items": len(part), "classes": len(part.classes)} for name, part in parts.items() if part}
        fingerprints = {"fingerprint": self.fingerprint, "shared_fingerprint": self.shared_fingerprint}
        return fingerprints | {"split": self.by, "sizes": sizes, "skipped": len(self.skipped)}

    def read_from(self, sources: Mapping[Source, Source]) -> "Splits":
        """With each of these sources replaced."""

        @cache  # So that a set in two places stays one.
        def moved(items: Any) -> Any:
            return items and replace(items, source=sources.get(items.source, items.source))

        parts = {name: moved(getattr(self, name)) for name in ("train", "validation", "test")}
        return replace(self, test_sets=list(map(moved, self.test_sets)), **parts)


class ValidationDraw(NamedTuple):
    """Another validation part than the one that `split_seed` gives: drawn with `seed`, or one `fold` of `folds`."""

    seed: int | None = None
    folds: int | None = None
    fold: int = 0


def split_corpus(
    corpus: Corpus,
    split: SplitKind | Literal["auto"] = "auto",
    split_seed: int = 0,
    validation: float = 0.15,
    test: float = 0.2,
    draw: ValidationDraw = ValidationDraw(),  # noqa: B008
) -> Splits:
    """Hold out whatever the corpus does not bring itself.

    Args:
        split: `classes` holds out whole classes. `items` holds out the same share of every class.
        validation: The share of what is left after the test data. 0 for none.
        test: The share of all the data.
    """
    items = corpus.items
    parts = np.full(len(items), TRAIN) if corpus.parts is None else corpus.parts.copy()
    by = _choose(corpus, parts) if split == "auto" else split
    if by == "items" and corpus.conventional:
        parts[:] = TRAIN

    hold_out = _hold_out_classes if by == "classes" else _hold_out_items

    def with_part(part: int, choose: Callable[..., np.ndarray], *seed: int) -> np.ndarray:
        pool, drawn = np.flatnonzero(parts == TRAIN), parts.copy()
        drawn[pool[choose(items.labels[pool], rng=stream(split_seed, Purpose.SPLIT, part, *seed))]] = part
        return drawn

    if test > 0 and TRAIN in parts and TEST not in parts and not corpus.test_sets:
        parts = with_part(TEST, partial(hold_out, share=test, option="test"))
    shared = None
    if validation > 0 and TRAIN in parts and VALIDATION not in parts:
        choose = partial(hold_out, share=validation, option="validation")
        # The usual draw stands for all, so that runs from before `validation_seed` are compared with the others.
        shared = with_part(VALIDATION, choose) if draw.folds is None else np.where(parts == TRAIN, -draw.folds, parts)
        if draw.folds is not None:
            choose = partial(_fold_of_classes, by=by, folds=draw.folds, fold=draw.fold)
        parts = with_part(VALIDATION, choose, *([] if draw.seed is None else [draw.seed]))
    elif draw.folds is not None:
        raise UserError(
            f"cv_folds={draw.folds} takes the validation data from the training data, and here that is given, or "
            "there is none. Use cv_folds=null, or validation=0.15 on data without a validation part."
        )
    elif draw.seed is not None:
        warnings.warn("dataset.validation_seed changes nothing: no validation part is drawn here.", stacklevel=2)

    if TEST not in parts and not corpus.test_sets:
        raise UserError(
            "All the data is for validation, and none is left to test on. Add more, or use validation=none."
        )
    train = items.subset(parts == TRAIN) if TRAIN in parts else None
    held_out = {}
    for part, name in ((VALIDATION, "validation"), (TEST, "test")):
        if part in parts:
            held_out[part] = EvaluationSet.of(items.subset(parts == part), name, corpus.trials.get(part))
            check_scorable(by, held_out[part], train)
            if corpus.parts is None or part not in corpus.parts:
                _warn_if_huge(held_out[part])
    given = [
        held_out[part] for part in held_out if by == "classes" and corpus.parts is not None and part in corpus.parts
    ]
    for scored in corpus.test_sets:
        check_scorable("classes", scored, train)
    if train is not None:
        for scored in (*given, *corpus.test_sets):
            warn_of_overlap(scored, train.classes.tolist(), corpus.known_as)
    of_parts = _fingerprints(corpus)
    held = held_out.get(VALIDATION, corpus.validation_set), held_out.get(TEST) or corpus.test_sets[0]
    shared_fingerprint = None if shared is None else of_parts(shared)
    own_kind = None if TEST in held_out else items.source.kind
    return Splits(by, train, *held, of_parts(parts), corpus.skipped, corpus.test_sets, shared_fingerprint, own_kind)


def _warn_if_huge(drawn: EvaluationSet) -> None:
    if len(drawn) > MANY_ITEMS:
        warnings.warn(
            f"The {drawn.name} part has {len(drawn):,} items, and each is ranked against all the others, which is "
            f"slow. Hold out less, such as dataset.{drawn.name}=0.002.",
            stacklevel=3,
        )


def _fingerprints(corpus: Corpus) -> Callable[[np.ndarray], str]:
    """From each item's part to the fingerprint of the corpus, so divided. The data is read only once."""

    def contents(items: Items) -> bytes:
        return items.source.fingerprint(items.rows) + json.dumps(list(map(str, items.classes.tolist()))).encode()

    def labelling(items: Items, trials: Iterable[Trials]) -> bytes:
        columns = (items.labels, items.superclasses, items.recordings, items.roles)
        numbers = [column.astype("<i4").tobytes() for column in columns if column is not None]
        return b"".join([*numbers, *(listed.digest for listed in trials)])

    head = contents(corpus.items)
    tail = labelling(corpus.items, (corpus.trials[part] for part in sorted(corpus.trials)))
    for scored in filter(None, (*corpus.test_sets, corpus.validation_set)):
        tail += scored.name.encode() + contents(scored) + labelling(scored, filter(None, [scored.trials]))
    return lambda parts: hashlib.sha256(head + parts.astype("<i4").tobytes() + tail).hexdigest()[:16]


def pick_per_class(labels: np.ndarray, counts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A mask that picks `counts[c]` random items of each class `c`, or all that it has."""
    order = rng.permutation(len(labels))
    order = order[stable_order(labels[order])]
    place = np.empty(len(labels), dtype=np.int64)
    place[order] = np.arange(len(labels)) - starts_of(np.bincount(labels))[labels[order]]
    return place < counts[labels]


def _choose(corpus: Corpus, parts: np.ndarray) -> SplitKind:
    if TEST in corpus.trials or (corpus.test_sets and TEST not in parts):
        return "classes"
    items = corpus.items
    given = items.labels[parts != TRAIN]
    if len(given):
        return "items" if np.isin(given, items.labels[parts == TRAIN]).all() else "classes"
    return "items" if len(items.classes) < FEW_CLASSES else "classes"


def _hold_out_classes(labels: np.ndarray, share: float, option: str, rng: np.random.Generator) -> np.ndarray:
    sizes = np.bincount(labels)
    # A class of one item has no pair to score, so it is of more use in training.
    candidates = np.flatnonzero(sizes >= 2)
    count = max(2, round(share * len(candidates)))
    if count > len(candidates) or np.count_nonzero(sizes) - count < 2:
        none = ", or validation=none" if option == "validation" else ""
        raise UserError(
            f"{option}={share} holds out {count} classes and leaves at least 2 to train on, but there are only "
            f"{np.count_nonzero(sizes)}, {len(candidates)} of them with 2 items or more. "
            f"Use split=items{none}, or add data."
        )
    return np.isin(labels, rng.choice(candidates, count, replace=False))


def _fold_of_classes(labels: np.ndarray, by: SplitKind, folds: int, fold: int, rng: np.random.Generator) -> np.ndarray:
    if by != "classes":
        raise UserError(
            f"cv_folds={folds} holds out whole classes. Use split=classes, or vary validation_seed=0 instead."
        )
    candidates = np.flatnonzero(np.bincount(labels) >= 2)
    if len(candidates) < 2 * folds:
        raise UserError(
            f"cv_folds={folds} needs {2 * folds} training classes of 2 items or more, and there are {len(candidates)}. "
            "Use fewer folds, or add data."
        )
    return np.isin(labels, np.array_split(rng.permutation(candidates), folds)[fold])


def _hold_out_items(labels: np.ndarray, share: float, option: str, rng: np.random.Generator) -> np.ndarray:
    sizes = np.bincount(labels)
    counts = np.minimum(np.maximum(np.round(share * sizes), 1), sizes - 1)
    if counts.max() < 1:
        way_out = "Use validation=none, or add" if option == "validation" else "Add"
        raise UserError(f"No class has an item to spare for {option}={share}. {way_out} items to the classes.")
    return pick_per_class(labels, counts, rng)


def check_scorable(by: SplitKind, scored: EvaluationSet, train: Items | None) -> None:
    if by == "items":
        seen = np.isin(scored.classes, [] if train is None else train.classes)
        if not seen.all():
            raise UserError(
                f"split=items scores the classes that it trained on, but the training data lacks the {scored.name} "
                f"classes {first_few(scored.classes[~seen])}. Use split=classes."
            )
        if train is not None and len(train.classes) < 2:
            raise UserError(f"All items have the class {train.classes[0]}. Give data of at least 2 classes.")
        return
    if scored.trials is None and (len(scored.classes) < 2 or scored.class_sizes.max() < 2):
        raise UserError(
            f"The {scored.name} data has {len(scored.classes)} classes and at most {scored.class_sizes.max()} items "
            "in one. Scoring needs at least 2 classes, and 2 items in one of them: add some."
        )


def warn_of_overlap(scored: EvaluationSet, training_classes: Iterable[object], known_as: Mapping[str, str]) -> None:
    def spelling(label: object) -> str:
        """The same for `José_Díaz` and `jose diaz`."""
        plain = unicodedata.normalize("NFKD", known_as.get(str(label), str(label))).casefold()
        return re.sub(r"[\s_.-]+", " ", re.sub("[\u0300-\u036f]", "", plain)).strip()

    trained = set(map(spelling, training_classes))
    if seen := [label for label in scored.classes.tolist() if spelling(label) in trained]:
        warnings.warn(
            f"{len(seen):,} of the {len(scored.classes):,} {scored.name} classes have the name of a training class "
            f"({first_few(seen)}). If they are the same, {scored.name} data leaks into training, and its scores are "
            "optimistic. This compares names only, so it misses a person who is in both under two names.",
            stacklevel=3,
        )
