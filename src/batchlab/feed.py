"""From a config to what feeds a model: the splits, the loader and the sampler."""

import logging
from dataclasses import asdict
from typing import Any

import numpy as np
import torch

from batchlab.config import Config, instantiate
from batchlab.data.decoding import decode_once
from batchlab.data.files import FileSource
from batchlab.data.items import Corpus, Items, Source
from batchlab.data.loader import Loader, auto_workers, seed_globals
from batchlab.data.sizing import auto_batch_size, auto_group_size
from batchlab.data.splits import Splits, split_corpus
from batchlab.errors import UserError
from batchlab.machine import usable_cores
from batchlab.options import reworded
from batchlab.samplers.classes import ClassIndex
from batchlab.samplers.steps import Sampler
from batchlab.seeding import Purpose, derived_seed

log = logging.getLogger(__name__)


def build_splits(config: Config, data: Corpus | None = None) -> Splits:
    settings, dataset = config.data, config.part("dataset")
    if settings.validation_folder is not None and (data is not None or not dataset.takes("validation_root")):
        raise UserError(
            f"dataset.validation={settings.validation} is read as a folder, which only dataset=folder takes. "
            "Use a share, such as dataset.validation=0.15, or dataset.validation=none."
        )
    seed_globals(derived_seed(settings.split_seed, Purpose.DATASET))  # A user's function may draw from them.
    corpus = data or dataset.build(validation_root=settings.validation_folder)
    if not isinstance(corpus, Corpus):
        raise UserError(
            f"dataset={dataset.choice} gave a {type(corpus).__name__}. "
            "Return batchlab.data.in_memory(dataset, labels) from a function of your own."
        )
    with reworded("dataset", asdict(settings)):
        splits = split_corpus(corpus, settings.split, settings.split_seed, settings.validation_share, settings.test)
    config.values["dataset"]["split"] = splits.kind
    parts = {"train": splits.train, "validation": splits.validation, "test": splits.test}
    sizes = [f"{name} {len(part):,} in {len(part.classes):,}" for name, part in parts.items() if part]
    log.info("%s, split by %s (items in classes): %s", dataset.choice, splits.kind, ", ".join(sizes))
    return splits


def with_cache(config: Config, splits: Splits) -> Splits:
    """The splits with their files decoded. A user's transform takes the whole file, so the cache can't serve it."""
    source, settings = splits.test.source, config.loader
    if not settings.cache or not isinstance(source, FileSource):
        return splits
    parts = [splits.validation, splits.test] if config.data.transform is None else []
    if config.data.transform is not None or config.data.train_transform is not None:
        log.info(
            "The transform gets each file as it is on the disk, so those files are decoded whenever they are read."
        )
    elif config.trainer.steps or config.trainer.epochs:
        parts.append(splits.train)
    if not parts:
        return splits
    rows = np.unique(np.concatenate([part.rows for part in parts if part]))
    workers = usable_cores() if settings.workers == "auto" else settings.workers
    return splits.read_from(decode_once(source, rows, settings.cache_gb, workers))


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
                "  an array called superclass     beside x and y, for dataset=tensor\n"
                "Or use a sampler for flat data, such as sampler=meta."
            )
        supplied["labels_2d"] = np.column_stack([items.classes[items.labels], items.superclasses.astype(str)])
    seed_globals(derived_seed(config.run.seed, Purpose.SAMPLER))  # So may a user's sampler.
    sampler = part.build(labels=labels, **supplied)
    if len(sampler) == 0:
        raise UserError(f"sampler={part.choice} has no batches. Try a smaller batch_size.")
    return sampler
