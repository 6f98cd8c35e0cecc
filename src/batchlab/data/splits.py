"""Dividing a corpus into training, validation and test items."""

import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any, Literal

import numpy as np

from batchlab.class_names import Sameness
from batchlab.data import leaks
from batchlab.data.contents import Contents
from batchlab.data.corpus import TEST, TRAIN, VALIDATION, Corpus, EvaluationSet, Items, LeftOut, count_by_reason
from batchlab.data.fingerprints import fingerprints
from batchlab.data.holding_out import Draws, ValidationDraw
from batchlab.data.inventory import Inventory
from batchlab.data.like_test import groups_like_test, scored_like_test
from batchlab.data.modality import Modality
from batchlab.data.source import SILENT, Source
from batchlab.errors import UserError, first_few
from batchlab.findings import REASONS, left_out_in_words
from batchlab.training_record import TrainingRecord

log = logging.getLogger(__name__)

SplitKind = Literal["classes", "items"]
FEW_CLASSES = 20
"""Below this many classes, too few could be held out to say much, so `auto` splits the items."""
FEWEST_TO_SPLIT = 6
"""Two classes for each part."""
MANY_ITEMS = 200_000
LEFT_OUT = 3
"""The part that a fingerprint gives to a held-out item that is not scored."""


@dataclass(frozen=True)
class Safeguards:
    """The knowledge that keeps a split from leaking. Without it, a corpus is split as batchlab 0.1 split it.

    Args:
        contents: Without them, no copies are known.
        keeps_recordings: A recording, and a file that several items are cut from, stay in one part.
        shared_names: Whether classes of two origins are the same, where they share a name such as `7`.
        trained: What the model was trained on before.
    """

    contents: Contents | None = None
    keeps_recordings: bool = True
    shared_names: Sameness = "ask"
    trained: TrainingRecord = field(default_factory=TrainingRecord)


@dataclass(frozen=True)
class Splits:
    """The parts of a corpus. `test` is the dataset's own test data, or without any, the first of the `test_sets`.

    Args:
        shared_fingerprint: Where the validation part was drawn from the training data, one that all draws share.
        own_modality: The dataset's, where `test` is not from it.
        left_out_trials: The number of trials of its lists that are not scored.
        training: The digests of the training classes and items.
    """

    by: SplitKind | Literal["pairs"]
    train: Items | None
    validation: EvaluationSet | None
    test: EvaluationSet
    fingerprint: str
    skipped: Mapping[str, str] = field(default_factory=dict)
    test_sets: Sequence[EvaluationSet] = ()
    shared_fingerprint: str | None = None
    own_modality: Modality | None = None
    left_out: Sequence[LeftOut] = ()
    left_out_trials: int = 0
    training: TrainingRecord = field(default_factory=TrainingRecord)

    @property
    def modality(self) -> Modality:
        return self.own_modality or self.test.source.modality

    @property
    def held_out(self) -> list[EvaluationSet]:
        return [items for items in dict.fromkeys((self.validation, self.test, *self.test_sets)) if items]

    def describe(self) -> dict[str, Any]:
        parts = {"train": self.train, "validation": self.validation, "test": self.test}
        sizes = {name: part.count() for name, part in parts.items() if part}
        digests = {"fingerprint": self.fingerprint, "shared_fingerprint": self.shared_fingerprint}
        left_out = count_by_reason(self.left_out) | {"trials": self.left_out_trials}
        return digests | {"split": self.by, "sizes": sizes, "skipped": len(self.skipped), "left_out": left_out}

    def summary(self) -> list[str]:
        """Return a line for the size of each part, and one for the items that were left out."""
        parts = [("train", self.train), *((items.name, items) for items in self.held_out)]
        lines = [f"{name}: {items.summary()}" for name, items in parts if items]
        return [*lines, *filter(None, [left_out_in_words(count_by_reason(self.left_out))])]

    def read_from(self, sources: Mapping[Source, Source]) -> "Splits":
        """Return the splits with each of these sources replaced."""

        @cache  # So that a set in two places stays one.
        def moved(items: Any) -> Any:
            return items and replace(items, source=sources.get(items.source, items.source))

        parts = {name: moved(getattr(self, name)) for name in ("train", "validation", "test")}
        left_out = [each._replace(source=sources.get(each.source, each.source)) for each in self.left_out]
        return replace(self, test_sets=list(map(moved, self.test_sets)), left_out=left_out, **parts)


