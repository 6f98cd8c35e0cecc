"""The choice and computation of the metrics for a set of held-out items."""

from collections.abc import Callable, Mapping
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import torch

from batchlab.data.corpus import EvaluationSet, Items, Trials
from batchlab.data.draws import pick_per_class
from batchlab.errors import UserError
from batchlab.evaluation.classification import (
    CLASSIFICATION_KEYS,
    classification_metrics,
    nearest_class_mean,
)
from batchlab.evaluation.few_shot import Episodes, draw_episodes, few_shot_key, interval
from batchlab.evaluation.mistakes import Mistakes, mistakes_among, mistakes_in
from batchlab.evaluation.neighbours import matches_apart
from batchlab.evaluation.open_set import OpenSet, open_set_keys
from batchlab.evaluation.reference import Reference
from batchlab.evaluation.resampling import FEWEST_CLASSES, Ratio, bootstrap
from batchlab.evaluation.retrieval import (
    gallery_retrieval_by_class,
    matches_in_gallery,
    retrieval_by_class,
    retrieval_keys,
)
from batchlab.evaluation.scoring import CrossScorer, as_norm, one_vector_each, pair_scores, pooled
from batchlab.evaluation.settings import EvaluationSettings
from batchlab.evaluation.thresholds import Calibration
from batchlab.evaluation.vectors import unit_vectors
from batchlab.evaluation.verifier import Verifier
from batchlab.seeding import Purpose, stream

Metrics = dict[str, Any]
Embed = Callable[[Items], torch.Tensor]


class Measurement(NamedTuple):
    """The result of an evaluation: its metrics, their sums by class, the pairs' scores, and the embeddings."""

    metrics: Metrics
    ratios: dict[str, Ratio]
    scores: np.ndarray | None
    targets: np.ndarray | None
    embeddings: torch.Tensor
    unit: torch.Tensor
    reference: Reference | None


