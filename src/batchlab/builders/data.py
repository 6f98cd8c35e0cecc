"""From a config to what feeds a model: the splits, the loader, the augmentation and the sampler."""

import logging
from dataclasses import asdict
from functools import partial
from typing import Any, cast

import numpy as np
import torch

from batchlab.builders.files import prepared_whole, without_unreadable
from batchlab.config.validate import Config, instantiate
from batchlab.data.audio.augment import AudioAugment
from batchlab.data.corpus import VALIDATION, Corpus, Items, Source
from batchlab.data.files import FileSource
from batchlab.data.image.augment import Augment, ImageAugment
from batchlab.data.image.decoding import ImageFiles
from batchlab.data.loader import Loader, auto_workers, seed_globals
from batchlab.data.sizing import auto_batch_size, auto_group_size
from batchlab.data.splits import Splits, split_corpus
from batchlab.errors import UserError
from batchlab.options.checking import reworded
from batchlab.samplers.classes import ClassIndex
from batchlab.samplers.steps import Sampler
from batchlab.seeding import Purpose, derived_seed

log = logging.getLogger(__name__)


def build_corpus(config: Config, data: Corpus | None = None) -> Corpus:
    settings, dataset = config.data, config.part("dataset")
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
    config.values["dataset"]["split"] = splits.kind
    sizes = [f"{part} {size['items']:,} in {size['classes']:,}" for part, size in splits.describe()["sizes"].items()]
    log.info("%s, split by %s (items in classes): %s", config.part("dataset").choice, splits.kind, ", ".join(sizes))
    return splits


def divided(config: Config, corpus: Corpus) -> Splits:
    settings = config.data
    with reworded("dataset", asdict(settings)):
        return split_corpus(corpus, settings.split, settings.split_seed, settings.validation_share, settings.test)


def build_augment(config: Config, kind: str, source: Source) -> Augment:
    """For images, audio or vectors."""
    config.settle("augment", "affine" if kind == "images" else "none")
    part = config.part("augment")
    meant_for = {ImageAugment: "images", AudioAugment: "audio"}.get(cast(Any, part.target), kind)
    if meant_for != kind:
        raise UserError(f"augment={part.choice} is for {meant_for}, not {kind}. Use augment=none.")
    if part.options.get("flip") and isinstance(source, ImageFiles) and source.framing.flips:
        raise UserError(
            "dataset.flips=true makes a mirror image another class, and augment.flip=true makes it the same one. "
            "Set one of them to false."
        )
    return part.build(seed=config.run.seed, cache=partial(prepared_whole, config))


def build_loader(config: Config, source: Source, device: torch.device) -> Loader:
    transform = instantiate("dataset.transform", config.data.transform)
    train_transform = instantiate("dataset.train_transform", config.data.train_transform)
    workers = config.loader.workers
    if workers == "auto":
        cached = isinstance(source, FileSource) and source.stored is not None and train_transform is None
        workers = auto_workers(device, cached) if source.slow else 0
    return Loader(config.run.seed, workers, device.type == "cuda", transform, train_transform)


def batch_sizes(config: Config, items: Items) -> tuple[int, int]:
    """Items in a batch and in a group, with `auto` decided by these training items."""
    group_size, batch_size = config.run.group_size, config.run.batch_size
    if group_size == "auto":
        group_size = auto_group_size(items.class_sizes)
    if batch_size == "auto":
        batch_size = auto_batch_size(items.class_sizes, group_size)
    return batch_size, group_size


def build_sampler(config: Config, items: Items) -> Sampler:
    """The config's sampler on these items. The sizes that were `auto` are written into the config."""
    batch_size, group_size = batch_sizes(config, items)
    supplied: dict[str, Any] = {
        "batch_size": batch_size,
        "seed": config.run.seed,
        "rank": 0,  # Every rank draws the whole batch, and its loader reads a share of it.
        "world_size": 1,
        "samples_per_class": group_size,
        "classes_per_batch": max(1, min(batch_size // group_size, len(items.classes))),
    }
    part = config.part("sampler")
    config.values.update(batch_size=batch_size, group_size=group_size)
    config.values["sampler"].update(part.filled(supplied))

    # By name, so that options and warnings speak of the user's own labels. Our samplers need no name for each item.
    ours = part.target.__module__.startswith("batchlab.samplers.")
    labels = ClassIndex(items.classes, items.labels) if ours else items.classes[items.labels]
    if part.takes("labels_2d"):
        if items.superclasses is None:
            raise UserError(
                f"sampler={part.choice} needs superclasses, and this data has none. Supply them with:\n"
                "  dataset.class_depth=2          for folders laid out as superclass/class/image\n"
                "  dataset.superclasses=FILE.csv  with a row of class,superclass for each class folder\n"
                "  a column called superclass     for dataset=table, or an array of that name for dataset=tensor\n"
                "Or use a sampler for flat data, such as sampler=meta."
            )
        supplied["labels_2d"] = np.column_stack([items.classes[items.labels], items.superclasses.astype(str)])
    seed_globals(derived_seed(config.run.seed, Purpose.SAMPLER))  # So may a user's sampler.
    sampler = part.build(labels=labels, **supplied)
    if len(sampler) == 0:
        raise UserError(f"sampler={part.choice} has no batches. Try a smaller batch_size.")
    return sampler
