"""From a config to the splits of its corpus, and the loader that reads them."""

import logging
import warnings
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch

from batchlab.builders.corpus import build_corpus
from batchlab.builders.files import read_contents, with_held_out_cached
from batchlab.builders.lineage import record_of_weights
from batchlab.config.components import instantiate
from batchlab.config.validate import Config
from batchlab.data.augment import as_float
from batchlab.data.contents import Contents
from batchlab.data.corpus import TEST, TRAIN, VALIDATION, Corpus, EvaluationSet, Items, counts_of
from batchlab.data.encoded import EncodedSource
from batchlab.data.holding_out import ValidationDraw
from batchlab.data.loader import Loader, auto_workers
from batchlab.data.source import Kind, Source
from batchlab.data.splits import Safeguards, Splits, split_corpus, split_kind
from batchlab.data.training_record import TrainingRecord
from batchlab.errors import DataError, UserError
from batchlab.findings import FORMER_SPLIT, left_out_in_words
from batchlab.options.wording import qualify_errors
from batchlab.system.cache import SweepCache

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Data:
    """Splits whose files are checked. `example` is a batch of one item, as the model takes it in training."""

    splits: Splits
    loader: Loader
    example: torch.Tensor

    @property
    def modality(self) -> Kind:
        return self.splits.modality

    @property
    def input_shape(self) -> tuple[int, ...]:
        return tuple(self.example.shape[1:])


def build_splits(
    config: Config, data: Any = None, trained: TrainingRecord | None = None, cache: SweepCache | None = None
) -> Splits:
    """`data` is what comes from Python. `trained` is what the first weights were trained on, by default as they say."""
    trained = record_of_weights(config) if trained is None else trained
    try:
        splits = split_as_configured(config, build_corpus(config, data, cache=cache), trained, cache)
    except UserError as error:
        raise DataError(str(error)) from error
    log.info(f"{config.component('dataset').choice}, split by {splits.by}")
    for name, items in [("train", splits.train), *((items.name, items) for items in splits.held_out)]:
        if items:
            log.info(f"  {name}: {len(items):,} {items.source.modality.noun}s, {_extent(items)}")
    if left_out := left_out_in_words(counts_of(splits.left_out)):
        log.info(f"  {left_out}")
    if config.data.split_version == 1:
        warnings.warn(FORMER_SPLIT, stacklevel=2)
    return splits


def split_as_configured(
    config: Config, corpus: Corpus, trained: TrainingRecord, cache: SweepCache | None = None
) -> Splits:
    wanted = None if _needs_training_items(config, corpus) else corpus.given_parts != TRAIN
    return _split(config, *read_contents(config, corpus, wanted, cache), trained)


def training_labels(config: Config) -> Items | None:
    """Return the training items as far as the labels tell, without reading any. Copies are still among them."""
    corpus = build_corpus(config)
    return _split(config, corpus, Contents.unknown(sum(map(len, corpus.sets))), TrainingRecord()).train


def _split(config: Config, corpus: Corpus, contents: Contents, trained: TrainingRecord) -> Splits:
    settings = config.data
    with qualify_errors("dataset", asdict(settings)):
        draw = ValidationDraw(settings.validation_seed, settings.cv_folds, settings.cv_fold)
        guards = build_safeguards(config, contents, trained) if settings.split_version > 1 else None
        shares = settings.validation_share, settings.test
        return split_corpus(corpus, settings.split, settings.split_seed, *shares, draw, guards)


def build_safeguards(config: Config, contents: Contents, trained: TrainingRecord) -> Safeguards:
    return Safeguards(contents, "recordings" in config.data.keep_together, config.data.shared_names, trained)


def _needs_training_items(config: Config, corpus: Corpus) -> bool:
    """They may be millions, so they are not read where a model is only scored on parts that come with the data."""
    parts, settings = corpus.given_parts, config.data
    draws = (TEST not in parts and not corpus.test_sets) or (settings.validation_share and VALIDATION not in parts)
    uses = config.trainer.trains or config.evaluation.needs_reference or split_kind(corpus, settings.split) == "items"
    return bool(draws or uses or (parts == TRAIN).all())


def _extent(items: Items) -> str:
    if isinstance(items, EvaluationSet) and items.trials is not None and len(items.classes) == 1:
        return f"{len(items.trials.left):,} trials"
    return f"{len(items.classes):,} classes"


def build_data(config: Config, splits: Splits, device: torch.device) -> Data:
    splits = with_held_out_cached(config, splits)
    source, first = splits.test.source, splits.test.subset(np.arange(1))
    loader = _build_loader(config, (splits.train or splits.test).source, device)
    if (shape := source.modality.training_shape) is not None:
        return Data(splits, loader, torch.zeros(1, *shape))
    example = as_float(next(loader.in_order(first, 1)).inputs)
    return Data(splits.read_from({source: source.transformed_to(example[0])}), loader, example)


def _build_loader(config: Config, source: Source, device: torch.device) -> Loader:
    transform = instantiate("dataset.transform", config.data.transform)
    train_transform = instantiate("dataset.train_transform", config.data.train_transform)
    workers = config.loader.workers
    if workers == "auto":
        cached = isinstance(source, EncodedSource) and source.stored is not None and train_transform is None
        workers = auto_workers(device, cached) if source.slow else 0
    return Loader(config.run.seed, workers, device.type == "cuda", transform, train_transform)
