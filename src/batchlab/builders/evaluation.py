"""From a config to how a model is scored, and from the scores to the run folder."""

import logging
import warnings
from dataclasses import asdict
from itertools import product

import numpy as np
from torch import nn

from batchlab.compute.devices import Compute
from batchlab.config.validate import Config
from batchlab.data.corpus import TEST, VALIDATION, Items, Source
from batchlab.data.formats.trials import Trials
from batchlab.data.loader import Loader
from batchlab.data.splits import Splits
from batchlab.errors import UserError, one_of
from batchlab.evaluation.embedding import Embedder
from batchlab.evaluation.few_shot import few_shot_key, too_few
from batchlab.evaluation.protocol import Measured, Protocol
from batchlab.evaluation.reference import Reference
from batchlab.options.wording import reworded
from batchlab.report.mistakes import mistakes_picture
from batchlab.runs.folder import RunFolder, headline, write_scores
from batchlab.system.files import write_whole
from batchlab.training.validation import Validation

log = logging.getLogger(__name__)


def build_embedder(
    config: Config, model: nn.Module, loader: Loader, compute: Compute, kind: str, source: Source
) -> Embedder:
    settings = config.evaluation
    if settings.crops and kind != "audio":
        raise UserError(f"evaluation.crops={settings.crops} is for audio. Use evaluation.crops=null.")
    if settings.flip and kind != "images":
        raise UserError("evaluation.flip=true is for images. Use evaluation.flip=false.")
    if settings.all_orientations and (kind != "images" or len(source.variants) == 1):
        raise UserError(
            "evaluation.all_orientations=true needs a model that is trained on them. "
            "Use dataset.rotations=true or dataset.flips=true, or evaluation.all_orientations=false."
        )
    return Embedder.of(model, loader, compute, settings)


def build_test(config: Config, splits: Splits, reference: Reference | None = None) -> Protocol:
    """Unlike validation, it must be able to give what was asked for."""
    settings, trials = config.evaluation, splits.trials.get(TEST)
    folds = _own_folds(trials) if settings.folds == "auto" else settings.folds
    protocol = _protocol(config, splits, splits.test, TEST, folds, reference)
    for ways, shots in product(settings.ways, settings.shots):
        if few_shot_key(ways, shots, within=False) not in protocol.keys:
            raise UserError(f"In the test data, {too_few(ways, shots, within=False)} Lower evaluation.ways or shots.")
        if splits.test.superclasses is not None and few_shot_key(ways, shots, within=True) not in protocol.keys:
            warnings.warn(
                f"In the test data, {too_few(ways, shots, within=True)} It is scored across them only.", stacklevel=2
            )
    return protocol


def build_validation(config: Config, splits: Splits, embed: Embedder) -> Validation | None:
    monitor = config.trainer.monitor
    if splits.validation is None:
        if monitor != "auto":
            raise UserError(
                f"trainer.monitor={monitor} has no validation data to watch. "
                "Use dataset.validation=0.15, or trainer.monitor=auto."
            )
        return None
    folds = None if config.evaluation.folds is None else _own_folds(splits.trials.get(VALIDATION))
    protocol = _protocol(config, splits, splits.validation, VALIDATION, folds)
    if not protocol.keys:
        raise UserError(f"dataset.validation={config.data.validation} has no labels to pick the weights by. Add them.")
    one_of("trainer.monitor", monitor, protocol.keys)
    return Validation(protocol, embed, monitor)


def record_test(test: Protocol, measured: Measured, trials: Trials | None, folder: RunFolder) -> None:
    folder.write_test_detail(test.detail(measured))
    if trials is not None and measured.scores is not None:
        write_scores(folder.scores, measured.scores, *trials.named_pairs, trials.targets)
    folder.record(test=measured.metrics)
    figures = headline(measured.metrics) or f"the trials have no labels, and their scores are in {folder.scores.name}"
    log.info("test, with the weights of step %d: %s", folder.metrics["best_step"], figures)


def show_mistakes(protocol: Protocol, measured: Measured, loader: Loader, kind: str, folder: RunFolder) -> None:
    """A list of the worst pairs and, where they are images, a picture of them as the model sees them."""
    mistakes, items = protocol.mistakes(measured), protocol.items
    if mistakes is None:
        return

    def described(item: int) -> tuple[str, str]:
        return items.source.name(int(items.rows[item])), str(items.classes[items.labels[item]])

    lists = {
        name: [(pair.score, *described(pair.left), *described(pair.right)) for pair in pairs]
        for name, pairs in zip(("impostor", "target"), mistakes, strict=True)
    }
    folder.write_mistakes(lists)
    if kind == "images":
        shown = np.array([item for pairs in mistakes for pair in pairs for item in (pair.left, pair.right)])
        pictures = next(loader.in_order(items.subset(shown), len(shown))).inputs.permute(0, 2, 3, 1).numpy()
        write_whole(folder.mistakes.with_suffix(".png"), mistakes_picture(lists["impostor"], lists["target"], pictures))


def _protocol(
    config: Config, splits: Splits, items: Items, part: int, folds: int | None, reference: Reference | None = None
) -> Protocol:
    settings, seed, train = config.evaluation, config.data.split_seed, reference or splits.train
    with reworded("evaluation", asdict(settings)):
        return Protocol(items, settings, seed, train, splits.kind == "items", splits.trials.get(part), folds)


def _own_folds(trials: Trials | None) -> int | None:
    return None if trials is None else trials.folds
