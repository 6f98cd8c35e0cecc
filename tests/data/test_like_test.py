"""Validation data that is held out and scored as the given test data is."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

import batchlab
from batchlab.data import in_memory
from batchlab.data.corpus import TEST, TRAIN, Trials
from batchlab.data.holding_out import ValidationDraw
from batchlab.data.splits import split_corpus
from batchlab.evaluation.pairs import choose_pairs
from tests.support import splits_of

LABELS = np.repeat(np.arange(120), 6)
VECTORS = np.random.default_rng(0).normal(size=(len(LABELS), 4))


def corpus(tested, **columns):
    return replace(in_memory(VECTORS, LABELS, **columns), parts=np.where(tested, TEST, TRAIN))


def shared(splits, column):
    return set(column[splits.train.indices]) & set(column[splits.validation.indices])


@pytest.mark.parametrize("column", ["superclass", "recordings"])
def test_classes_are_held_out_by_the_groups_that_the_test_data_has_to_itself(column):
    groups = LABELS // 6
    data = corpus(groups >= 16, **{column: groups if column == "superclass" else 2 * groups + np.arange(720) % 2})
    drawn = [splits_of(f"dataset.validation_seed={seed}", data=data) for seed in range(4)]
    assert [(shared(splits, groups), len(splits.validation.classes)) for splits in drawn] == [(set(), 12)] * 4
    assert len({splits.fingerprint for splits in drawn}) > 2
    assert len({splits.shared_fingerprint for splits in drawn}) == 1
    assert shared(splits_of("dataset.validation_like_test=false", data=data), groups)

    folds = [splits_of("dataset.cv_folds=4", f"dataset.cv_fold={fold}", data=data) for fold in range(4)]
    assert not any(shared(splits, groups) for splits in folds)
    assert sorted(np.concatenate([splits.validation.classes for splits in folds])) == list(range(96))


def test_known_classes_are_validated_on_a_camera_of_their_own():
    cameras = np.arange(720) % 6
    splits = splits_of(data=corpus(cameras == 5, recordings=cameras))
    assert (splits.by, shared(splits, cameras), len(splits.validation)) == ("items", set(), 120)
    assert len(splits.train.classes) == 120


@pytest.mark.parametrize(
    "superclass",
    [LABELS % 20, np.where(LABELS < 96, LABELS // 48, 2), LABELS],
    ids=["shared with the test data", "too large", "one for each class"],
)
def test_other_superclasses_change_nothing(superclass):
    data = corpus(LABELS >= 96, superclass=superclass)
    assert splits_of(data=data).fingerprint == splits_of("dataset.validation_like_test=false", data=data).fingerprint


def test_the_largest_share_still_leaves_classes_to_train_on():
    splits = split_corpus(
        corpus(LABELS >= 96, superclass=LABELS // 24), validation=0.95, draw=ValidationDraw(like_test=True)
    )
    assert (len(splits.train.classes), len(splits.validation.classes)) == (24, 72)


@pytest.mark.parametrize("within", [True, False])
def test_a_test_trial_list_makes_validation_a_verification_with_impostors_of_its_kind(within, tmp_path):
    sexes, tested = LABELS % 2, np.flatnonzero(LABELS >= 96)
    left, right = np.array(list(combinations(range(len(tested)), 2))).T
    kept = (sexes[tested[left]] == sexes[tested[right]]) | (not within)
    left, right = left[kept], right[kept]
    trials = Trials(tested.astype(str), left, right, LABELS[tested[left]] == LABELS[tested[right]])
    data = replace(corpus(LABELS >= 96, superclass=sexes), trials={TEST: trials})

    result = batchlab.train("trainer.steps=0", data=data, folder=tmp_path)
    held_out = splits_of(data=data).validation.indices
    impostors = [(a, b) for a, b in combinations(held_out, 2) if LABELS[a] != LABELS[b]]
    expected = sum(sexes[a] == sexes[b] or not within for a, b in impostors)
    assert (result["monitor"], result["protocol"]["validation"]["impostor_pairs"]) == ("eer", expected)


@pytest.mark.parametrize("most", [10**6, 200])
def test_impostors_within_superclasses_by_brute_force(most):
    labels = np.random.default_rng(0).integers(12, size=60)
    pairs = choose_pairs(labels, None, most, 0, balanced=True, superclasses=labels % 3)
    found = {(min(pair), max(pair)) for pair in zip(pairs.left, pairs.right, strict=True)}
    allowed = {(a, b) for a, b in combinations(range(60), 2) if labels[a] % 3 == labels[b] % 3}
    assert found == allowed if most > len(allowed) else found < allowed
    assert (pairs.targets == (labels[pairs.left] == labels[pairs.right])).all()
