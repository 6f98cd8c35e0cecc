"""How the test data that a corpus brings was held out and is scored, so that drawn validation data can follow it."""

from dataclasses import replace

import numpy as np

from batchlab.data.corpus import TEST, TRAIN, EvaluationSet
from batchlab.data.inventory import Inventory
from batchlab.labels import find_components

LARGEST_GROUP = 0.4
"""The share of the training data above which a group is too much to hold out."""


def groups_like_test(table: Inventory, by_classes: bool, folds: int | None) -> np.ndarray | None:
    """Return each item's group, where the test part has no superclass, camera or recording in common with training.

    None if it has, if there are no groups beyond those that stay together anyway, or if one group is too large.
    """
    corpus, own = table.corpus, len(table.corpus.items)
    train, test = (table.of_part(part)[:own] for part in (TRAIN, TEST))
    if not (train.any() and test.any()):
        return None
    columns = [corpus.items.superclasses if by_classes else None, corpus.named_recordings]
    apart = [each[train] for each in columns if each is not None and _are_apart(each[train], each[test])]
    if not apart:
        return None
    alone, usual = np.arange(train.sum()), (table.labels if by_classes else table.units)[:own][train]
    joined = find_components(usual, *(np.where(column < 0, alone, len(alone) + column) for column in apart))
    firsts = np.unique(usual, return_index=True)[1]
    sizes = np.bincount(joined[firsts] if by_classes else joined)
    if len(np.unique(joined)) == len(firsts) or sizes.max() > min(LARGEST_GROUP, 1 / (folds or 1)) * sizes.sum():
        return None
    groups = np.arange(len(table)) + len(table)
    groups[np.flatnonzero(train)] = joined
    return groups


def scored_like_test(validation: EvaluationSet, test: EvaluationSet) -> EvaluationSet:
    """Return drawn validation classes with the protocol of the test data, if that is a trial list."""
    if test.trials is None:
        return validation
    within = _has_impostors_within_superclasses(test) and _has_two_classes_in_a_superclass(validation)
    return replace(validation, flip=test.flip, verifies=True, impostors_within_superclass=within)


def _are_apart(train: np.ndarray, test: np.ndarray) -> bool:
    """Return True if the test items have names, and none that a training item has. -1 is no name."""
    named = test[test >= 0]
    return len(named) > 0 and not np.isin(named, train).any()


def _has_impostors_within_superclasses(test: EvaluationSet) -> bool:
    trials = test.trials
    if trials is None or trials.targets is None or trials.targets.all() or test.superclasses is None:
        return False
    sides = test.superclasses if trials.templates is None else test.superclasses[trials.templates.first_items]
    return len(np.unique(sides)) > 1 and bool((sides[trials.left] == sides[trials.right])[~trials.targets].all())


def _has_two_classes_in_a_superclass(items: EvaluationSet) -> bool:
    return items.superclasses is not None and len(np.unique(items.superclasses)) < len(items.classes)
