"""From a config to the model, on its device."""

import torch
from torch import nn

from batchlab.builders.auto import DEFAULT_MODELS
from batchlab.builders.data import Data
from batchlab.compute.devices import Compute
from batchlab.compute.ranks import Ranks
from batchlab.config.validate import Config
from batchlab.data.augment import as_float
from batchlab.data.corpus import Items
from batchlab.data.loader import Loader
from batchlab.errors import UserError
from batchlab.models.huggingface import HuggingFaceModel
from batchlab.models.mlp import MLP
from batchlab.models.onnx_model import OnnxModel
from batchlab.models.speaker import SpeakerModel
from batchlab.models.weights import load_weights
from batchlab.options.wording import reworded
from batchlab.seeding import Purpose, derived_seed, stream
from batchlab.training.loop import seed_everything

CALIBRATION_ITEMS = 2048


def build_compute(config: Config, ranks: Ranks) -> Compute:
    with reworded("trainer", ("device", "precision")):
        return Compute.choose(config.trainer.device, config.trainer.precision, config.trainer.compile, ranks)


def build_model(config: Config, data: Data, compute: Compute, resumed: bool) -> nn.Module:
    """One that is `resumed` gets its weights from the checkpoint, and needs no others."""
    kind, weights, component = data.kind.name, config.model.weights, config.component("model")
    seed_everything(derived_seed(config.run.seed, Purpose.MODEL), compute.device)
    if resumed or weights is not None:
        component = component.without_download()
    model = component.build(input_shape=data.input_shape)
    if isinstance(model, MLP if kind == "audio" else SpeakerModel):
        raise UserError(f"model={config.choices.get('model')} does not take {kind}. Use model={DEFAULT_MODELS[kind]}.")
    if kind == "vectors" and isinstance(model, HuggingFaceModel):
        raise UserError(f"model={config.choices.get('model')} takes audio or images. Use model=mlp.")
    if isinstance(model, OnnxModel) and (weights is None or config.trainer.trains):
        raise UserError("model=onnx scores a file as it is. Use model.weights=FILE.onnx trainer.steps=0.")
    if resumed:
        return compute.place(model)
    if weights is not None:
        with reworded(context="model.weights"):
            load_weights(model, weights)
    elif hasattr(model, "calibrate") and data.splits.train is not None:
        model.calibrate(_sample(data.splits.train, data.loader, config.data.split_seed))
    return compute.place(model)


def _sample(train: Items, loader: Loader, seed: int) -> torch.Tensor:
    items = train.subset(stream(seed, Purpose.MODEL, 1).permutation(len(train))[:CALIBRATION_ITEMS])
    scored_whole = items.source.kind.training_shape is not None
    batches = loader.training(items, [range(len(items))]) if scored_whole else loader.in_order(items, len(items))
    return as_float(next(batches).inputs)