def split_corpus(
    corpus: Corpus,
    split: SplitKind | Literal["auto"] = "auto",
    split_seed: int = 0,
    validation: float = 0.15,
    test: float = 0.2,
    draw: ValidationDraw = ValidationDraw(),  # noqa: B008
    safeguards: Safeguards | None = Safeguards(),
    is_trained: bool = False,
) -> Splits:
    """Hold out whatever the corpus does not bring itself, and leave out what would leak.

    Args:
        split: `classes` holds out whole classes. `items` holds out the same share of every class.
        validation: The share of what is left after the test data. 0 for none.
        test: The share of all the data.
        is_trained: The model is trained already and knows its classes, so it needs no training items. No run
            is made of these splits, so they get no fingerprint.
    """
    parts, by = corpus.given_parts, split_kind(corpus, split)
    if by == "items" and corpus.conventional:
        parts[:] = TRAIN
    contents = (safeguards and safeguards.contents) or Contents.unknown(sum(map(len, corpus.sets)))
    table = Inventory(corpus, parts, contents, safeguards is not None and safeguards.keeps_recordings)
    if split == "auto" and by == "items" and not parts.any() and _has_one_recording_a_class(table):
        by = "classes"

    with _counting_what_is_left_out(table):
        barred = _guard(table, by, safeguards) if safeguards else np.zeros(len(table), bool)
        draws = Draws(table, by == "classes", barred, split_seed, by_name=safeguards is not None)
        draws_validation = validation > 0 and not table.of_part(VALIDATION).any()
        if draw.like_test and draws_validation and not barred.any():
            draws = replace(draws, together=groups_like_test(table, by == "classes", draw.folds))
        if test > 0 and table.of_part(TRAIN).any() and TEST not in table.parts:
            table.parts[draws.share(TEST, test, then=validation * draws_validation)] = TEST
        if safeguards:
            leaks.leave_out_shared_items(table, by == "classes")
        shared = _draw_validation(draws, validation * (draws_validation and table.of_part(TRAIN).any()), draw)
        if safeguards:
            leaks.leave_out_shared_items(table, by == "classes")
        if safeguards and by == "items":  # A class may have lost its last training item as a copy of another's.
            drawn = np.r_[table.parts[: len(parts)] != parts, np.zeros(len(table) - len(parts), bool)]
            table.leave_out(drawn & ~table.classes_with(table.of_part(TRAIN))[table.labels], "leaks")

        splits = _splits(table, by, safeguards is not None)
        if draw.like_test and draws_validation and by == "classes" and splits.validation is not None:
            splits = replace(splits, validation=scored_like_test(splits.validation, splits.test))
        if TRAIN in parts and splits.train is None and not is_trained:
            raise UserError("No item is left to train on. Give training data that is not in the held-out data too.")
        if VALIDATION in table.parts and splits.validation is None:
            raise UserError("No item is left to validate on. Give other items, or use validation=0.15 to draw some.")
        for scored in splits.held_out:
            if by == "classes" or scored.source is not corpus.items.source:
                _check_has_pairs(scored)
            elif not is_trained:
                _check_was_trained_on(scored, splits.train)
    for name, part in (("validation", VALIDATION), ("test", TEST)):
        if part not in parts and (count := table.of_part(part)[: len(parts)].sum()) > MANY_ITEMS:
            log.info(
                f"The {name} part has {count:,} items, and each is ranked against all the others, which is slow. "
                f"dataset.{name}=0.002 would hold out less."
            )
    if is_trained:
        return splits
    of_parts = fingerprints(corpus)
    shared_fingerprint = None if shared is None else of_parts(shared)
    return replace(splits, fingerprint=of_parts(_recorded_parts(table)), shared_fingerprint=shared_fingerprint)


