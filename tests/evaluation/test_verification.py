from itertools import combinations

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.stats import chisquare
from sklearn.metrics import auc, roc_curve

from batchlab.evaluation import verification_metrics
from batchlab.evaluation.pairs import choose_pairs
from batchlab.evaluation.verification import corners


def test_cases_by_hand():
    found = verification_metrics([0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2], [1, 1, 0, 1, 0, 1, 0, 0], [0, 0.25], 0.5)
    assert found == {"eer": 0.25, "min_dcf": 0.5, "tar_at_far_0": 0.5, "tar_at_far_0.25": 0.75}
    assert list(verification_metrics([2, 1], [True, False], [0]).values()) == [0, 0, 1]
    assert list(verification_metrics([1, 2], [True, False], [0]).values()) == [1, 1, 0]
    assert list(verification_metrics([1, 1, 1], [1, 0, 0], [0]).values()) == [0.5, 1, 0]


def test_a_true_accept_rate_is_null_at_a_rate_that_the_impostors_are_too_few_for():
    scores, targets = np.arange(110), np.arange(110) >= 100
    found = verification_metrics(scores, targets, [0.01, 0.009])
    assert (found["tar_at_far_0.01"], found["tar_at_far_0.009"]) == (1, None)
    assert verification_metrics(scores, targets, [0.009], min_false_accepts=0)["tar_at_far_0.009"] == 1


def test_the_two_conventions_of_eer_by_hand():
    # The ROC passes (false accepts, misses) = (1/3, 1/2) and then (1/3, 0).
    scores, targets = [5, 4, 3, 2, 1], [1, 0, 1, 0, 0]
    found = [verification_metrics(scores, targets, eer=convention)["eer"] for convention in ("interpolated", "closest")]
    assert found == pytest.approx([1 / 3, 1 / 2])


@pytest.mark.parametrize("decimals", [0, 1, 9], ids=["many ties", "some ties", "no ties"])
@pytest.mark.parametrize("seed", range(5))
def test_it_agrees_with_scikit_learn(seed, decimals):
    rng = np.random.default_rng(seed)
    targets = rng.random(500) < 0.3
    scores = (rng.normal(size=500) + 1.5 * targets).round(decimals)
    far, tar, _ = roc_curve(targets, scores, drop_intermediate=False)
    thresholds = [*scores, np.inf]
    costs = [0.05 * (scores[targets] < t).mean() + 0.95 * (scores[~targets] >= t).mean() for t in thresholds]
    expected = [brentq(lambda x: 1 - x - np.interp(x, far, tar), 0, 1), min(costs) / 0.05, tar[far <= 0.1].max()]
    assert list(verification_metrics(scores, targets, far=[0.1]).values()) == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize(
    ("scores", "targets", "message"),
    [
        ([1, 2], [1, 1], "both kinds"),
        ([1, np.nan], [1, 0], "NaN"),
        ([1, 2], [1, -1], "0 or 1"),
        ([1], [1, 0], "0 or 1"),
    ],
)
def test_input_with_no_answer_is_refused(scores, targets, message):
    with pytest.raises(ValueError, match=message):
        verification_metrics(scores, targets)


def as_set(pairs, labels):
    assert (pairs.targets == (labels[pairs.left] == labels[pairs.right])).all()
    found = {(min(a, b), max(a, b)) for a, b in zip(pairs.left.tolist(), pairs.right.tolist(), strict=True)}
    assert len(found) == len(pairs.left)
    return found


def test_all_pairs_are_scored_but_targets_from_one_recording():
    rng = np.random.default_rng(0)
    labels, recordings = rng.integers(0, 5, 40), rng.integers(0, 3, 40)
    everything = set(combinations(range(40), 2))
    assert as_set(choose_pairs(labels, None, 780, 0), labels) == everything
    same_take = {(a, b) for a, b in everything if labels[a] == labels[b] and recordings[a] == recordings[b]}
    pairs = choose_pairs(labels, recordings, 780, 0)
    assert as_set(pairs, labels) == everything - same_take
    assert pairs.describe()["targets_cross_recordings"]
    assert pairs.describe()["pairs"] == "all"
    one_take_each = choose_pairs(labels, labels, 780, 0)
    assert as_set(one_take_each, labels) == everything
    assert not one_take_each.describe()["targets_cross_recordings"]


def test_past_the_limit_the_sample_is_uniform_and_fixed_by_its_seed():
    labels = np.repeat([0, 1, 2], [2, 4, 6])
    samples = [choose_pairs(labels, None, 20, seed) for seed in range(300)]
    assert (
        samples[0].describe() | {"pairs": "sample", "target_pairs": 10, "impostor_pairs": 10} == samples[0].describe()
    )
    assert as_set(samples[0], labels) == as_set(choose_pairs(labels, None, 20, 0), labels)
    for kind, count in ((True, 22), (False, 44)):
        drawn = np.concatenate([(12 * s.left + s.right)[s.targets == kind] for s in samples])
        frequencies = np.unique(drawn, return_counts=True)[1]
        assert len(frequencies) == count
        assert chisquare(frequencies).pvalue > 1e-3


@pytest.mark.parametrize("levels", [2, 9, 1000])
def test_the_corners_are_points_of_the_whole_curve_and_lose_none_of_its_area(levels):
    rng = np.random.default_rng(levels)
    targets = rng.random(300) < 0.2
    scores = rng.integers(levels, size=300) + targets * (levels // 3)
    false_accepts, misses = corners(scores, targets)
    rates, hits, _ = roc_curve(targets, scores, drop_intermediate=False)
    assert set(zip(false_accepts.round(9), misses.round(9), strict=True)) <= set(
        zip(rates.round(9), (1 - hits).round(9), strict=True)
    )
    assert auc(false_accepts, 1 - misses) == pytest.approx(auc(rates, hits))
