"""The choice of the pairs to verify in a held-out set, and the metrics of their scores."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from threading import Lock
from typing import Any

import numpy as np
from cachetools import LRUCache, cached

from batchlab.data.corpus import EvaluationSet, Trials
from batchlab.errors import UserError
from batchlab.evaluation.calibration import min_cllr
from batchlab.evaluation.folds import check_folds, grid_accuracies, pair_accuracy
from batchlab.evaluation.groups import Grouping, rates_by_group
from batchlab.evaluation.pairs import Pairs, choose_pairs
from batchlab.evaluation.resampling import ErrorCurve
from batchlab.evaluation.settings import EvaluationSettings
from batchlab.evaluation.thresholds import Calibration
from batchlab.evaluation.verification import (
    array_key,
    check_operating_points,
    measurable,
    verification_keys,
    verification_metrics,
)

Metrics = dict[str, Any]
TEMPLATE_FARS = (1e-4, 1e-5)
"""IJB's operating points, which are added for templates that have enough impostor pairs."""
CACHED_PAIRS = 3_000_000


@cached(LRUCache(CACHED_PAIRS, lambda drawn: len(drawn[0].left)), array_key, Lock())
def _draw_pairs(
    labels: np.ndarray, recordings: np.ndarray | None, most: int, seed: int, balanced: bool, within: np.ndarray | None
) -> tuple[Pairs, np.ndarray | None]:
    """Return the pairs to verify and, if `balanced`, their weights. The jobs of a sweep ask for the same ones."""
    pairs = choose_pairs(labels, recordings, most, seed, balanced, within)
    return pairs, pairs.class_weights(labels) if balanced else None


