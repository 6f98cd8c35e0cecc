"""Which metrics a set of held-out items gets, and on which pairs."""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import torch

from batchlab.data.corpus import EvaluationSet, Items, Trials
from batchlab.data.splits import pick_per_class
from batchlab.errors import UserError
from batchlab.evaluation.classification import (
    CLASSIFICATION_KEYS,
    classification_metrics,
    nearest_class_mean,
)
from batchlab.evaluation.few_shot import Episodes, draw_episodes, few_shot_key, interval
from batchlab.evaluation.folds import check_folds, grid_accuracies, pair_accuracy
from batchlab.evaluation.mistakes import Mistakes, mistakes_among, mistakes_in
from batchlab.evaluation.pairs import Pairs, choose_pairs
from batchlab.evaluation.reference import Reference
from batchlab.evaluation.resampling import FEWEST_CLASSES, ErrorCurve, Ratio, bootstrap
from batchlab.evaluation.retrieval import (
    gallery_retrieval_by_class,
    matches_in_gallery,
    retrieval_by_class,
    retrieval_keys,
)
from batchlab.evaluation.scoring import as_norm, cross_scores, one_vector_each, pair_scores, pooled
from batchlab.evaluation.settings import EvaluationSettings
from batchlab.evaluation.vectors import unit_vectors
from batchlab.evaluation.verification import check_operating_points, verification_keys, verification_metrics
from batchlab.seeding import Purpose, stream

Metrics = dict[str, Any]
Embed = Callable[[Items], torch.Tensor]
TEMPLATE_FARS = (1e-4, 1e-5)
"""IJB's operating points, which templates get where they have the impostor pairs for them."""
DOMINANT_SHARE, DOMINANT_FACTOR = 0.2, 4
"""A class dominates if it has this share of the target pairs, and so many times an even share."""


class Measured(NamedTuple):
    """The metrics, those that are sums over classes as such, each pair's score and kind, and a vector an item."""

    metrics: Metrics
    ratios: dict[str, Ratio]
    scores: np.ndarray | None
    targets: np.ndarray | None
    unit: torch.Tensor
    reference: Reference | None


