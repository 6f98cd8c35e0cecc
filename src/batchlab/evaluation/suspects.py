"""Items and classes whose embeddings disagree with their labels. Each list is in order, the most suspect first."""

from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional as F

from batchlab.evaluation.classification import class_sums
from batchlab.evaluation.neighbours import TILE_SCORES

DUPLICATE_SHARE = 0.1
"""Near duplicates are closer than this share of the usual distance within a class, as 1 - cosine."""
LOOSEST_CLASSES = 0.1
"""Two classes are likely one if they are as alike as this quantile of the classes are within themselves."""
ROUNDING = 1e-5


class WrongLabels(NamedTuple):
    """Each item's cosine with the mean of the rest of its class, and with that of the nearest other class."""

    items: np.ndarray
    own: np.ndarray
    suggested: np.ndarray
    other: np.ndarray


class ClosePairs(NamedTuple):
    """Of items or of classes. The first so many are `likely` to be the same."""

    left: np.ndarray
    right: np.ndarray
    scores: np.ndarray
    likely: int


def wrong_labels(unit: torch.Tensor, labels: np.ndarray) -> WrongLabels:
    """An item that is alone in its class has nothing to disagree with, and is left out."""
    sums, items = class_sums(unit, labels), np.flatnonzero(np.bincount(labels)[labels] > 1)
    asked, classes = unit[items], labels[items]
    own = (asked * F.normalize(sums[classes] - asked)).sum(dim=1).numpy()
    other, suggested = nearest(asked, classes, F.normalize(sums), np.arange(len(sums)))
    order = np.argsort(own - other, kind="stable")
    return WrongLabels(items[order], own[order], suggested[order], other[order])


def duplicates(unit: torch.Tensor, labels: np.ndarray, groups: np.ndarray) -> ClosePairs:
    """Each item with its nearest of another group."""
    within = _within_classes(unit, labels)
    usual = 1 - float(np.median(within)) if len(within) else 0
    return _close_pairs(unit, groups, 1 - DUPLICATE_SHARE * usual - ROUNDING)


def same_classes(unit: torch.Tensor, labels: np.ndarray, groups: np.ndarray) -> ClosePairs:
    """Each class with its nearest of another group, by the mean cosine between their items."""
    within = _within_classes(unit, labels)
    means = class_sums(unit, labels) / torch.from_numpy(np.bincount(labels))[:, None]
    return _close_pairs(means, groups, float(np.quantile(within, LOOSEST_CLASSES)) if len(within) else 1 - ROUNDING)


def nearest(
    asked: torch.Tensor, groups: np.ndarray, known: torch.Tensor, known_groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each row, its highest product with a known row of another group, and which. It is -inf without one."""
    size, theirs = max(1, TILE_SCORES // len(known)), torch.from_numpy(known_groups)
    best = [
        (tile @ known.T).masked_fill_(own[:, None] == theirs, -torch.inf).max(dim=1)
        for tile, own in zip(asked.split(size), torch.from_numpy(groups).split(size), strict=True)
    ]
    return torch.cat([each.values for each in best]).numpy(), torch.cat([each.indices for each in best]).numpy()


def _close_pairs(rows: torch.Tensor, groups: np.ndarray, threshold: float) -> ClosePairs:
    scores, others = nearest(rows, groups, rows, groups)
    pairs = np.sort(np.stack([np.arange(len(rows)), others]), axis=0)
    distinct = np.unique(pairs, axis=1, return_index=True)[1]
    order = distinct[np.argsort(-scores[distinct], kind="stable")]
    order = order[np.isfinite(scores[order])]
    return ClosePairs(pairs[0, order], pairs[1, order], scores[order], int((scores[order] >= threshold).sum()))


def _within_classes(unit: torch.Tensor, labels: np.ndarray) -> np.ndarray:
    """The mean cosine of the pairs of each class that has any."""
    sizes, squares = np.bincount(labels), class_sums(unit, labels).square().sum(dim=1).numpy()
    return (squares - sizes)[sizes > 1] / (sizes * (sizes - 1))[sizes > 1]
