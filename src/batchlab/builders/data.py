"""Building the splits of a config's corpus, and the loader that reads them."""

import logging
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from batchlab.builders.corpus import build_corpus, build_request
from batchlab.config.components import instantiate
from batchlab.config.validate import Config
from batchlab.data.augment import as_float
from batchlab.data.checking import with_held_out_cached
from batchlab.data.corpus import Items
from batchlab.data.encoded import EncodedSource
from batchlab.data.loader import Loader, auto_workers
from batchlab.data.modality import Modality
from batchlab.data.opening import hold_out, training_labels
from batchlab.data.source import Source, as_tuple
from batchlab.data.splits import Splits
from batchlab.errors import DataError, UserError
from batchlab.findings import FORMER_SPLIT
from batchlab.runs.lineage import weights_trained_on
from batchlab.system.cache import SweepCache
from batchlab.training_record import TrainingRecord

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Data:
    """Splits whose files are checked.

    Attributes:
        example: The model's arguments in training, for a batch of one item.
        features: The training items as a frozen backbone embeds them, if that is already done.
    """

    splits: Splits
    loader: Loader
    example: tuple[torch.Tensor, ...]
    features: Items | None = None

    @property
    def modality(self) -> Modality:
        return self.splits.modality

    @property
    def input_shape(self) -> tuple[int, ...]:
        return tuple(self.example[0].shape[1:])


def build_splits(
    config: Config, data: Any = None, trained: TrainingRecord | None = None, cache: SweepCache | None = None
) -> Splits:
    """Split the config's dataset, or the `data` from Python, and log the sizes of the parts.

    Args:
        trained: The data that the first weights were trained on. By default their run is asked.
    """
    trained = weights_trained_on(config.model.weights) if trained is None else trained
    request = build_request(config, trained=trained, cache=cache or SweepCache())
    try:
        splits = hold_out(build_corpus(config, request, data), request)
    except UserError as error:
        raise DataError(str(error)) from error
    log.info(f"{config.component('dataset').choice}, split by {splits.by}")
    for line in splits.summary():
        log.info(f"  {line}")
    if config.data.split_version == 1:
        warnings.warn(FORMER_SPLIT, stacklevel=2)
    return splits


def build_training_labels(config: Config) -> Items | None:
    """Return the training items of the config's dataset as far as the labels tell, without reading any."""
    request = build_request(config)
    return training_labels(build_corpus(config, request), request)


def build_data(config: Config, splits: Splits, device: torch.device) -> Data:
    splits, source = with_held_out_cached(splits, build_request(config)), splits.test.source
    if (modality := source.modality.for_model(config.values["model"])) is not source.modality:
        splits = splits.read_from({source: source.read_as(modality)})
    source, first = splits.test.source, splits.test.subset(np.arange(1))
    loader = _build_loader(config, (splits.train or splits.test).source, device)
    if (shape := source.modality.training_shape) is not None:
        return Data(splits, loader, (torch.zeros(1, *shape),))
    example = tuple(map(as_float, as_tuple(next(loader.in_order(first, 1)).inputs)))
    if (modality := source.modality.after_transform(example[0][0])) != source.modality:
        splits = splits.read_from({source: source.read_as(modality)})
    return Data(splits, loader, example)


def _build_loader(config: Config, source: Source, device: torch.device) -> Loader:
    transform = instantiate("dataset.transform", config.data.transform)
    train_transform = instantiate("dataset.train_transform", config.data.train_transform)
    workers = config.loader.workers
    if workers == "auto":
        cached = isinstance(source, EncodedSource) and source.stored is not None and train_transform is None
        workers = auto_workers(device, cached) if source.slow else 0
    return Loader(config.run.seed, workers, device.type == "cuda", transform, train_transform)
