"""The pairs that a model gets most wrong, which often reveal wrong labels."""

from typing import NamedTuple

import numpy as np
import torch

from batchlab.evaluation.neighbours import TILE_SCORES
from batchlab.evaluation.pairs import Pairs

MOST_PAIRS = 12
"""The length of each list of mistakes."""


class Mistake(NamedTuple):
    left: int
    right: int
    score: float


class Mistakes(NamedTuple):
    """The worst pairs of each kind, worst first. An item appears once per list, so one outlier can't fill it."""

    closest_impostors: list[Mistake]
    farthest_targets: list[Mistake]


def mistakes_in(pairs: Pairs, scores: np.ndarray) -> Mistakes:
    def worst(kind: np.ndarray, sign: int) -> list[Mistake]:
        found, used = [], set[int]()
        for pair in np.flatnonzero(kind)[np.argsort(sign * scores[kind], kind="stable")]:
            left, right = int(pairs.left[pair]), int(pairs.right[pair])
            if used.isdisjoint((left, right)):
                used |= {left, right}
                found.append(Mistake(left, right, float(scores[pair])))
                if len(found) == MOST_PAIRS:
                    break
        return found

    return Mistakes(worst(~pairs.targets, -1), worst(pairs.targets, 1))


def mistakes_among(unit: torch.Tensor, labels: np.ndarray) -> Mistakes:
    """Find the worst pairs among each item's nearest impostor and the farthest item of its own class."""
    ends, scores, height = [], [], max(1, TILE_SCORES // len(unit))
    for rows in np.split(np.arange(len(unit)), range(height, len(unit), height)):
        cosines, same = (unit[rows] @ unit.T).numpy(), labels[rows, None] == labels
        impostors = np.where(same, -np.inf, cosines)
        same[places := np.arange(len(rows)), rows] = False
        cosines[~same] = np.inf
        nearest, farthest = impostors.argmax(axis=1), cosines.argmin(axis=1)
        ends.append(np.column_stack([nearest, farthest]))
        scores.append(np.column_stack([impostors[places, nearest], cosines[places, farthest]]))
    found = np.concatenate(scores).ravel()
    left, right, exists = np.arange(len(unit)).repeat(2), np.concatenate(ends).ravel(), np.isfinite(found)
    pairs = Pairs(left[exists], right[exists], (labels[left] == labels[right])[exists], {})
    return mistakes_in(pairs, found[exists])
