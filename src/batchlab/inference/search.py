"""Finding an item's best names in a gallery."""

import warnings
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch

from batchlab.evaluation.neighbours import TILE_SCORES
from batchlab.evaluation.scoring import CrossScorer
from batchlab.evaluation.thresholds import FEWEST_FALSE_ACCEPTS, Calibration
from batchlab.inference.gallery import Gallery
from batchlab.inference.results import Match

FEWEST_NAMES, TRIED_ITEMS = 10, 200
"""A gallery of so many names can show how often a stranger gets one, when so many of its items stand in for them."""
TOO_MANY_STRANGERS, TOO_FAR_OFF = 0.1, 3


class Search:
    """A gallery, with all that does not depend on the query done once."""

    def __init__(self, gallery: Gallery, cohort: torch.Tensor | None, as_norm: int | None) -> None:
        self.gallery, self._score = gallery, CrossScorer(gallery.embeddings, cohort, as_norm)
        numbers: dict[str, int] = {}
        self._codes = np.array([numbers.setdefault(name, len(numbers)) for name in gallery.names])
        self._order = self._codes.argsort(kind="stable")
        self._starts = np.r_[0, np.bincount(self._codes).cumsum()]

    def matches(self, asked: torch.Tensor, top: int) -> Iterator[list[Match]]:
        """For each item, the `top` names by their best items' scores."""
        for scores in self._scores(asked):
            scores = scores[self._order]
            best = np.maximum.reduceat(scores, self._starts[:-1])
            leading = np.flatnonzero(best >= np.partition(best, -min(top, len(best)))[-min(top, len(best))])
            yield [self._match(scores, code) for code in leading[np.argsort(-best[leading], kind="stable")][:top]]

    def warn_of_strangers(self, threshold: float, far: float | None, calibration: Calibration | None) -> None:
        """Where the threshold is likely to name many more than the `far` that it is meant for, or just many."""
        if len(self._starts) > FEWEST_NAMES:
            named = self._as_strangers >= threshold
            if far is not None and named.sum() < FEWEST_FALSE_ACCEPTS:
                return
            share, basis = float(named.mean()), "that share of its own items reaches it under another name"
        elif calibration is not None and far is None:
            share = 1 - (1 - calibration.rates(threshold)[0]) ** len(self.gallery)
            basis = "each of its items is another chance of a false accept"
        else:
            return
        if share > (TOO_MANY_STRANGERS if far is None else TOO_FAR_OFF * far):
            way_out = "Run batchlab calibrate on data like the gallery's, and ask for a share with --far."
            if far is None and calibration is not None:
                way_out = "Ask for a share with --far."
            warnings.warn(
                f"In this gallery of {len(self.gallery):,} items, a threshold of {threshold:.4f} may give a name to "
                f"{share:.0%} of strangers: {basis}. {way_out}",
                stacklevel=3,
            )

    @cached_property
    def _as_strangers(self) -> np.ndarray:
        """The best score of some of its items, each with its own name left out."""
        tried = np.unique(np.linspace(0, len(self.gallery) - 1, TRIED_ITEMS).astype(int))
        rows = zip(self._scores(self.gallery.embeddings[tried]), self._codes[tried], strict=True)
        return np.array([scores.max(initial=-np.inf, where=self._codes != code) for scores, code in rows])

    def _scores(self, asked: torch.Tensor) -> Iterator[np.ndarray]:
        for tile in asked.split(max(1, TILE_SCORES // len(self.gallery))):
            yield from self._score(tile)

    def _match(self, scores: np.ndarray, code: int) -> Match:
        place = self._starts[code] + scores[self._starts[code] : self._starts[code + 1]].argmax()
        row = self._order[place]
        return Match(self.gallery.names[row], float(scores[place]), self.gallery.items[row])
