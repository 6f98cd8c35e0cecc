"""The pairs that a model gets most wrong, which is where wrong labels show."""

from typing import NamedTuple

import numpy as np
import torch

from batchlab.evaluation.neighbours import TILE_SCORES
from batchlab.evaluation.pairs import Pairs

MOST_PAIRS = 12
"""Of each kind."""


class Mistake(NamedTuple):
    left: int
    right: int
    score: float


class Mistakes(NamedTuple):
    """Worst first. An item is in one pair of each list at most, or one stray picture would fill it."""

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
    """Of each item's nearest impostor and the farthest item of its own class."""
    classes, ends, scores = torch.from_numpy(labels), [], []
    for rows in torch.arange(len(unit)).split(max(1, TILE_SCORES // len(unit))):
        cosines, same = unit[rows] @ unit.T, classes[rows, None] == classes
        nearest = cosines.masked_fill(same, -torch.inf).max(dim=1)
        same[torch.arange(len(rows)), rows] = False
        farthest = cosines.masked_fill_(~same, torch.inf).min(dim=1)
        ends.append(torch.stack([nearest.indices, farthest.indices], dim=1))
        scores.append(torch.stack([nearest.values, farthest.values], dim=1))
    found = torch.cat(scores).flatten().numpy()
    left, right, exists = np.arange(len(unit)).repeat(2), torch.cat(ends).flatten().numpy(), np.isfinite(found)
    pairs = Pairs(left[exists], right[exists], (labels[left] == labels[right])[exists], {})
    return mistakes_in(pairs, found[exists])