class Evaluator:
    """Retrieval and verification among `items`, where they have pairs of both kinds.

    Args:
        seed: Fixes the samples of pairs and of training items. It is the split's, so all runs get the same.
        train: The training items, for the class means, the cohort and the mean to subtract, or those ready made.
        classify: They have the same classes, so `items` are classified too.
        trials: The pairs to verify, in place of all.
        folds: Also give the accuracy over so many folds of them.
    """

    def __init__(
        self,
        items: Items,
        settings: EvaluationSettings,
        seed: int = 0,
        train: Items | Reference | None = None,
        classify: bool = False,
        trials: Trials | None = None,
        folds: int | None = None,
    ) -> None:
        check_operating_points(settings.far, settings.target_prior)
        self.items, self._settings, self._seed, self._classify = items, settings, seed, classify
        self._reference = None
        if classify or settings.needs_reference:
            self._reference = _reference(train, settings, seed)

        held_out = items if isinstance(items, EvaluationSet) else EvaluationSet.of(items, "held-out")
        self._templates, self._flip = held_out.templates, held_out.flip
        self._grid = held_out.threshold_grid and not settings.as_norm  # It is one of distances.
        self.trials, self._pairs = trials, None
        self._retrieves = 1 < len(items.classes) < len(items)
        self._has_classes = trials is None
        if trials is None and self._retrieves:
            self._pairs = choose_pairs(
                items.labels, items.recordings, settings.max_pairs, seed, settings.balance_classes
            )
        elif trials is not None and trials.targets is not None:
            if trials.targets.any() and not trials.targets.all():
                self._pairs = Pairs(trials.left, trials.right, trials.targets, {"pairs": "trial list"})
            # The folders are taken for classes only if the list bears them out.
            self._has_classes = self._retrieves and bool(
                ((items.labels[trials.left] == items.labels[trials.right]) == trials.targets).all()
            )
        self._retrieves &= self._has_classes
        if self._pairs is not None and settings.balance_classes and not self._has_classes:
            raise UserError(
                f"balance_classes=true needs classes, and the {held_out.name} trials have none that agree with their "
                "labels. Use balance_classes=false."
            )
        if self._pairs is not None and self._templates is not None:
            reached = [far for far in TEMPLATE_FARS if far * (~self._pairs.targets).sum() >= 1]
            self._settings = replace(settings, far=list(dict.fromkeys([*settings.far, *reached])))

        self._roles = None if items.roles is None or (items.roles.all() and items.recordings is None) else items.roles
        if self._roles is not None and not matches_in_gallery(items.labels, self._roles, items.recordings).any():
            raise UserError("No query has a match in the gallery, outside its own recording. Check those columns.")

        self._folds = folds
        if folds is not None:
            if trials is None or trials.targets is None:
                raise UserError(f"folds={folds} cuts a labelled trial list. Set dataset.trials=FILE, or folds=auto.")
            if not self._grid or folds > len(trials.targets):
                check_folds(trials.targets, folds)
        self._episodes = _episodes(items, settings, seed) if self._retrieves else {}

    @property
    def keys(self) -> list[str]:
        """The metrics that are single numbers."""
        keys = list(CLASSIFICATION_KEYS) if self._classify else []
        keys += retrieval_keys(self._settings.recall_at) if self._retrieves else []
        keys += [] if self._pairs is None else verification_keys(self._settings.far)
        keys += ["pair_accuracy"] if self._folds else []
        return list(dict.fromkeys([*keys, *self._episodes, *["map"] * (self._retrieves and self._roles is not None)]))

    def dominant_class(self) -> tuple[str, float] | None:
        """One that all but decides the verification metrics, and its share of the target pairs."""
        if self._pairs is None or self._settings.balance_classes or not self._has_classes:
            return None
        counts = np.bincount(self.items.labels[self._pairs.left[self._pairs.targets]])
        share = counts.max() / counts.sum()
        dominates = share >= max(DOMINANT_SHARE, DOMINANT_FACTOR / np.count_nonzero(counts))
        return (str(self.items.classes[counts.argmax()]), float(share)) if dominates else None

    def embedded(self, embed: Embed) -> Embed:
        """Embeds all that `measure` will ask for, which every rank helps with. One is enough for the rest."""
        return {items: embed(items) for items in (self.items, self._reference) if isinstance(items, Items)}.__getitem__

    def score(self, embed: Embed) -> Metrics:
        return self.measure(embed).metrics

    def measure(self, embed: Embed) -> Measured:
        items, settings, reference = self.items, self._settings, self._reference
        if isinstance(reference, Items):
            reference = Reference.of(reference, embed(reference), settings.subtract_mean)
        embeddings = embed(items)
        if settings.subtract_mean and reference is not None:
            embeddings = embeddings - reference.centre
        if self._templates is not None:
            embeddings = pooled(embeddings, self._templates)
        unit = unit_vectors(one_vector_each(embeddings), len(embeddings))
        metrics: Metrics = {}
        ratios, scores = {}, None
        if self._classify and reference is not None:
            predictions = nearest_class_mean(unit, reference.means, reference.classes)
            metrics |= classification_metrics(predictions, items.classes[items.labels])
            sizes = items.class_sizes
            right = np.bincount(items.labels, weights=predictions == items.classes[items.labels])
            ratios = {"accuracy": Ratio(right, sizes), "balanced_accuracy": Ratio(right / sizes, np.ones(len(sizes)))}
        if self._retrieves:
            retrieval = self._retrieval(unit)
            ratios |= retrieval
            metrics |= {name: ratio.value for name, ratio in retrieval.items()}
        if (pairs := self._pairs or self.trials) is not None:
            scores = pair_scores(embeddings, pairs.left, pairs.right)
            if settings.as_norm and reference is not None:
                scores = as_norm(scores, embeddings, pairs.left, pairs.right, reference.means, settings.as_norm)
        if self._pairs is not None:
            weights = self._pairs.class_weights(items.labels) if settings.balance_classes else None
            options = settings.far, settings.target_prior, settings.eer, weights
            metrics |= verification_metrics(scores, self._pairs.targets, *options)
        if self._folds and scores is not None and self.trials is not None and self.trials.targets is not None:
            metrics |= _over_folds(scores, self.trials.targets, self._folds, self._grid)
        for key, episodes in self._episodes.items():
            answers = episodes.answers(unit)
            ratios[key] = episodes.by_class(answers, items.labels)
            metrics[key] = ratios[key].value
            metrics.setdefault("intervals", {})[key] = list(interval(answers))
        targets = None if self._pairs is None else self._pairs.targets
        return Measured(metrics, ratios, scores, targets, unit, reference)

    def with_pairs(self, measured: Measured, embed: Embed) -> Measured:
        """A few items a class may leave one of each, and no pairs. Each is then paired with training items."""
        train, reference = self._reference, measured.reference
        if measured.targets is not None or not self._classify or not isinstance(train, Items) or reference is None:
            return measured
        order = stream(self._seed, Purpose.PAIRS, 2).permutation(len(train))
        chosen = order[: max(2, self._settings.max_pairs // len(self.items))]
        targets = (self.items.classes[self.items.labels, None] == train.classes[train.labels[chosen]]).ravel()
        if targets.all() or not targets.any():
            return measured
        sides = embed(self.items) - reference.centre, embed(train)[chosen] - reference.centre
        scores = cross_scores(*sides, reference.means, self._settings.as_norm)
        return measured._replace(scores=scores.ravel(), targets=targets)

    def mistakes(self, measured: Measured) -> Mistakes | None:
        """The worst of the trials, or else of all pairs, whether or not they are in the sample that is scored."""
        if self._pairs is None or measured.scores is None:
            return None
        if self.trials is None:
            return mistakes_among(measured.unit, self.items.labels)
        return mistakes_in(self._pairs, measured.scores)

    def detail(self, measured: Measured) -> dict[str, Any]:
        """The DET curve and a bootstrap over classes, where there are such."""
        detail: dict[str, Any] = {}
        labels = self.items.labels if self._has_classes else np.zeros(len(measured.unit), int)
        curve = None
        if self._pairs is not None and measured.scores is not None:
            curve = ErrorCurve.of(measured.scores, self._pairs, labels)
            curve = curve.balanced() if self._settings.balance_classes else curve
            false_accepts, misses = (rates.round(9).tolist() for rates in curve.rates())
            detail["det"] = {"false_accepts": false_accepts, "misses": misses}
        if (classes := int(labels.max()) + 1) >= FEWEST_CLASSES:
            far, prior = self._settings.far, self._settings.target_prior
            detail["bootstrap"] = bootstrap(classes, measured.ratios, curve, far, prior, self._seed)
        return detail

    def describe(self) -> dict[str, Any]:
        settings = self._settings
        description: dict[str, Any] = {
            "items": len(self.items),
            "classes": len(self.items.classes),
            "score": "cosine",
        }
        if self.items.source.kind.name == "audio" and not settings.crops:
            description |= {"clips": "whole"}
        if settings.crops:
            description |= {"score": "minus the mean distance", "crops": settings.crops}
            description |= {"crop_frames": settings.crop_frames}
        if self._reference is not None:
            description |= {"items_per_class_mean": settings.items_per_class_mean}
            description |= {"subtract_mean": settings.subtract_mean, "as_norm": settings.as_norm}
        description |= {
            name: True for name in ("flip", "all_orientations", "balance_classes") if getattr(settings, name)
        }
        if self._flip:
            description |= {"flip": True}
        if self._templates is not None:
            description |= {"templates": int(self._templates.templates.max()) + 1}
        if self._roles is not None:
            description |= dict(zip(("queries", "gallery"), self._roles.sum(axis=0).tolist(), strict=True))
        if self._folds:
            description |= {"folds": self._folds} | ({"fold_thresholds": "insightface"} if self._grid else {})
        if self._episodes:
            description |= {"episodes": settings.episodes}
        if self._classify:
            description |= {"classifier": "nearest class mean"}
        if self._pairs is not None:
            description |= {**self._pairs.describe(), "eer": settings.eer, "target_prior": settings.target_prior}
        elif self.trials is not None and self.trials.targets is None:
            description |= {"pairs": "trial list", "unlabelled_pairs": len(self.trials.left)}
        return description

    def _retrieval(self, unit: torch.Tensor) -> dict[str, Ratio]:
        items, recall_at = self.items, self._settings.recall_at
        if self._roles is None:
            return retrieval_by_class(unit, items.labels, recall_at)
        return gallery_retrieval_by_class(unit, items.labels, self._roles, items.recordings, recall_at)


def _over_folds(scores: np.ndarray, targets: np.ndarray, folds: int, grid: bool) -> Metrics:
    if not grid:
        accuracy, error = pair_accuracy(scores, targets, folds)
        return {"pair_accuracy": accuracy, "standard_errors": {"pair_accuracy": error}}
    accuracies = grid_accuracies(scores, targets, folds)
    return {
        "pair_accuracy": float(accuracies.mean()),
        "standard_errors": {"pair_accuracy": float(accuracies.std(ddof=1) / math.sqrt(folds))},
        "standard_deviations": {"pair_accuracy": float(accuracies.std())},
    }


def _episodes(items: Items, settings: EvaluationSettings, seed: int) -> dict[str, Episodes]:
    """By metric, those that the items can fill."""
    groupings = [None] if items.superclasses is None else [None, items.superclasses]
    found = {}
    for ways, shots, superclasses in product(settings.ways, settings.shots, groupings):
        if drawn := draw_episodes(items.labels, superclasses, ways, shots, settings.episodes, seed):
            found[few_shot_key(ways, shots, superclasses is not None)] = drawn
    return found


def _reference(train: Items | Reference | None, settings: EvaluationSettings, seed: int) -> Items | Reference:
    if train is None:
        raise UserError(
            "The cohort and the mean to subtract come from the training data, and there is none. "
            "Set dataset.root=FOLDER, or use as_norm=null subtract_mean=false."
        )
    if (settings.as_norm or 0) > len(train.classes):
        raise UserError(
            f"as_norm={settings.as_norm} is more than the cohort, which is the {len(train.classes):,} training "
            f"classes. Try as_norm={max(2, len(train.classes) // 4)}."
        )
    if isinstance(train, Reference):
        return train
    counts = np.full(len(train.classes), settings.items_per_class_mean)
    return train.subset(pick_per_class(train.labels, counts, stream(seed, Purpose.PAIRS, 1)))
