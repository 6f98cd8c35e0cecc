import numpy as np
import pytest
import torch
from pytorch_metric_learning.distances import CosineSimilarity
from pytorch_metric_learning.utils.accuracy_calculator import AccuracyCalculator
from pytorch_metric_learning.utils.inference import CustomKNN

from batchlab.data.corpus import Items
from batchlab.data.modalities.arrays import ArraySource
from batchlab.evaluation import neighbours, reid_metrics, retrieval_metrics
from batchlab.evaluation.evaluator import Evaluator
from batchlab.evaluation.retrieval import retrieval_by_class
from tests.support import evaluation_settings


def brute_force(vectors, labels, ks):
    rows = []
    for query, label in enumerate(labels):
        others = [item for item in range(len(labels)) if item != query]
        others.sort(key=lambda item: (-vectors[query] @ vectors[item], labels[item] == label))
        hits = [labels[item] == label for item in others]
        if r := sum(hits):
            average_precision = sum(sum(hits[: n + 1]) / (n + 1) for n in range(r) if hits[n]) / r
            rows.append([hits[0], *(any(hits[:k]) for k in ks), sum(hits[:r]) / r, average_precision])
    return np.mean(rows, axis=0)


def test_a_case_by_hand():
    angles = np.radians([0, 10, 25, 45, 100, 170])
    found = retrieval_metrics(np.c_[np.cos(angles), np.sin(angles)], list("aababc"), recall_at=[2])
    # The lone c asks nothing. Rankings of the other five, with + for a match: +-+, +-+, ---+, -++, --+.
    assert found == pytest.approx(
        {"precision_at_1": 2 / 5, "recall_at_2": 3 / 5, "r_precision": 1.5 / 5, "map_at_r": (0.5 + 0.5 + 0.25) / 5}
    )


@pytest.mark.parametrize("seed", range(3))
def test_it_agrees_with_pytorch_metric_learning(seed):
    rng = np.random.default_rng(seed)
    labels = torch.from_numpy(rng.zipf(1.4, 400).clip(max=60))
    vectors = torch.from_numpy(rng.normal(size=(61, 8))[labels] + rng.normal(size=(400, 8))).float()
    names = ("precision_at_1", "r_precision", "mean_average_precision_at_r")
    calculator = AccuracyCalculator(names, knn_func=CustomKNN(CosineSimilarity()), device=torch.device("cpu"))
    expected, found = calculator.get_accuracy(vectors, labels), retrieval_metrics(vectors, labels)
    assert [found[key] for key in ("precision_at_1", "r_precision", "map_at_r")] == pytest.approx(
        [expected[name] for name in names], abs=1e-5
    )


@pytest.fixture(params=[0, 1000], ids=["by rows", "by symmetry"])
def small_tiles(request, monkeypatch):
    for name, value in {"SHORT_LIST": request.param, "TILE_SCORES": 100, "BAND": 13, "RUN": 2}.items():
        monkeypatch.setattr(neighbours, name, value)


@pytest.mark.parametrize("seed", range(8))
def test_short_lists_over_many_tiles_are_exact(seed, small_tiles):
    rng = np.random.default_rng(seed)
    labels = rng.integers(0, 60, 150)
    vectors = rng.normal(size=(60, 5))[labels] + 0.5 * rng.normal(size=(150, 5))
    expected = brute_force(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), labels, [2, 4])
    assert list(retrieval_metrics(vectors, labels, recall_at=[2, 4]).values()) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(20))
def test_ties_count_against_the_query_whatever_the_order_and_tiling(seed, small_tiles):
    rng = np.random.default_rng(seed)
    # Cosines of these are exact in floating point, and take only five values.
    vectors, labels = rng.choice([-0.5, 0.5], (30, 4)), rng.integers(0, 1 + seed, 30)
    found = retrieval_metrics(vectors, labels, recall_at=[1, 3, 100])
    assert list(found.values()) == pytest.approx(brute_force(vectors, labels, [1, 3, 100]))


@pytest.mark.parametrize(("items", "size"), [(8, 4), (2053, 3), (4500, 7), (3001, 100)])
def test_a_collapsed_model_scores_nothing_on_sorted_data(items, size):
    point = np.random.default_rng(0).normal(size=300)
    assert retrieval_metrics(np.tile(point, (items, 1)), np.arange(items) // size)["map_at_r"] == 0


@pytest.mark.parametrize(
    ("vectors", "labels", "message"),
    [(np.eye(2), [0, 1], "No class has two"), (np.eye(2), [0, 0, 0], "3 labels"), ([[np.nan], [1]], [0, 0], "NaN")],
)
def test_input_with_no_answer_is_refused(vectors, labels, message):
    with pytest.raises(ValueError, match=message):
        retrieval_metrics(vectors, labels)


@pytest.mark.parametrize("seed", range(6))
def test_queries_against_a_gallery_match_brute_force(seed, monkeypatch):
    monkeypatch.setattr("batchlab.evaluation.retrieval.TILE_SCORES", 300)
    rng = np.random.default_rng(seed)
    labels, roles = rng.integers(9, size=60), rng.random((60, 2)) < 0.6
    unit = torch.nn.functional.normalize(torch.tensor(rng.normal(size=(60, 9)) + np.eye(9)[labels] * 2).float())
    recordings = rng.integers(4, size=60) if seed % 2 else np.arange(60)
    rows = []
    for query in np.flatnonzero(roles[:, 0]):
        gallery = np.flatnonzero(roles[:, 1] & ((recordings != recordings[query]) | (labels != labels[query])))
        hits = labels[sorted(gallery, key=lambda item: -unit[query] @ unit[item])] == labels[query]
        if r := hits.sum():
            precisions = sum(hits[: rank + 1].mean() for rank in range(r) if hits[rank])
            rows.append([hits[0], hits[:3].any(), hits[:r].mean(), precisions / r])
    items = Items(ArraySource(unit), np.arange(60), labels, np.arange(9), None, recordings if seed % 2 else None, roles)
    found = Evaluator(items, evaluation_settings(recall_at=[3])).score(lambda items: unit)
    keys = "precision_at_1", "recall_at_3", "r_precision", "map_at_r"
    assert [found[key] for key in keys] == pytest.approx(np.mean(rows, axis=0))


@pytest.mark.parametrize("largest", [12, 90], ids=["short lists", "by rows"])
def test_matches_from_a_querys_own_recording_are_not_ranked(largest):
    rng = np.random.default_rng(0)
    labels = rng.permutation(np.repeat(np.arange(12), [largest, *rng.integers(1, 12, 11)]))
    recordings, x = (
        rng.integers(3, size=len(labels)) * (labels % 4 > 0) + (labels == 0) * rng.integers(2, size=len(labels)),
        rng.normal(size=(len(labels), 5)),
    )
    expected = reid_metrics(x, labels, x, labels, recordings, recordings)
    found = {name: ratio.value for name, ratio in retrieval_by_class(x, labels, (1, 5, 10), recordings).items()}
    assert found | {"map": expected["map"]} == pytest.approx(expected)
