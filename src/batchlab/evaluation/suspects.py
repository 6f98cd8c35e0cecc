"""Items and classes whose embeddings disagree with their labels. Each list has the most suspect first."""

from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional as F

from batchlab.evaluation.classification import class_sums
from batchlab.evaluation.neighbours import TILE_SCORES

DUPLICATE_SHARE = 0.1
"""The share of the usual distance within a class (1 - cosine) below which two items are near duplicates."""
LOOSEST_CLASSES = 0.1
"""The quantile of the similarity within classes above which two classes are likely to be one."""
ROUNDING = 1e-5


class WrongLabels(NamedTuple):
    """Items with their cosine to the rest of their `own` class, and to the nearest `other`, which is `suggested`."""

    items: np.ndarray
    own: np.ndarray
    suggested: np.ndarray
    other: np.ndarray


class ClosePairs(NamedTuple):
    """Pairs of items or of classes, closest first. The first `likely` pairs are probably the same."""

    left: np.ndarray
    right: np.ndarray
    scores: np.ndarray
    likely: int


def wrong_labels(unit: torch.Tensor, labels: np.ndarray) -> WrongLabels:
    """Rank the items by how much nearer another class is than their own. Items alone in their class are left out."""
    sums, items = class_sums(unit, labels), np.flatnonzero(np.bincount(labels)[labels] > 1)
    queries, classes = unit[items], labels[items]
    own = (queries * F.normalize(sums[classes] - queries)).sum(dim=1).numpy()
    other, suggested = nearest(queries, classes, F.normalize(sums), np.arange(len(sums)))
    order = np.argsort(own - other, kind="stable")
    return WrongLabels(items[order], own[order], suggested[order], other[order])


def duplicates(unit: torch.Tensor, labels: np.ndarray, groups: np.ndarray) -> ClosePairs:
    """Pair each item with its nearest item from another group."""
    within = _class_similarities(unit, labels)
    usual = 1 - float(np.median(within)) if len(within) else 0
    return _close_pairs(unit, groups, 1 - DUPLICATE_SHARE * usual - ROUNDING)


def same_classes(unit: torch.Tensor, labels: np.ndarray, groups: np.ndarray) -> ClosePairs:
    """Pair each class with its nearest class from another group, by the mean cosine between their items."""
    within = _class_similarities(unit, labels)
    means = class_sums(unit, labels) / torch.from_numpy(np.bincount(labels))[:, None]
    return _close_pairs(means, groups, float(np.quantile(within, LOOSEST_CLASSES)) if len(within) else 1 - ROUNDING)


def nearest(
    queries: torch.Tensor, groups: np.ndarray, known: torch.Tensor, known_groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each query's highest product with a `known` row of another group, or -inf if none, and that row."""
    size, theirs = max(1, TILE_SCORES // len(known)), torch.from_numpy(known_groups)
    best = [
        (tile @ known.T).masked_fill_(own[:, None] == theirs, -torch.inf).max(dim=1)
        for tile, own in zip(queries.split(size), torch.from_numpy(groups).split(size), strict=True)
    ]
    return torch.cat([each.values for each in best]).numpy(), torch.cat([each.indices for each in best]).numpy()


def _close_pairs(rows: torch.Tensor, groups: np.ndarray, threshold: float) -> ClosePairs:
    scores, others = nearest(rows, groups, rows, groups)
    pairs = np.sort(np.stack([np.arange(len(rows)), others]), axis=0)
    distinct = np.unique(pairs, axis=1, return_index=True)[1]
    order = distinct[np.argsort(-scores[distinct], kind="stable")]
    order = order[np.isfinite(scores[order])]
    return ClosePairs(pairs[0, order], pairs[1, order], scores[order], int((scores[order] >= threshold).sum()))


def _class_similarities(unit: torch.Tensor, labels: np.ndarray) -> np.ndarray:
    """Return the mean cosine within each class that has two or more items."""
    sizes, squares = np.bincount(labels), class_sums(unit, labels).square().sum(dim=1).numpy()
    return (squares - sizes)[sizes > 1] / (sizes * (sizes - 1))[sizes > 1]
