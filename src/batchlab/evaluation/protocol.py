"""Which metrics a set of held-out items gets, and on which pairs."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from batchlab.data.items import Items
from batchlab.data.splits import pick_per_class
from batchlab.errors import UserError, whole_number
from batchlab.evaluation.classification import CLASSIFICATION_KEYS, classification_metrics, nearest_class_mean
from batchlab.evaluation.pairs import choose_pairs
from batchlab.evaluation.resampling import FEWEST_CLASSES, ErrorCurve, Ratio, bootstrap
from batchlab.evaluation.retrieval import retrieval_by_class, retrieval_keys
from batchlab.evaluation.vectors import unit_vectors
from batchlab.evaluation.verification import check_operating_points, verification_keys, verification_metrics
from batchlab.seeding import Purpose, stream

Metrics = dict[str, Any]
ITEMS_PER_CLASS_MEAN = 100


class Protocol:
    """Retrieval and verification among `items`, where they have pairs of both kinds.

    Args:
        seed: Fixes the samples of pairs and of known items. It is the split's, so all runs get the same.
        known: The training items, when they have the same classes. Then `items` are classified too.
    """

    def __init__(
        self,
        items: Items,
        known: Items | None,
        *,
        seed: int,
        recall_at: Sequence[int],
        far: Sequence[float],
        target_prior: float,
        max_pairs: int,
    ) -> None:
        if any(k < 1 for k in recall_at):
            raise UserError(f"recall_at={list(recall_at)} counts from 1, such as recall_at=[1,5,10].")
        check_operating_points(far, target_prior)
        whole_number("max_pairs", max_pairs, minimum=2)
        self._items, self._recall_at, self._far, self._prior = items, recall_at, far, target_prior
        self._seed = seed
        self._known = self._pairs = None
        if known is not None:
            counts = np.full(len(known.classes), ITEMS_PER_CLASS_MEAN)
            self._known = known.subset(pick_per_class(known.labels, counts, stream(seed, Purpose.PAIRS, 1)))
        if 1 < len(items.classes) < len(items):
            self._pairs = choose_pairs(items.labels, items.recordings, max_pairs, seed)

    @property
    def keys(self) -> list[str]:
        """The metrics that are single numbers."""
        keys = [] if self._known is None else list(CLASSIFICATION_KEYS)
        if self._pairs is not None:
            keys += retrieval_keys(self._recall_at) + verification_keys(self._far)
        return list(dict.fromkeys(keys))

    def score(self, embed: Callable[[Items], torch.Tensor]) -> Metrics:
        return self._measure(embed)[0]

    def score_in_detail(self, embed: Callable[[Items], torch.Tensor]) -> tuple[Metrics, dict[str, Any]]:
        """The metrics, and beside them the DET curve and a bootstrap over classes, where there are such."""
        metrics, ratios, scores = self._measure(embed)
        detail: dict[str, Any] = {}
        curve = None
        if self._pairs is not None and scores is not None:
            curve = ErrorCurve.of(scores, self._pairs, self._items.labels)
            false_accepts, misses = (rates.round(9).tolist() for rates in curve.rates())
            detail["det"] = {"false_accepts": false_accepts, "misses": misses}
        if (classes := len(self._items.classes)) >= FEWEST_CLASSES:
            detail["bootstrap"] = bootstrap(classes, ratios, curve, self._far, self._prior, self._seed)
        return metrics, detail

    def _measure(self, embed: Callable[[Items], torch.Tensor]) -> tuple[Metrics, dict[str, Ratio], np.ndarray | None]:
        """The metrics, those of them that are sums over classes as such, and the pairs' scores."""
        items, known = self._items, self._known
        unit = unit_vectors(embed(items), len(items))
        metrics: Metrics = {}
        ratios, scores = {}, None
        if known is not None:
            predictions = nearest_class_mean(unit, embed(known), known.classes[known.labels])
            metrics |= classification_metrics(predictions, items.classes[items.labels])
            sizes = items.class_sizes
            right = np.bincount(items.labels, weights=predictions == items.classes[items.labels])
            ratios = {"accuracy": Ratio(right, sizes), "balanced_accuracy": Ratio(right / sizes, np.ones(len(sizes)))}
        if self._pairs is not None:
            retrieval = retrieval_by_class(unit, items.labels, self._recall_at)
            ratios |= retrieval
            metrics |= {name: ratio.value for name, ratio in retrieval.items()}
            scores = self._pairs.scores(unit)
            metrics |= verification_metrics(scores, self._pairs.targets, self._far, self._prior)
        return metrics, ratios, scores

    def describe(self) -> dict[str, Any]:
        description: dict[str, Any] = {
            "items": len(self._items),
            "classes": len(self._items.classes),
            "score": "cosine",
        }
        if self._known is not None:
            description |= {"classifier": "nearest class mean", "items_per_class_mean": ITEMS_PER_CLASS_MEAN}
        if self._pairs is not None:
            description |= {**self._pairs.describe(), "target_prior": self._prior}
        return description
