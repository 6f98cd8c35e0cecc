"""Open-set identification: the true positive identification rate at a given false positive rate (TPIR at FPIR)."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from batchlab.data.corpus import Items
from batchlab.data.draws import pick_per_class
from batchlab.evaluation.neighbours import TILE_SCORES
from batchlab.evaluation.settings import EvaluationSettings
from batchlab.evaluation.verification import measurable
from batchlab.seeding import Purpose, stream


def open_set_keys(rates: Sequence[float]) -> list[str]:
    return [f"tpir_at_fpir_{rate:g}" for rate in rates]


class OpenSet:
    """An open-set test that enrols one item from each of up to `size` classes, and searches for every other item.

    A probe is identified if its own class scores best and reaches the threshold. With its own class left out of the
    gallery, the same probe serves as a stranger.
    """

    def __init__(self, items: Items, size: int | None, seed: int) -> None:
        rng, sizes = stream(seed, Purpose.PAIRS, 3), items.class_sizes
        order = rng.permutation(len(sizes))
        chosen = order[np.argsort(sizes[order] < 2, kind="stable")][:size]  # First those with an item to search for.
        enrolled = pick_per_class(items.labels, np.isin(np.arange(len(sizes)), chosen).astype(int), rng)
        self.gallery, self.probes = np.flatnonzero(enrolled), np.flatnonzero(~enrolled)
        places = np.full(len(sizes), -1)
        places[items.labels[self.gallery]] = np.arange(len(self.gallery))
        self._own = places[items.labels[self.probes]]
        self._known = self._own >= 0
        if items.recordings is not None:  # As for pairs, an item of the same recording is too easy.
            across = self._known & (items.recordings[self.probes] != items.recordings[self.gallery[self._own]])
            self._known = across if across.any() else self._known

    def metrics(self, score: Callable[[np.ndarray], np.ndarray], rates: Sequence[float]) -> dict[str, float]:
        """Return the TPIR at each FPIR in `rates`. `score` maps item indices to their scores with the `gallery`."""
        own_scores, best_others = [], []
        tiles = 1 + len(self.probes) * len(self.gallery) // TILE_SCORES
        for tile in np.array_split(np.arange(len(self.probes)), tiles):
            scores = score(self.probes[tile])
            is_own = self._own[tile, None] == np.arange(len(self.gallery))
            own_scores.append(np.where(is_own, scores, -np.inf).max(axis=1))
            best_others.append(np.where(is_own, -np.inf, scores).max(axis=1))
        own, others = np.concatenate(own_scores), np.concatenate(best_others)
        strangers, metrics = np.sort(others)[::-1], {}
        for key, rate in zip(open_set_keys(rates), rates, strict=True):
            rejected = strangers[min(math.floor(round(rate * len(strangers), 6)), len(strangers) - 1)]
            metrics[key] = float((own > np.maximum(others, rejected))[self._known].mean())
        return metrics

    def measurable(self, settings: EvaluationSettings) -> list[float]:
        """Return the FPIRs that there are enough strangers to measure."""
        return measurable(settings.fpir, len(self.probes), settings.min_false_accepts)

    def describe(self) -> dict[str, int]:
        return {"enrolled": len(self.gallery), "known": int(self._known.sum()), "strangers": len(self.probes)}