def _guard(table: Inventory, by: SplitKind, safeguards: Safeguards) -> np.ndarray:
    """Clean the parts that came with the data. Returns the items that can't be held out."""
    leaks.leave_out_silence_and_repeats(table)
    trained = np.zeros(len(table), bool)
    if safeguards.trained:
        trained = leaks.trained_on(table, safeguards.trained, safeguards.shared_names, by == "classes")
        table.leave_out(trained & (table.parts != TRAIN), "trained_on")
    if by == "classes":
        leaks.leave_out_shared_classes(table, safeguards.shared_names)
    leaks.leave_out_shared_items(table, by == "classes")
    return trained


def _draw_validation(draws: Draws, share: float, draw: ValidationDraw) -> np.ndarray | None:
    """Draw the validation part. If other seeds would draw another, return the parts that stand for all draws."""
    table, seed = draws.table, [] if draw.seed is None else [draw.seed]
    if not share:
        if draw.folds is not None:
            raise UserError(
                f"cv_folds={draw.folds} takes the validation data from the training data, and here that is given, or "
                "there is none. Use cv_folds=null, or validation=0.15 on data without a validation part."
            )
        if draw.seed is not None:
            log.info("dataset.validation_seed changes nothing: no validation part is drawn here.")
        return None
    before = _recorded_parts(table)
    if draw.folds is None:
        # The usual draw stands for all, so that runs without a `validation_seed` are compared with the others.
        if not (usual := draws.share(VALIDATION, share)).any():
            return None
        drawn = draws.share(VALIDATION, share, *seed) if seed else usual
        shared = None if draws.leaves_no_choice(drawn) else np.where(usual[: len(before)], VALIDATION, before)
    else:
        drawn, shared = draws.fold(draw.folds, draw.fold, *seed), np.where(before == TRAIN, -draw.folds, before)
    table.parts[drawn] = VALIDATION
    return shared


def _recorded_parts(table: Inventory) -> np.ndarray:
    """Return each item's part for the fingerprint. It ignores what training leaves out, which scoring need not read."""
    return np.where(table.kept | (table.parts == TRAIN), table.parts, LEFT_OUT)[: len(table.corpus.items)].astype(int)


def _splits(table: Inventory, by: SplitKind, guarded: bool) -> Splits:
    corpus = table.corpus
    held_out = table.held_out(partial(_as_scored, table, by) if guarded else lambda items, _: items)
    lost = 0
    for key, trials in [*corpus.trials.items(), *((each, each.trials) for each in corpus.named_sets)]:
        left = held_out[key].trials if key in held_out else None
        if trials is not None and left is not None and (missing := len(trials.left) - len(left.left)):
            lost += missing
            if not len(left.left):
                del held_out[key]
                continue
            warnings.warn(
                f"{missing:,} of the {len(trials.left):,} {held_out[key].name} trials would leak, and are left out. "
                "The scores don't compare with those of the whole list.",
                stacklevel=2,
            )
    if TEST not in table.parts:
        raise UserError(
            "All the data is for validation, and none is left to test on. Add more, or use validation=none."
        )
    if any(key not in held_out for key in (*corpus.test_sets, *[TEST] * (TEST in table.parts[: len(corpus.items)]))):
        raise UserError("Nothing of the test data is left to score. Give items that the model has not met.")

    test_sets, train = [held_out[each] for each in corpus.test_sets], table.of_part(TRAIN)
    classes, digests = table.classes_with(train), np.r_[table.digests[train], table.file_digests[train]]
    return Splits(
        by=by,
        train=table.train(),
        validation=held_out.get(VALIDATION, held_out.get(corpus.validation_set)),
        test=held_out.get(TEST) or test_sets[0],
        fingerprint="",
        skipped=corpus.skipped,
        test_sets=test_sets,
        own_modality=None if TEST in held_out else corpus.items.source.modality,
        left_out=table.left_out,
        left_out_trials=lost,
        training=TrainingRecord(
            np.union1d(table.names[classes], table.real_names[classes]), digests[(digests != 0) & (digests != SILENT)]
        ),
    )


