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


def test_by_default_one_large_class_decides_neither_the_metrics_nor_the_threshold(tmp_path):
    rng, labels = np.random.default_rng(0), np.r_[np.zeros(60, int), np.arange(1, 21).repeat(4)]
    x = rng.normal(size=(21, 8))[labels] + np.where(labels == 0, 0.05, 1)[:, None] * rng.normal(size=(140, 8))
    batchlab.train("trainer.steps=0", "model=adapter", data=in_memory(-x, labels), folder=tmp_path / "run")
    model, data = batchlab.load(tmp_path / "run"), in_memory(x, labels)
    unit, (left, right) = model.embed(x), np.triu_indices(140, 1)
    scores, targets = (unit[left] * unit[right]).sum(axis=1), labels[left] == labels[right]

    def mean_rates(threshold):
        mistaken = (scores >= threshold) != targets
        own = [(labels[left] == label) | (labels[right] == label) for label in range(21)]
        return [np.mean([mistaken[each & (targets == kind)].mean() for each in own]) for kind in (False, True)]

    found, calibrated = model.evaluate(data=data), model.calibrate(data=data, out=tmp_path / "copy")
    assert mean_rates(calibrated["eer_threshold"]) == pytest.approx([found["test"]["eer"]] * 2, abs=0.01)
    assert model.evaluate("evaluation.balance_classes=false", data=data)["test"]["eer"] < found["test"]["eer"] / 2
