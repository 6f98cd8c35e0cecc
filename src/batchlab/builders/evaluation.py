"""From a config to how the model is scored on each held-out set."""

import warnings
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from itertools import product
from typing import Any

import numpy as np
from torch import nn

from batchlab.builders.data import Data
from batchlab.builders.features import AdapterEmbedder, has_frozen_backbone
from batchlab.builders.groups import build_groups
from batchlab.compute.devices import Compute
from batchlab.config.validate import Config
from batchlab.data.corpus import EvaluationSet
from batchlab.data.splits import Splits
from batchlab.errors import UserError, one_of
from batchlab.evaluation.embedding import Embedder
from batchlab.evaluation.evaluator import Evaluator
from batchlab.evaluation.few_shot import few_shot_key, too_few
from batchlab.evaluation.reference import Reference
from batchlab.evaluation.verification import verification_keys
from batchlab.options.wording import qualify_errors
from batchlab.training.validation import Validation


@dataclass(frozen=True)
class Evaluation:
    """`test_sets` are by name."""

    embed: Embedder
    validation: Validation | None
    test: Evaluator
    test_sets: Mapping[str, Evaluator]

    def describe(self) -> dict[str, Any]:
        protocols: dict[str, Any] = {"validation": self.validation and self.validation.evaluator.describe()}
        further = {name: evaluator.describe() for name, evaluator in self.test_sets.items()}
        return protocols | {"test": self.test.describe()} | ({"test_sets": further} if further else {})


def build_evaluation(config: Config, data: Data, model: nn.Module, compute: Compute) -> Evaluation:
    embed, splits = build_embedder(config, data, model, compute), data.splits
    test, test_sets = build_tests(config, splits)
    return Evaluation(embed, _build_validation(config, splits, embed), test, test_sets)


def build_tests(
    config: Config, splits: Splits, reference: Reference | None = None
) -> tuple[Evaluator, dict[str, Evaluator]]:
    """That of the test data, and those of the named sets."""
    built = {
        items: _build_test(config, splits, items, reference)
        for items in dict.fromkeys([splits.test, *splits.test_sets])
    }
    return built[splits.test], {items.name: built[items] for items in splits.test_sets}


def build_embedder(config: Config, data: Data, model: nn.Module, compute: Compute) -> Embedder:
    settings, kind = config.evaluation, data.modality
    if settings.crops and kind.name != "audio":
        raise UserError(f"evaluation.crops={settings.crops} is for audio. Use evaluation.crops=null.")
    if settings.flip and kind.name != "images":
        raise UserError("evaluation.flip=true is for images. Use evaluation.flip=false.")
    if settings.all_orientations and len(kind.orientations) < 2:
        raise UserError(
            "evaluation.all_orientations=true needs a model that is trained on them. "
            "Use dataset.rotations=true or dataset.flips=true, or evaluation.all_orientations=false."
        )
    return (AdapterEmbedder if has_frozen_backbone(model) else Embedder)(model, data.loader, compute, settings)


def _build_test(config: Config, splits: Splits, items: EvaluationSet, reference: Reference | None) -> Evaluator:
    """Unlike validation, it must be able to give what was asked for."""
    settings = config.evaluation
    folds = _declared_folds(items) if settings.folds == "auto" else settings.folds
    evaluator = _build_evaluator(config, splits, items, folds, reference, build_groups(config, items))
    if items is splits.test and settings.fpir and evaluator.open_set is None:
        raise UserError(f"evaluation.fpir needs single items with classes, which the {items.name} data lacks. Use [].")
    if items is splits.test and (settings.gallery_size or 0) > len(items.classes):
        raise UserError(
            f"The {items.name} data has {len(items.classes):,} classes. Lower evaluation.gallery_size to that."
        )
    for ways, shots in product(settings.ways, settings.shots) if items is splits.test else ():
        if few_shot_key(ways, shots, within=False) not in evaluator.keys:
            raise UserError(
                f"In the {items.name} data, {too_few(ways, shots, within=False)} Lower evaluation.ways or shots."
            )
        if items.superclasses is not None and few_shot_key(ways, shots, within=True) not in evaluator.keys:
            warnings.warn(
                f"In the {items.name} data, {too_few(ways, shots, within=True)} It is scored across them only.",
                stacklevel=2,
            )
    return evaluator


def _build_validation(config: Config, splits: Splits, embed: Embedder) -> Validation | None:
    monitor = config.trainer.monitor
    if splits.validation is None:
        if monitor != "auto":
            raise UserError(
                f"trainer.monitor={monitor} has no validation data to watch. "
                "Use dataset.validation=0.15, or trainer.monitor=auto."
            )
        return None
    folds = None if config.evaluation.folds is None else _declared_folds(splits.validation)
    evaluator = _build_evaluator(config, splits, splits.validation, folds)
    if not evaluator.keys:
        raise UserError(f"dataset.validation={config.data.validation} has no labels to pick the weights by. Add them.")
    if (
        monitor not in evaluator.keys
        and monitor in verification_keys(config.evaluation.far)
        and evaluator.verifier.pairs
    ):
        raise UserError(
            f"The validation data has too few impostor pairs for {monitor}. Use trainer.monitor=eer, or add data."
        )
    one_of("trainer.monitor", monitor, evaluator.keys)
    return Validation(evaluator, embed, monitor)


def _build_evaluator(
    config: Config,
    splits: Splits,
    items: EvaluationSet,
    folds: int | None,
    reference: Reference | None = None,
    groups: Mapping[str, np.ndarray] | None = None,
) -> Evaluator:
    settings = config.evaluation
    classify = splits.by == "items" and items not in splits.test_sets and not items.threshold_grid
    with qualify_errors("evaluation", asdict(settings)):
        return Evaluator(
            items, settings, config.data.split_seed, reference or splits.train, classify, items.trials, folds, groups
        )


def _declared_folds(items: EvaluationSet) -> int | None:
    return None if items.trials is None else items.trials.folds