def _as_scored(table: Inventory, by: SplitKind, items: EvaluationSet, indices: np.ndarray) -> EvaluationSet:
    """Return a set with the groups within which no pair is a match: recordings, copies, and spans of one file."""
    items, mask = leaks.without_self_trials(items, table.copies[indices]), np.zeros(len(table), bool)
    mask[indices] = True
    recordings, copies = (table.count_by_class(groups, mask) for groups in (table.recordings, table.copies_in_class))
    if by == "classes" and items.roles is None and recordings.max() < 2 <= copies.max():
        if items.trials is None:
            warnings.warn(
                f"No {items.name} class has two recordings, so the scores tell how well items match within one. "
                "Expect worse between recordings.",
                stacklevel=2,
            )
        return replace(items, recordings=table.copies_in_class[indices] if copies.sum() < len(indices) else None)
    if items.recordings is None and recordings.sum() == len(indices):
        return items
    if by == "classes" and items.trials is None and copies.max() < 2 <= items.class_sizes.max():
        raise UserError(
            f"The items of each {items.name} class are copies of each other. Add others. If they are not, use "
            "keep_together=[recordings]."
        )
    return replace(items, recordings=table.recordings[indices])


@contextmanager
def _counting_what_is_left_out(table: Inventory) -> Iterator[None]:
    """Add the counts of left-out items to an error, since they may be why too little data remains."""
    try:
        yield
    except UserError as error:
        counts = {reason: count for reason, count in count_by_reason(table.left_out).items() if count}
        if not counts:
            raise
        listed = "".join(f"\n  {count:,} {REASONS[reason]}" for reason, count in counts.items())
        ways_out = {
            "leaks": "If the parts share only names, use shared_names=different for classes, or "
            "keep_together=[near_copies] for recordings.",
            "trained_on": "If the classes share only their names with those, use shared_names=different.",
        }
        hints = "".join(f"\n{way_out}" for reason, way_out in ways_out.items() if reason in counts)
        raise UserError(f"{error} These items were left out:{listed}{hints}") from error


def split_kind(corpus: Corpus, split: SplitKind | Literal["auto"]) -> SplitKind:
    """Return what `split` stands for, as far as the labels tell."""
    if split != "auto":
        return split
    parts = corpus.given_parts
    if TEST in corpus.trials or (corpus.test_sets and TEST not in parts):
        return "classes"
    items = corpus.items
    given = items.labels[parts != TRAIN]
    if len(given):
        return "items" if np.isin(given, items.labels[parts == TRAIN]).all() else "classes"
    return "items" if len(items.classes) < FEW_CLASSES else "classes"


def _has_one_recording_a_class(table: Inventory) -> bool:
    """Return True if classes have several items, and none has two recordings to split them by."""
    units, copies = (table.count_by_class(groups, table.kept) for groups in (table.units, table.copies_in_class))
    return bool(units.max() < 2 and (copies > 1).sum() >= FEWEST_TO_SPLIT)


def _check_was_trained_on(scored: EvaluationSet, train: Items | None) -> None:
    seen = np.isin(scored.classes, [] if train is None else train.classes)
    if not seen.all():
        raise UserError(
            f"split=items scores the classes that it trained on, but the training data lacks the {scored.name} "
            f"classes {first_few(scored.classes[~seen])}. Use split=classes."
        )
    if train is not None and len(train.classes) < 2:
        raise UserError(f"All items have the class {train.classes[0]}. Give data of at least 2 classes.")


def _check_has_pairs(scored: EvaluationSet) -> None:
    if scored.trials is None and (len(scored.classes) < 2 or scored.class_sizes.max() < 2):
        raise UserError(
            f"The {scored.name} data has {len(scored.classes)} classes and at most {scored.class_sizes.max()} items "
            "in one. Scoring needs at least 2 classes, and 2 items in one of them: add some."
        )
