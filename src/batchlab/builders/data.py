"""From a config to what feeds a model: the splits, the loader, the augmentation and the sampler."""

import logging
from dataclasses import asdict

import torch

from batchlab.builders.files import without_unreadable
from batchlab.config.components import instantiate
from batchlab.config.validate import Config
from batchlab.data.corpus import VALIDATION, Corpus, Source
from batchlab.data.files import FileSource
from batchlab.data.loader import Loader, auto_workers, seed_globals
from batchlab.data.splits import Splits, split_corpus
from batchlab.errors import UserError
from batchlab.options.wording import reworded
from batchlab.seeding import Purpose, derived_seed

log = logging.getLogger(__name__)


def build_corpus(config: Config, data: Corpus | None = None) -> Corpus:
    settings, dataset = config.data, config.component("dataset")
    if settings.validation_path is not None and (data is not None or not dataset.takes("validation")):
        raise UserError(
            f"dataset.validation={settings.validation} is read as a folder or a trial list, which this dataset does "
            "not take. Use a share, such as dataset.validation=0.15, or dataset.validation=none."
        )
    seed_globals(derived_seed(settings.split_seed, Purpose.DATASET))  # A user's function may draw from them.
    corpus = data or dataset.build(validation=settings.validation_path)
    if not isinstance(corpus, Corpus):
        raise UserError(
            f"dataset={dataset.choice} gave a {type(corpus).__name__}. "
            "Return batchlab.data.in_memory(dataset, labels) from a function of your own."
        )
    unwanted = not (settings.validation_path or settings.validation_share)
    if unwanted and corpus.parts is not None and 0 < (corpus.parts == VALIDATION).sum() < len(corpus.parts):
        log.info("The data's own validation part is used for nothing.")
        return corpus.subset(corpus.parts != VALIDATION)
    return corpus


def build_splits(config: Config, data: Corpus | None = None) -> Splits:
    settings, corpus = config.data, build_corpus(config, data)
    if settings.on_error == "skip":
        corpus = without_unreadable(config, corpus)
    splits = divided(config, corpus)
    sizes = [f"{part} {size['items']:,} in {size['classes']:,}" for part, size in splits.describe()["sizes"].items()]
    log.info(
        "%s, split by %s (items in classes): %s", config.component("dataset").choice, splits.kind, ", ".join(sizes)
    )
    return splits


def divided(config: Config, corpus: Corpus) -> Splits:
    settings = config.data
    with reworded("dataset", asdict(settings)):
        return split_corpus(corpus, settings.split, settings.split_seed, settings.validation_share, settings.test)


def build_loader(config: Config, source: Source, device: torch.device) -> Loader:
    transform = instantiate("dataset.transform", config.data.transform)
    train_transform = instantiate("dataset.train_transform", config.data.train_transform)
    workers = config.loader.workers
    if workers == "auto":
        cached = isinstance(source, FileSource) and source.stored is not None and train_transform is None
        workers = auto_workers(device, cached) if source.slow else 0
    return Loader(config.run.seed, workers, device.type == "cuda", transform, train_transform)
