"""From a config to what learns: the model, the loss, the optimiser and their loop."""

import inspect
from dataclasses import asdict
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import nn

from batchlab.builders.auto import DEFAULT_MODELS
from batchlab.builders.files import prepared_whole
from batchlab.builders.sampler import build_sampler
from batchlab.compute.devices import Compute
from batchlab.config.validate import Config
from batchlab.data.audio.augment import AudioAugment
from batchlab.data.audio.kind import AudioFiles
from batchlab.data.corpus import Items, Source
from batchlab.data.image.augment import Augment, ImageAugment, as_float
from batchlab.data.image.decoding import ImageFiles
from batchlab.data.loader import Loader
from batchlab.data.splits import Splits
from batchlab.errors import UserError
from batchlab.losses.needs import Needs, check_pairing
from batchlab.models.mlp import MLP
from batchlab.models.speaker import SpeakerModel
from batchlab.models.weights import load_weights
from batchlab.options.wording import reworded
from batchlab.samplers.steps import batches_between
from batchlab.seeding import Purpose, derived_seed, stream
from batchlab.training.fine_tuning import freeze_batch_norm, slow_down_backbone
from batchlab.training.loop import Trainer, seed_everything
from batchlab.training.state import TrainState
from batchlab.training.validation import Validation

PROBED_BATCHES = 1000
CALIBRATION_ITEMS = 2048


class Example(NamedTuple):
    """A batch of one item that the model takes, and whether that is audio, images or vectors."""

    batch: torch.Tensor
    kind: str

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.batch.shape[1:])


def example_of(items: Items, loader: Loader) -> Example:
    if isinstance(items.source, AudioFiles):
        return Example(torch.zeros(1, items.source.crop), "audio")
    batch = as_float(next(loader.in_order(items.subset(np.arange(1)), 1)).inputs)
    return Example(batch, "vectors" if batch.ndim == 2 else "images")


def build_model(
    config: Config, splits: Splits, loader: Loader, compute: Compute, example: Example, resumed: bool
) -> nn.Module:
    """The model on its device. One that is `resumed` gets its weights from the checkpoint, and needs no others."""
    kind, weights = example.kind, config.model.weights
    seed_everything(derived_seed(config.run.seed, Purpose.MODEL), compute.device)
    component = config.component("model")
    model = (component.without_download() if resumed or weights is not None else component).build(
        input_shape=example.shape
    )
    if isinstance(model, MLP if kind == "audio" else SpeakerModel):
        raise UserError(f"model={config.choices.get('model')} does not take {kind}. Use model={DEFAULT_MODELS[kind]}.")
    if resumed:
        return compute.place(model)
    if weights is not None:
        with reworded(context="model.weights"):
            load_weights(model, weights)
    elif hasattr(model, "calibrate") and splits.train is not None:
        order = stream(config.data.split_seed, Purpose.MODEL, 1).permutation(len(splits.train))
        sample = splits.train.subset(order[:CALIBRATION_ITEMS])
        batches = (
            loader.training(sample, [range(len(sample))]) if kind == "audio" else loader.in_order(sample, len(sample))
        )
        model.calibrate(as_float(next(batches).inputs))
    return compute.place(model)


def build_trainer(
    config: Config,
    splits: Splits,
    loader: Loader,
    compute: Compute,
    model: nn.Module,
    example: Example,
    validation: Validation | None,
) -> Trainer:
    if splits.train is None:
        raise UserError("There is no training data. Set dataset.root=FOLDER, or trainer.steps=0 to only score.")
    items, seed = splits.train.with_variants(), config.run.seed
    sampler = build_sampler(config, items)
    steps = config.trainer.steps or (config.trainer.epochs or 0) * len(sampler)

    augment = build_augment(config, example.kind, items.source)
    if getattr(augment, "gives_masks", False) and len(inspect.signature(model.forward).parameters) < 2:
        raise UserError(
            f"model={config.choices.get('model')} does not take SpecAugment's masks. "
            "Use augment.time_mask=0 augment.frequency_mask=0."
        )

    if compute.ranks.size > 1 and len(inspect.signature(augment).parameters) < 3:
        raise UserError(
            f"On several ranks, augment={config.choices.get('augment')} must take (inputs, step, offset). "
            "The offset is the place of the first input in the whole batch."
        )

    with torch.no_grad():
        dimensions = model.eval()(example.batch.to(compute.device)).shape[1]
    seed_everything(derived_seed(seed, Purpose.LOSS), compute.device)
    loss = config.component("loss").build(
        embedding_dim=dimensions, embedding_size=dimensions, num_classes=len(items.classes)
    )
    if (needs := getattr(loss, "needs", Needs())) != Needs():
        probed = (items.labels[list(batch)] for batch in batches_between(sampler, 0, min(steps, PROBED_BATCHES)))
        check_pairing(needs, probed, config.choices["loss"], config.choices["sampler"])

    with reworded("model", asdict(config.model)):
        frozen = freeze_batch_norm(model) if config.model.freeze_batch_norm else []
        optimizer = _optimizer(config, compute, model, compute.place(loss))
    return Trainer(
        state=TrainState(model, loss, optimizer, compute.scaler(), sampler),
        items=items,
        loader=loader,
        augment=augment,
        schedule=config.component("schedule").build(total_steps=steps, steps_per_epoch=len(sampler)),
        compute=compute,
        validation=validation,
        seed=seed,
        steps=steps,
        eval_every=config.trainer.eval_every,
        checkpoint_every=config.trainer.checkpoint_every,
        micro_batch_size=config.trainer.micro_batch_size,
        tensorboard=config.trainer.tensorboard,
        frozen=frozen,
    )


def build_augment(config: Config, kind: str, source: Source) -> Augment:
    """For images, audio or vectors."""
    component = config.component("augment")
    meant_for = {ImageAugment: "images", AudioAugment: "audio"}.get(cast(Any, component.target), kind)
    if meant_for != kind:
        raise UserError(f"augment={component.choice} is for {meant_for}, not {kind}. Use augment=none.")
    if component.options.get("flip") and isinstance(source, ImageFiles) and source.framing.flips:
        raise UserError(
            "dataset.flips=true makes a mirror image another class, and augment.flip=true makes it the same one. "
            "Set one of them to false."
        )
    return component.build(seed=config.run.seed, cache=partial(prepared_whole, config))


def _optimizer(config: Config, compute: Compute, model: nn.Module, loss: nn.Module) -> torch.optim.Optimizer:
    params: list[Any] = [*model.parameters(), *loss.parameters()]
    if (factor := config.model.backbone_lr_factor) != 1:
        params = slow_down_backbone(model, list(loss.parameters()), factor)
        if not any(parameter.requires_grad for group in params for parameter in group["params"]):
            raise UserError("backbone_lr_factor=0 leaves nothing to train. Add a layer with model.embedding_dim=128.")
    component = config.component("optimizer")
    fused = {"fused": True} if compute.fuses(component.target) and "foreach" not in component.options else {}
    return component.build(params=params, **fused)
