from itertools import combinations

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from batchlab.evaluation import mistakes


def test_the_worst_pairs_come_first_and_no_item_twice(monkeypatch):
    monkeypatch.setattr(mistakes, "TILE_SCORES", 500)
    unit = F.normalize(torch.randn(70, 5, generator=torch.Generator().manual_seed(0)))
    labels = np.r_[np.arange(60) % 20, np.arange(20, 30)]
    for found, same, sign in zip(mistakes.mistakes_among(unit, labels), (False, True), (-1, 1), strict=True):
        scores = {
            (a, b): float(unit[a] @ unit[b]) for a, b in combinations(range(70), 2) if (labels[a] == labels[b]) == same
        }
        pairs = [tuple(sorted(pair[:2])) for pair in found]
        assert pairs[0] == min(scores, key=lambda pair: sign * scores[pair])
        assert [pair.score for pair in found] == pytest.approx(
            sorted(map(scores.get, pairs), reverse=not same), abs=1e-6
        )
        assert len({item for pair in pairs for item in pair}) == 2 * mistakes.MOST_PAIRS
