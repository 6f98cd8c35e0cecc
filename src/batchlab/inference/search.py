"""Finding an item's best names in a gallery."""

import warnings
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch

from batchlab.evaluation.neighbours import TILE_SCORES
from batchlab.evaluation.scoring import CrossScorer
from batchlab.evaluation.thresholds import Calibration
from batchlab.inference.gallery import ROUNDING, Gallery
from batchlab.inference.results import Match

TRIED_ITEMS = 200
"""The number of a gallery's items that stand in for strangers."""
FEWEST_NAMES = 5
"""The names that must match others to raise a threshold. Fewer may be people who were enrolled twice."""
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
        """Yield, for each item, the `top` names by their best items' scores."""
        for scores in self._scores(asked):
            scores = scores[self._order]
            best = np.maximum.reduceat(scores, self._starts[:-1])
            leading = np.flatnonzero(best >= np.partition(best, -min(top, len(best)))[-min(top, len(best))])
            yield [self._match(scores, code) for code in leading[np.argsort(-best[leading], kind="stable")][:top]]

    def held_to(self, threshold: float, far: float) -> float:
        """Return a fitted threshold, raised where the gallery's own items show that it names far more strangers."""
        scores, codes = self._as_strangers
        named = scores >= threshold
        if len(np.unique(codes[named])) < FEWEST_NAMES or named.mean() <= TOO_FAR_OFF * far:
            return threshold
        raised = float(np.sort(scores)[-1 - int(far * len(scores))]) + ROUNDING
        warnings.warn(
            f"The threshold is raised from {threshold:.4f} to {raised:.4f}, as {named.mean():.0%} of this gallery's "
            "items reach it under another name. Check for people who have two names, and run batchlab calibrate on "
            "data like the gallery's.",
            stacklevel=3,
        )
        return raised

    def warn_of_strangers(self, threshold: float, calibration: Calibration | None) -> None:
        """Warn if a threshold of the user's own is likely to name many strangers."""
        if len(self._starts) > 2 * FEWEST_NAMES:
            share = float((self._as_strangers[0] >= threshold).mean())
            basis = "that share of its own items reaches it under another name"
        elif calibration is not None:
            share = 1 - (1 - calibration.rates(threshold)[0]) ** len(self.gallery)
            basis = "each of its items is another chance of a false accept"
        else:
            return
        if share > TOO_MANY_STRANGERS:
            way_out = "Ask" if calibration else "Run batchlab calibrate on data like the gallery's, and ask"
            warnings.warn(
                f"In this gallery of {len(self.gallery):,} items, a threshold of {threshold:.4f} may give a name to "
                f"{share:.0%} of strangers: {basis}. {way_out} for a share with --far.",
                stacklevel=3,
            )

    @cached_property
    def _as_strangers(self) -> tuple[np.ndarray, np.ndarray]:
        """The best score of some of its items, each with its own name left out, and the numbers of those names."""
        tried = np.unique(np.linspace(0, len(self.gallery) - 1, TRIED_ITEMS).astype(int))
        rows = zip(self._scores(self.gallery.embeddings[tried]), self._codes[tried], strict=True)
        best = [scores.max(initial=-np.inf, where=self._codes != code) for scores, code in rows]
        return np.array(best), self._codes[tried]

    def _scores(self, asked: torch.Tensor) -> Iterator[np.ndarray]:
        for tile in asked.split(max(1, TILE_SCORES // len(self.gallery))):
            yield from self._score(tile)

    def _match(self, scores: np.ndarray, code: int) -> Match:
        place = self._starts[code] + scores[self._starts[code] : self._starts[code + 1]].argmax()
        index = self._order[place]
        return Match(self.gallery.names[index], float(scores[place]), self.gallery.items[index])
