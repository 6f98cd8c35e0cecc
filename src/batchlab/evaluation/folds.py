"""LFW's accuracy over folds of pairs."""

import math
from typing import Any

import numpy as np

from batchlab.errors import UserError, whole_number
from batchlab.evaluation.verification import check_scores


def pair_accuracy(scores: Any, targets: Any, folds: int = 10) -> tuple[float, float]:
    """Measure the accuracy of verification by cross-validation, as LFW does.

    The pairs are cut into folds in the order given. Each fold is judged at the threshold that is most accurate on all
    the others. That threshold lies halfway between two of their scores, and is the lowest if several are equally good.

    Args:
        scores: The score of each pair. Higher means more alike.
        targets: True for each pair whose items are of one class.

    Returns:
        The mean accuracy over the folds, and its standard error.
    """
    scores, targets = check_scores(scores, targets)
    check_folds(targets, folds)
    accuracies = []
    for fold in np.array_split(np.arange(len(scores)), folds):
        threshold = _best_threshold(np.delete(scores, fold).astype(float), np.delete(targets, fold))
        accuracies.append(np.mean((scores[fold].astype(float) > threshold) == targets[fold]))
    return float(np.mean(accuracies)), float(np.std(accuracies, ddof=1) / math.sqrt(folds))


def grid_accuracies(cosines: np.ndarray, targets: np.ndarray, folds: int) -> np.ndarray:
    """Return each fold's accuracy as insightface computes it.

    A pair is accepted if its squared distance is below the first of 0, 0.01, ..., 3.99 that is best on the other folds.
    """
    thresholds, right, sizes = np.arange(0, 4, 0.01), [], []
    for fold in np.array_split(np.arange(len(cosines)), folds):
        distances = 2 - 2 * cosines[fold].astype(float)
        same, different = (np.sort(distances[kind]) for kind in (targets[fold], ~targets[fold]))
        right.append(same.searchsorted(thresholds) + len(different) - different.searchsorted(thresholds))
        sizes.append(len(fold))
    return np.array([own[(np.sum(right, axis=0) - own).argmax()] for own in right]) / sizes


def check_folds(targets: np.ndarray, folds: int) -> None:
    for number, fold in enumerate(np.array_split(targets, whole_number("folds", folds, 2)), 1):
        if fold.all() or not fold.any():
            raise UserError(
                f"folds={folds} cuts the {len(targets):,} pairs in their order, and fold {number} lacks targets or "
                "impostors. Put both into every fold, or use folds=null."
            )


def _best_threshold(scores: np.ndarray, targets: np.ndarray) -> float:
    values, places = np.unique(scores, return_inverse=True)
    # Raising the threshold past a score puts its impostors right and its targets wrong.
    gains = np.r_[0, np.bincount(places, np.where(targets, -1, 1)).cumsum()]
    return float(np.r_[-np.inf, (values[1:] + values[:-1]) / 2, np.inf][gains.argmax()])
