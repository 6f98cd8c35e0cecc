"""Building the model, on its device."""

from dataclasses import replace

import torch
from torch import nn

from batchlab.builders.data import Data
from batchlab.builders.network import build_network
from batchlab.compute.devices import Compute
from batchlab.compute.ranks import Ranks
from batchlab.config.validate import Config
from batchlab.data.augment import as_float
from batchlab.data.corpus import Items
from batchlab.data.loader import Loader
from batchlab.data.source import as_tuple
from batchlab.errors import UserError
from batchlab.models.adapter import Adapter
from batchlab.models.onnx_model import OnnxModel
from batchlab.models.weights import load_weights, tensor_names
from batchlab.options.wording import qualify_errors
from batchlab.seeding import Purpose, derived_seed, stream
from batchlab.training.trainer import seed_everything

CALIBRATION_ITEMS = 2048


def build_compute(config: Config, ranks: Ranks) -> Compute:
    with qualify_errors("trainer", ("device", "precision")):
        compute = Compute.choose(config.trainer.device, config.trainer.precision, config.trainer.compile, ranks)
    return replace(compute, winograd=config.trainer.winograd, sync_batch_norm=config.trainer.sync_batch_norm)


def build_model(config: Config, data: Data, compute: Compute, resumed: bool) -> nn.Module:
    """Build the model with its first weights. A `resumed` one needs none, as the checkpoint brings them."""
    weights = config.model.weights
    seed_everything(derived_seed(config.run.seed, Purpose.MODEL), compute.device)
    download = not resumed and weights is None
    model = build_network(config.values["model"], config.choices.get("model"), data.input_shape, download)
    data.modality.check_model(model, config.choices.get("model"))
    if isinstance(model, Adapter) and config.model.backbone_lr_factor not in (0, 1, "auto"):
        raise UserError("The backbone of model=adapter is frozen. Use model.backbone_lr_factor=1, or another model.")
    if isinstance(model, OnnxModel) and (weights is None or config.trainer.trains):
        raise UserError("model=onnx scores a file as it is. Use model.weights=FILE.onnx trainer.steps=0.")
    if resumed:
        return compute.place(model)
    if weights is not None:
        with qualify_errors(context="model.weights"):
            load_weights(_part_to_load(model, weights), weights)
    elif (calibrate := getattr(model, "calibrate", None)) and data.splits.train is not None:
        calibrate(*_sample(data.splits.train, data.loader, config.data.split_seed))
    return compute.place(model)


def _part_to_load(model: nn.Module, weights: str) -> nn.Module:
    """Return the module that a file of weights is for. An adapter may be given its backbone's weights alone."""
    if not isinstance(model, Adapter) or model.backbone is None:
        return model
    return model if any(name.startswith("head.change.") for name in tensor_names(weights)) else model.backbone


def _sample(train: Items, loader: Loader, seed: int) -> tuple[torch.Tensor, ...]:
    items = train.subset(stream(seed, Purpose.MODEL, 1).permutation(len(train))[:CALIBRATION_ITEMS])
    scored_whole = items.source.modality.training_shape is not None
    batches = loader.training(items, [range(len(items))]) if scored_whole else loader.in_order(items, len(items))
    return tuple(map(as_float, as_tuple(next(batches).inputs)))
