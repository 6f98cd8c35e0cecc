import numpy as np
import pytest
from sklearn.metrics import accuracy_score, balanced_accuracy_score, recall_score

from batchlab.evaluation import classification_metrics
from batchlab.evaluation.classification import nearest_class_mean


def test_it_agrees_with_scikit_learn():
    rng = np.random.default_rng(0)
    labels = rng.choice(["cat", "dog", "eel"], 200, p=[0.8, 0.15, 0.05])
    predictions = np.where(rng.random(200) < 0.6, labels, rng.choice(["cat", "dog", "eel"], 200))
    found = classification_metrics(predictions, labels)
    assert found["accuracy"] == pytest.approx(accuracy_score(labels, predictions))
    assert found["balanced_accuracy"] == pytest.approx(balanced_accuracy_score(labels, predictions))
    recalls = recall_score(labels, predictions, average=None)
    assert found["recall_per_class"] == pytest.approx(dict(zip(["cat", "dog", "eel"], recalls, strict=True)))


def test_always_guessing_the_large_class_is_no_better_than_chance():
    found = classification_metrics([1.0] * 100, [1.0] * 98 + [0.0] * 2)
    assert found == {"accuracy": 0.98, "balanced_accuracy": 0.5, "recall_per_class": {"0": 0.0, "1": 1.0}}


def test_the_nearest_mean_goes_by_direction_and_not_by_class_size():
    known = [[100, 0]] * 50 + [[0, 0.1]]
    predicted = nearest_class_mean([[1, 0.9], [0.9, 1], [-5, 0.1]], known, ["east"] * 50 + ["north"])
    assert predicted.tolist() == ["east", "north", "north"]