class Evaluator:
    """An evaluation of `items` by retrieval and verification, as far as they have target and impostor pairs.

    Args:
        seed: The seed of the samples of pairs and of training items. It is the split's, so all runs get the same.
        train: The training items that give the class means, the cohort and the mean to subtract, or a ready
            `Reference`.
        classify: Also classify `items`, which have the same classes as `train`.
        trials: The pairs to verify. Defaults to all pairs.
        folds: The number of folds of the trials to give the accuracy over.
        groups: The columns, by name, that a test gives error rates by.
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
        groups: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        self.items, self._settings, self._seed, self._classify = items, settings, seed, classify
        self._reference = None
        if classify or settings.needs_reference:
            self._reference = _choose_reference(train, settings, seed)

        held_out = items if isinstance(items, EvaluationSet) else EvaluationSet.of(items, "held-out")
        self.trials, self._flip, self._groups = trials, held_out.flip, groups or {}
        self._recordings = items.recordings if settings.across_recordings else None
        has_targets = True
        if self._recordings is not None and not matches_apart(items.labels, self._recordings).any():
            # No class has two recordings here. Classified items are then not matched, and others match within one.
            self._recordings, has_targets = None, not classify
        self.verifier = verifier = Verifier(held_out, trials, settings, seed, folds, has_targets)
        has_classes = has_targets and verifier.labels is not None and verifier.templates is None
        self._retrieves = has_classes and 1 < len(items.classes) < len(items)

        has_gallery = items.roles is not None and not (items.roles.all() and items.recordings is None)
        self._roles = items.roles if has_targets and has_gallery else None
        if self._roles is not None and not matches_in_gallery(items.labels, self._roles, items.recordings).any():
            raise UserError("No query has a match in the gallery, outside its own recording. Check those columns.")
        self._episodes = _draw_all_episodes(items, self._recordings, settings, seed) if self._retrieves else {}
        self.open_set = OpenSet(items, settings.gallery_size, seed) if settings.fpir and self._retrieves else None

    @property
    def keys(self) -> list[str]:
        """The names of the metrics that are single numbers and that there is enough data for."""
        keys = list(CLASSIFICATION_KEYS) if self._classify else []
        keys += retrieval_keys(self._settings.recall_at) if self._retrieves else []
        keys += self.verifier.keys + (open_set_keys(self.open_set.measurable(self._settings)) if self.open_set else [])
        return list(dict.fromkeys([*keys, *self._episodes, *["map"] * (self._retrieves and self._roles is not None)]))

    @property
    def needed(self) -> list[Items]:
        """The sets of items that `measure` will embed."""
        return [items for items in (self.items, self._reference) if isinstance(items, Items)]

    def score(self, embed: Embed) -> Metrics:
        return self.measure(embed).metrics

    def score_pairs(self, embed: Embed) -> Measurement:
        """Embed the items and score the pairs, without computing any metrics."""
        settings, reference, verifier = self._settings, self._reference, self.verifier
        if isinstance(reference, Items):
            reference = Reference.of(reference, embed(reference), settings.subtract_mean)
        embeddings = embed(self.items)
        if settings.subtract_mean and reference is not None:
            embeddings = embeddings - reference.centre
        if verifier.templates is not None:
            embeddings = pooled(embeddings, verifier.templates)
        unit, pairs = unit_vectors(one_vector_each(embeddings), len(embeddings)), verifier.pairs or self.trials
        scores = None if pairs is None else self._scores(embeddings, pairs.left, pairs.right, reference)
        targets = None if verifier.pairs is None else verifier.pairs.targets
        return Measurement({}, {}, scores, targets, embeddings, unit, reference)

    def measure(self, embed: Embed) -> Measurement:
        items, settings, measured = self.items, self._settings, self.score_pairs(embed)
        metrics, ratios, scores, _, embeddings, unit, reference = measured
        if self._classify and reference is not None:
            predictions = nearest_class_mean(unit, reference.means, reference.classes)
            metrics |= classification_metrics(predictions, items.classes[items.labels])
            sizes = items.class_sizes
            right = np.bincount(items.labels, weights=predictions == items.classes[items.labels])
            ratios |= {"accuracy": Ratio(right, sizes), "balanced_accuracy": Ratio(right / sizes, np.ones(len(sizes)))}
        if self._retrieves:
            retrieval = self._retrieval(unit)
            ratios |= retrieval
            metrics |= {name: ratio.value for name, ratio in retrieval.items()}
        if scores is not None:
            metrics |= self.verifier.metrics(scores)
        if (open_set := self.open_set) is not None:
            cohort = None if reference is None else reference.means
            score = CrossScorer(embeddings[open_set.gallery], cohort, settings.as_norm)
            metrics |= open_set.metrics(lambda indices: score(embeddings[indices]), settings.fpir)
            metrics |= dict.fromkeys(key for key in open_set_keys(settings.fpir) if key not in self.keys)
        for key, episodes in self._episodes.items():
            answers = episodes.answers(unit)
            ratios[key] = episodes.by_class(answers, items.labels)
            metrics[key] = ratios[key].value
            metrics.setdefault("intervals", {})[key] = list(interval(answers))
        return measured

    def test(self, embed: Embed, calibration: Calibration | None) -> Measurement:
        """Measure the items, and add the error rates by group and the metrics of a `calibration` from other pairs."""
        measured = self.measure(embed)
        if measured.scores is not None:
            measured.metrics.update(self.verifier.test_metrics(measured.scores, calibration, self._groups))
        return measured

    def calibration(self, measured: Measurement, embed: Embed, enrolled: bool = False) -> Calibration | None:
        """Fit a calibration on pairs of single items or, if `enrolled` and the trials have them, of enrolled models."""
        verifier, scores, targets = self.verifier, measured.scores, measured.targets
        if scores is None or targets is None or verifier.pairs is None:
            return self._calibrate_against_training(measured.reference, embed)
        if verifier.enrols and not enrolled:
            reference, sides = measured.reference, verifier.items_of_sides
            embeddings = embed(self.items) - (0 if reference is None else reference.centre)
            scores = self._scores(embeddings, sides[verifier.pairs.left], sides[verifier.pairs.right], reference)
        classes = None if verifier.labels is None else len(self.items.classes)
        return Calibration.of(scores, targets, verifier.weights, classes, verifier.enrols and enrolled)

    def mistakes(self, measured: Measurement) -> Mistakes | None:
        """Return the worst trials or, without a trial list, the worst of all pairs, sampled or not."""
        if self.verifier.pairs is None or measured.scores is None:
            return None
        if self.verifier.trials is None:
            return mistakes_among(measured.unit, self.items.labels)
        return mistakes_in(self.verifier.pairs, measured.scores)

    def detail(self, measured: Measurement) -> dict[str, Any]:
        """Return the DET curve and the bootstrap over classes, as far as the data allows."""
        verifier, detail = self.verifier, dict[str, Any]()
        curve = None if measured.scores is None else verifier.curve(measured.scores)
        if curve is not None:
            false_accepts, misses = (rates.round(9).tolist() for rates in curve.rates())
            detail["det"] = {"false_accepts": false_accepts, "misses": misses}
        if verifier.labels is not None and (classes := int(verifier.labels.max()) + 1) >= FEWEST_CLASSES:
            far, prior = verifier.far, verifier.settings.target_prior
            detail["bootstrap"] = bootstrap(classes, measured.ratios, curve, far, prior, self._seed)
        return detail

    def describe(self) -> dict[str, Any]:
        settings = self.verifier.settings
        description: dict[str, Any] = {
            "items": len(self.items),
            "classes": len(self.items.classes),
            "score": "cosine",
        }
        description |= self.items.source.modality.describe_scoring(settings)
        if self._reference is not None:
            description |= {"items_per_class_mean": settings.items_per_class_mean}
            description |= {"subtract_mean": settings.subtract_mean, "as_norm": settings.as_norm}
        description |= {
            name: True for name in ("flip", "all_orientations", "balance_classes") if getattr(settings, name)
        }
        if self._flip:
            description |= {"flip": True}
        if self._roles is not None:
            description |= dict(zip(("queries", "gallery"), self._roles.sum(axis=0).tolist(), strict=True))
        if self._episodes:
            description |= {"episodes": settings.episodes}
        if self._recordings is not None and self._retrieves and self._roles is None:
            description |= {"matches_cross_recordings": True}
        if self.open_set is not None:
            description |= {"open_set": self.open_set.describe()}
        if self._classify:
            description |= {"classifier": "nearest class mean"}
        return description | self.verifier.describe()

    def _scores(
        self, embeddings: torch.Tensor, left: np.ndarray, right: np.ndarray, reference: Reference | None
    ) -> np.ndarray:
        scores, top = pair_scores(embeddings, left, right), self._settings.as_norm
        return as_norm(scores, embeddings, left, right, reference.means, top) if top and reference else scores

    def _calibrate_against_training(self, reference: Reference | None, embed: Embed) -> Calibration | None:
        """Calibrate on pairs of a held-out and a training item, for classes with only one held-out item each."""
        if not self._classify or not isinstance(train := self._reference, Items) or reference is None:
            return None
        order = stream(self._seed, Purpose.PAIRS, 2).permutation(len(train))
        chosen = order[: max(2, self._settings.max_pairs // len(self.items))]
        targets = (self.items.classes[self.items.labels, None] == train.classes[train.labels[chosen]]).ravel()
        if targets.all() or not targets.any():
            return None
        score = CrossScorer(embed(train)[chosen] - reference.centre, reference.means, self._settings.as_norm)
        return Calibration.of(score(embed(self.items) - reference.centre).ravel(), targets, classes=len(train.classes))

    def _retrieval(self, unit: torch.Tensor) -> dict[str, Ratio]:
        items, recall_at = self.items, self._settings.recall_at
        if self._roles is None:
            return retrieval_by_class(unit, items.labels, recall_at, self._recordings)
        return gallery_retrieval_by_class(unit, items.labels, self._roles, items.recordings, recall_at)


def _draw_all_episodes(
    items: Items, recordings: np.ndarray | None, settings: EvaluationSettings, seed: int
) -> dict[str, Episodes]:
    """Draw the few-shot episodes that the items can fill, by metric name."""
    groupings = [None] if items.superclasses is None else [None, items.superclasses]
    found = {}
    for ways, shots, superclasses in product(settings.ways, settings.shots, groupings):
        if drawn := draw_episodes(items.labels, superclasses, ways, shots, settings.episodes, seed, recordings):
            found[few_shot_key(ways, shots, superclasses is not None)] = drawn
    return found


def _choose_reference(train: Items | Reference | None, settings: EvaluationSettings, seed: int) -> Items | Reference:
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