class Verifier:
    """The verification of a held-out set. Each side of a pair is an item or a template.

    Args:
        has_targets: False if no two of the items may count as a match.

    Attributes:
        pairs: The pairs to verify, or None unless there are both targets and impostors.
        settings: The settings, with `balance_classes` resolved for these pairs.
        items_of_sides: The item of each side, or one of its items.
        labels: The class of each side, or None if the trials contradict the classes.
    """

    def __init__(
        self,
        items: EvaluationSet,
        trials: Trials | None,
        settings: EvaluationSettings,
        seed: int,
        folds: int | None,
        has_targets: bool = True,
    ) -> None:
        check_operating_points(settings.far, settings.target_prior)
        if settings.balance_classes == "auto":
            settings = replace(settings, balance_classes=trials is None)
        self._items, self.trials, self.settings, self._seed, self._folds = items, trials, settings, seed, folds
        self.templates = None if trials is None else trials.templates
        self.items_of_sides = np.arange(len(items)) if self.templates is None else self.templates.first_items
        self._grid = items.threshold_grid and not settings.as_norm  # The grid is of distances, not AS-norm scores.
        self._drawn_weights: np.ndarray | None = None
        self.pairs, self.labels = self._pairs_and_labels(has_targets)
        if self.pairs is not None and settings.balance_classes and self.labels is None:
            raise UserError(
                f"balance_classes=true needs classes, and the {items.name} trials have none that agree with their "
                "labels. Use balance_classes=false."
            )
        if self.pairs is not None and self.templates is not None and not self.templates.enrolled:
            reached = measurable(TEMPLATE_FARS, self.pairs.impostors, 1)
            self.settings = replace(settings, far=list(dict.fromkeys([*settings.far, *reached])))
        if folds is not None:
            if trials is None or trials.targets is None:
                raise UserError(f"folds={folds} cuts a labelled trial list. Set dataset.trials=FILE, or folds=auto.")
            if not self._grid or folds > len(trials.targets):
                check_folds(trials.targets, folds)

    @property
    def keys(self) -> list[str]:
        return ([] if self.pairs is None else verification_keys(self.far)) + ["pair_accuracy"] * bool(self._folds)

    @property
    def far(self) -> list[float]:
        """The false accept rates that there are enough impostor pairs for."""
        impostors = 0 if self.pairs is None else self.pairs.impostors
        return measurable(self.settings.far, impostors, self.settings.min_false_accepts)

    @property
    def enrols(self) -> bool:
        return self.templates is not None and self.templates.enrolled

    @cached_property
    def weights(self) -> np.ndarray | None:
        """The weight of each pair if the classes are balanced, else None."""
        if self.pairs is None or self.labels is None or not self.settings.balance_classes:
            return None
        return self.pairs.class_weights(self.labels) if self._drawn_weights is None else self._drawn_weights

    def metrics(self, scores: np.ndarray) -> Metrics:
        settings, metrics = self.settings, dict[str, Any]()
        if self.pairs is not None:
            options = settings.far, settings.target_prior, settings.eer, self.weights, settings.min_false_accepts
            metrics |= verification_metrics(scores, self.pairs.targets, *options)
        if self._folds and self.trials is not None and self.trials.targets is not None:
            metrics |= _measure_folds(scores, self.trials.targets, self._folds, self._grid)
        return metrics

    def test_metrics(
        self, scores: np.ndarray, calibration: Calibration | None, groups: Mapping[str, np.ndarray]
    ) -> Metrics:
        """Return the metrics that only a test set gets.

        Args:
            calibration: A calibration that was fitted on other pairs.
            groups: The columns to give error rates by, each with a value per item.
        """
        if (pairs := self.pairs) is None:
            return {}
        settings, metrics = self.settings, dict[str, Any]()
        if calibration is None:
            metrics["min_cllr"] = min_cllr(scores, pairs.targets, self.weights)
        else:
            if self.enrols != calibration.enrolled:
                warnings.warn(
                    f"Of the {self._items.name} trials and the pairs that calibrate them, only one kind has enrolled "
                    "models. Those score higher, so cllr and act_dcf are pessimistic.",
                    stacklevel=2,
                )
            prior = settings.target_prior
            metrics |= calibration.to_llrs(prior).metrics(scores, pairs.targets, prior, self.weights)
        if groups:
            threshold = (calibration or Calibration.of(scores, pairs.targets, self.weights)).at_equal_error()
            metrics["groups"] = {
                name: rates_by_group(
                    self._grouping(values, pairs), pairs, scores, self.labels, threshold, settings, self._seed
                )
                for name, values in groups.items()
            }
        return metrics

    def curve(self, scores: np.ndarray) -> ErrorCurve | None:
        if self.pairs is None:
            return None
        labels = np.zeros(len(self.items_of_sides), int) if self.labels is None else self.labels
        return ErrorCurve.of(scores, self.pairs, labels, weights=self.weights)

    def describe(self) -> dict[str, Any]:
        settings, description = self.settings, dict[str, Any]()
        if self.templates is not None:
            description |= {"score": "cosine", "templates": len(self.items_of_sides)}
            description |= {"enrolled": True} if self.enrols else {}
        if self._folds:
            description |= {"folds": self._folds} | ({"fold_thresholds": "insightface"} if self._grid else {})
        if self.pairs is not None:
            description |= {**self.pairs.describe(), "eer": settings.eer, "target_prior": settings.target_prior}
        elif self.trials is not None and self.trials.targets is None:
            description |= {"pairs": "trial list", "unlabelled_pairs": len(self.trials.left)}
        return description

    def _pairs_and_labels(self, has_targets: bool) -> tuple[Pairs | None, np.ndarray | None]:
        items, trials, settings = self._items, self.trials, self.settings
        labels, has_both = items.labels[self.items_of_sides], 1 < len(items.classes) < len(items)
        if trials is None:
            if not (has_both and has_targets):
                return None, labels
            options = settings.max_pairs, self._seed, bool(settings.balance_classes)
            within = items.superclasses if items.impostors_within_superclass else None
            pairs, self._drawn_weights = _draw_pairs(labels, items.recordings, *options, within)
            return pairs, labels
        if (targets := trials.targets) is None:
            return None, None
        pairs = Pairs(trials.left, trials.right, targets, {"pairs": "trial list"})
        agree = has_both and ((labels[trials.left] == labels[trials.right]) == targets).all()
        return pairs if targets.any() and not targets.all() else None, labels if agree else None

    def _grouping(self, values: np.ndarray, pairs: Pairs) -> Grouping:
        if values.dtype.kind != "f":
            return Grouping.by_both_sides(values[self.items_of_sides], pairs)
        templates = self.templates
        seconds = values if templates is None else np.bincount(templates.templates, values[templates.items])
        return Grouping.by_shorter_side(seconds, pairs)


def _measure_folds(scores: np.ndarray, targets: np.ndarray, folds: int, grid: bool) -> Metrics:
    if not grid:
        accuracy, error = pair_accuracy(scores, targets, folds)
        return {"pair_accuracy": accuracy, "standard_errors": {"pair_accuracy": error}}
    accuracies = grid_accuracies(scores, targets, folds)
    return {
        "pair_accuracy": float(accuracies.mean()),
        "standard_errors": {"pair_accuracy": float(accuracies.std(ddof=1) / math.sqrt(folds))},
        "standard_deviations": {"pair_accuracy": float(accuracies.std())},
    }
