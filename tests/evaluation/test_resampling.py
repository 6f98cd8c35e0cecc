import numpy as np
import pytest
import torch
from sklearn.metrics import roc_curve

from batchlab.data import in_memory
from batchlab.evaluation import resampling
from batchlab.evaluation.evaluator import Evaluator
from tests.support import evaluation_settings

RNG = np.random.default_rng(0)
LABELS = np.repeat(np.arange(40), RNG.integers(3, 12, 40))
VECTORS = RNG.normal(size=(40, 6))[LABELS] + RNG.uniform(0.2, 1, (40, 1))[LABELS] * RNG.normal(size=(len(LABELS), 6))
UNIT = VECTORS / np.linalg.norm(VECTORS, axis=1, keepdims=True)
LEFT, RIGHT = np.triu_indices(len(LABELS), 1)
TARGETS, SCORES = LABELS[LEFT] == LABELS[RIGHT], (UNIT[LEFT] * UNIT[RIGHT]).sum(axis=1)


def detail(keep=slice(None), seed=0):
    items = in_memory(VECTORS[keep], LABELS[keep]).items
    protocol = Evaluator(items, evaluation_settings(recall_at=[1], far=[0.05], balance_classes=False), seed)
    return protocol.detail(protocol.measure(lambda items: torch.from_numpy(VECTORS[keep]).float()))


def by_brute_force(weights):
    """A class drawn twice has its queries and its target pairs twice, and an impostor pair has both weights."""
    hits = LABELS[(UNIT @ UNIT.T - 9 * np.eye(len(UNIT))).argmax(axis=1)] == LABELS
    pair_weights = weights[LABELS[LEFT]] * np.where(TARGETS, 1, weights[LABELS[RIGHT]])
    far, tar, _ = roc_curve(TARGETS, SCORES, sample_weight=pair_weights)
    return {
        "precision_at_1": np.average(hits, weights=weights[LABELS]),
        "eer": np.interp(0, far - (1 - tar), far),
        "min_dcf": (1 - tar + 19 * far).min(),
        "tar_at_far_0.05": np.interp(0.05, far, tar),
    }


def test_the_bootstrap_follows_resampling_the_classes_by_brute_force(monkeypatch):
    monkeypatch.setattr(resampling, "WEIGHTS_AT_A_TIME", 40 * 150)
    changes, whole = detail()["bootstrap"]["changes"], by_brute_force(np.ones(40))
    exact = [by_brute_force(weights) for weights in next(resampling.class_weights(40, 0))]
    for name, value in whole.items():
        expected, found = np.array([figures[name] - value for figures in exact]), np.array(changes[name])
        assert len(found) == 1000
        if name == "precision_at_1":
            assert found[:150] == pytest.approx(expected, abs=1e-6)
        assert np.corrcoef(found[:150], expected)[0, 1] > 0.9
        # Impostor pairs are reweighted to first order only, which shows with so few classes.
        assert found[:150].std() == pytest.approx(expected.std(), rel=0.15)


def test_runs_on_one_split_share_the_resamples_and_a_few_classes_get_none():
    assert (
        detail()["bootstrap"]["resamples"]
        == detail()["bootstrap"]["resamples"]
        != detail(seed=1)["bootstrap"]["resamples"]
    )
    assert list(detail(LABELS < 9)) == ["det"]


def test_the_det_curve_is_made_of_points_of_the_roc():
    det = detail()["det"]
    roc = np.column_stack(roc_curve(TARGETS, SCORES, drop_intermediate=False)[:2])
    points = np.column_stack([det["false_accepts"], 1 - np.array(det["misses"])])
    assert (points[0].tolist(), points[-1].tolist()) == ([0, 0], [1, 1])
    assert max(np.abs(roc - point).sum(axis=1).min() for point in points) < 1e-4
