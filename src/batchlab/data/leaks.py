"""Leaving out what would make a held-out score too good. Items leave the earlier of two parts."""

import logging
import warnings
from dataclasses import replace

import numpy as np

from batchlab.class_names import Sameness
from batchlab.data.corpus import TEST, TRAIN, VALIDATION, EvaluationSet, Trials
from batchlab.data.inventory import Inventory
from batchlab.data.source import SILENT
from batchlab.errors import UserError, first_few
from batchlab.labels import dense
from batchlab.training_record import TrainingRecord

log = logging.getLogger(__name__)


def leave_out_silence_and_repeats(table: Inventory) -> None:
    """Keep one of a class's exact copies in each part. A trial list is scored as given, so its items all stay."""
    silent = table.digests == SILENT
    table.leave_out(silent & ~table.listed, "silent")
    if count := np.count_nonzero(silent & table.listed):
        warnings.warn(
            f"{count:,} clips of a trial list are silent or too short to tell of a speaker. It is scored as given.",
            stacklevel=2,
        )
    copied = np.flatnonzero((np.bincount(table.copies)[table.copies] > 1) & ~table.listed)
    if len(copied):
        roles = table.corpus.items.roles
        keys = [table.digests, table.labels, table.parts, *([] if roles is None else roles.T)]
        distinct = np.unique(np.column_stack([dense(key[copied]) for key in keys]), axis=0, return_index=True)[1]
        table.leave_out(np.isin(np.arange(len(table)), np.delete(copied, distinct)), "copies")


def leave_out_shared_items(table: Inventory, by_classes: bool) -> None:
    """Take out of training, and then of validation, each item whose copy, recording or file is in a later part."""
    for groups in (table.copies, table.units):
        table.leave_out(_shared_with_later_part(table, groups), "leaks")
    if table.files is not None:
        shared = _shared_with_later_part(table, table.files)
        # Other speakers of a test speaker's meeting tell nothing of that one, so they are not worth most of a part.
        if not by_classes or all(2 * (shared & own).sum() <= own.sum() for own in map(table.of_part, range(TEST))):
            table.leave_out(shared, "leaks")


def leave_out_shared_classes(table: Inventory, answer: Sameness) -> None:
    """Keep each class only in the last of the parts that have it, for a split by classes that comes with the data."""
    has_classes = np.ones(len(table), bool)
    for _, items, rows in table.given_sets():
        has_classes[rows] = items.trials is None or _bears_out_classes(items, items.trials)
    for part, name in ((TRAIN, "training"), (VALIDATION, "validation")):
        own, later = table.of_part(part), table.kept & (table.parts > part)
        if part == VALIDATION:  # The folders of two lists may have one name, such as wav, and be no classes.
            later &= has_classes
        if own.any() and later.any():
            named = table.classes_with(own) & np.isin(table.real_names, table.real_names[table.classes_with(later)])
            copied = table.classes_with(own & np.isin(table.copies, table.copies[later]))
            same = _same_by_name(table, named, copied, answer, f"{name} classes have the names of held-out classes")
            table.leave_out(own & same[table.labels], "leaks")


def trained_on(table: Inventory, record: TrainingRecord, answer: Sameness, by_classes: bool) -> np.ndarray:
    """Return a mask of the items that are not new to a model with this record, and so must not be scored."""
    judged = np.ones(len(table), bool)
    for _, items, rows in table.given_sets():  # Trials without labels get no metrics, and need every score.
        judged[rows] = items.trials is None or items.trials.targets is not None
    known = judged & (np.isin(table.digests, record.items) | np.isin(table.file_digests, record.items))
    if by_classes:
        named = np.isin(table.names, record.classes) | np.isin(table.real_names, record.classes)
        named &= table.classes_with(judged)
        fault = "classes have the names of classes that the model was trained on"
        same = _same_by_name(table, named, table.classes_with(known), answer, fault)
        renamed = 2 * np.bincount(table.labels, known) > np.bincount(table.labels)
        known |= (same | renamed)[table.labels]
    for groups in (table.copies, table.units):
        known |= np.isin(groups, groups[known])
    return known & judged


def without_self_trials(items: EvaluationSet, copies: np.ndarray) -> EvaluationSet:
    """Leave out the trials that test an item, or its copy, against a model which was enrolled from it."""
    trials = items.trials
    if trials is None or trials.targets is None or trials.templates is None or not trials.templates.enrolled:
        return items
    from scipy.sparse import csr_array

    members = trials.templates
    holds = csr_array((np.ones(len(members.items)), (members.templates, dense(copies)[members.items])))
    kept = (holds[trials.left] * holds[trials.right]).sum(axis=1) == 0
    if kept.all():
        return items
    columns = {name: getattr(trials, name)[kept] for name in ("left", "right", "targets")}
    return replace(items, trials=replace(trials, folds=None, **columns))


def _shared_with_later_part(table: Inventory, groups: np.ndarray) -> np.ndarray:
    """Return a mask of the items whose group has an item in a later part."""
    last = np.zeros(len(table), np.int8)
    for part in (VALIDATION, TEST):
        last[groups[table.of_part(part)]] = part
    return table.kept & (table.parts < last[groups])


def _bears_out_classes(items: EvaluationSet, trials: Trials) -> bool:
    labels = items.labels if trials.templates is None else items.labels[trials.templates.first_items]
    return trials.targets is not None and bool(((labels[trials.left] == labels[trials.right]) == trials.targets).all())


def _same_by_name(table: Inventory, named: np.ndarray, copied: np.ndarray, answer: Sameness, fault: str) -> np.ndarray:
    """Return the `named` classes that are the same as their namesakes. A `copied` class shares an item with one."""
    if answer == "different":
        return np.zeros_like(named)
    if answer == "ask" and not (named & copied).any() and (numbered := table.numbered(named)):
        raise UserError(
            f"{named.sum():,} {fault}, which may be chance: {first_few(numbered)}. If they are the same, use "
            "shared_names=same, which keeps them from being both trained on and scored. If they are other classes, use "
            "shared_names=different."
        )
    return named
