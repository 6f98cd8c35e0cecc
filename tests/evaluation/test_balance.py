from itertools import combinations

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_curve

import batchlab
from batchlab.data import in_memory
from batchlab.evaluation.evaluator import Evaluator
from batchlab.evaluation.pairs import choose_pairs
from batchlab.evaluation.verification import error_rates
from tests.support import evaluation_settings

LABELS = np.repeat(np.arange(12), [30, 1, *[2, 3] * 5])
VECTORS = np.random.default_rng(0).normal(size=(12, 5))[LABELS] + np.random.default_rng(1).normal(size=(56, 5))


def test_weighted_error_rates_are_scikit_learns():
    rng = np.random.default_rng(0)
    scores, targets, weights = rng.normal(size=200).round(1), rng.random(200) < 0.4, rng.uniform(0.1, 2, 200)
    false_accepts, hits, _ = roc_curve(targets, scores, sample_weight=weights, drop_intermediate=False)
    assert np.array(error_rates(scores, targets, weights)) == pytest.approx(np.array([false_accepts, 1 - hits]))


def test_each_rate_is_the_mean_of_the_classes_own():
    evaluator = Evaluator(in_memory(VECTORS, LABELS).items, evaluation_settings(balance_classes=True))
    measured = evaluator.measure(lambda items: torch.tensor(VECTORS).float())
    pairs = np.array(list(combinations(range(len(LABELS)), 2)))
    scores, sides = (measured.unit[pairs[:, 0]] * measured.unit[pairs[:, 1]]).sum(dim=1).numpy(), LABELS[pairs]
    accepted = scores >= np.r_[np.inf, np.sort(scores)[::-1]][:, None]
    false_accepts = np.mean([accepted[:, (sides == c).sum(axis=1) == 1].mean(axis=1) for c in range(12)], axis=0)
    misses = np.mean([1 - accepted[:, (sides == c).all(axis=1)].mean(axis=1) for c in range(12) if c != 1], axis=0)
    eer = np.interp(0, false_accepts - misses, false_accepts)
    assert measured.metrics["eer"] == pytest.approx(eer)
    curve = evaluator.detail(measured)["det"]
    assert np.interp(eer, curve["false_accepts"], curve["misses"]) == pytest.approx(eer, abs=0.02)


def test_a_sample_keeps_the_small_classes():
    pairs = choose_pairs(LABELS, None, 60, 0, balanced=True)
    assert ((LABELS[pairs.left] == LABELS[pairs.right]) == pairs.targets).all()
    assert np.bincount(LABELS[pairs.left[pairs.targets]]).tolist() == [10, 0, *[1, 3] * 5]
    assert len(set(zip(pairs.left, pairs.right, strict=True))) == 60


def test_a_dominant_class_is_named(tmp_path):
    batchlab.train("trainer.steps=0", data=in_memory(VECTORS, np.arange(56) // 2), folder=tmp_path)
    model, data = batchlab.load(tmp_path), in_memory(VECTORS, [f"person{label}" for label in LABELS])
    with pytest.warns(UserWarning, match="One class, person0, makes 96% of the test data's target pairs"):
        plain = model.evaluate(data=data)
    balanced = model.evaluate("evaluation.balance_classes=true", data=data)
    assert balanced["protocol"] == plain["protocol"] | {"balance_classes": True}
    assert balanced["test"]["eer"] != plain["test"]["eer"]
