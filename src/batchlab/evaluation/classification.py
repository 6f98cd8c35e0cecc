"""Classification among known classes, and its metrics."""

from typing import Any

import numpy as np
import torch
from torch.nn import functional as F

from batchlab.errors import UserError
from batchlab.evaluation.neighbours import TILE_SCORES
from batchlab.evaluation.vectors import unit_vectors
from batchlab.labels import Labels, encode, label_array

CLASSIFICATION_KEYS = ["accuracy", "balanced_accuracy"]


def classification_metrics(predictions: Labels, labels: Labels) -> dict[str, Any]:
    """Measure predicted labels against the true ones.

    Returns:
        `accuracy`, `recall_per_class`, and `balanced_accuracy`, which is the mean of those recalls.
    """
    names, codes = encode(labels)
    predictions = label_array(predictions, "predictions")
    if len(predictions) != len(codes):
        raise UserError(f"There are {len(predictions)} predictions and {len(codes)} labels. Give one of each.")
    right = predictions == names[codes]
    recalls = np.bincount(codes, weights=right) / np.bincount(codes)
    return {
        "accuracy": float(right.mean()),
        "balanced_accuracy": float(recalls.mean()),
        "recall_per_class": dict(zip(map(str, names.tolist()), recalls.tolist(), strict=True)),
    }


def class_means(embeddings: Any, codes: np.ndarray) -> torch.Tensor:
    """Return the mean direction of each class, [classes, dimensions], for class numbers from 0."""
    return F.normalize(class_sums(unit_vectors(embeddings, len(codes)), codes))


def class_sums(vectors: torch.Tensor, codes: np.ndarray) -> torch.Tensor:
    return torch.zeros(codes.max() + 1, vectors.shape[1]).index_add_(0, torch.from_numpy(codes), vectors)


def nearest_class_mean(embeddings: Any, known: Any, known_labels: Labels) -> np.ndarray:
    """Return, for each embedding, the label whose mean direction among the `known` embeddings is nearest.

    This needs no classifier, so it judges every loss alike, and a class gains nothing from being large.
    """
    names, codes = encode(known_labels)
    means = class_means(known, codes)
    tiles = unit_vectors(embeddings, len(embeddings)).split(max(1, TILE_SCORES // len(names)))
    return names[torch.cat([(tile @ means.T).argmax(dim=1) for tile in tiles]).numpy()]
