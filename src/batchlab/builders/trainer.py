"""From a config to what trains the model: the sampler, the augmentation, the loss, the optimiser and their loop."""

import inspect
import warnings
from dataclasses import asdict, replace
from functools import partial
from typing import Any, cast

import torch
from torch import nn

from batchlab.builders.classifier import keep_classifier
from batchlab.builders.data import Data
from batchlab.builders.features import as_features, has_frozen_backbone
from batchlab.builders.files import check_source
from batchlab.builders.sampler import build_sampler
from batchlab.compute.devices import Compute
from batchlab.compute.ranks import Ranks
from batchlab.config.validate import Config
from batchlab.data.augment import Augment
from batchlab.data.corpus import Items
from batchlab.data.encoded import EncodedSource
from batchlab.data.modalities.audio.augment import AudioAugment
from batchlab.data.modalities.audio.modality import Audio
from batchlab.data.modalities.image.augment import ImageAugment
from batchlab.data.source import Kind, KindName
from batchlab.errors import UserError
from batchlab.losses.needs import Needs, check_pairing
from batchlab.losses.partial_fc import PartialFC
from batchlab.models.adapter import Adapter
from batchlab.options.wording import qualify_errors
from batchlab.samplers.ranks import share_of
from batchlab.samplers.steps import Sampler, adapts, batches_between, counts_consumed
from batchlab.seeding import Purpose, derived_seed
from batchlab.training.averaging import Average, ExponentialAverage, LastAverage
from batchlab.training.centres import ROW_BY_ROW
from batchlab.training.checkpoints import can_be_stored
from batchlab.training.fine_tuning import freeze_batch_norm, slow_down_backbone
from batchlab.training.large_margin import LargeMargin, margin_classifiers
from batchlab.training.loop import Trainer, seed_everything
from batchlab.training.state import TrainState
from batchlab.training.validation import Validation

PROBED_BATCHES = 1000
AUGMENTED_KINDS: dict[Any, KindName] = {ImageAugment: "images", AudioAugment: "audio"}


def build_trainer(
    config: Config, data: Data, model: nn.Module, compute: Compute, validation: Validation | None, resumed: bool
) -> Trainer:
    if data.splits.train is None:
        raise UserError("There is no training data. Set dataset.root=FOLDER, or trainer.steps=0 to only score.")
    items, settings = data.splits.train.with_variants(), config.trainer
    sampler = build_sampler(config, items)
    _check_state(config, sampler)
    steps = settings.steps or (settings.epochs or 0) * len(sampler)
    augment = _build_augment(config, data.modality, model, compute.ranks)

    with torch.no_grad():
        dimensions = model.eval()(data.example.to(compute.device)).shape[1]
    seed_everything(derived_seed(config.run.seed, Purpose.LOSS), compute.device)
    loss = config.component("loss").build(
        embedding_dim=dimensions, embedding_size=dimensions, num_classes=len(items.classes)
    )
    if (needs := getattr(loss, "needs", Needs())) != Needs():
        probed = (items.labels[list(batch)] for batch in batches_between(sampler, 0, min(steps, PROBED_BATCHES)))
        check_pairing(needs, probed, config.choices["loss"], config.choices["sampler"])

    if config.model.weights is not None and not resumed:
        keep_classifier(loss, config.model.weights, data.splits.train, list(map(str, items.classes)), dimensions)
    if isinstance(loss, PartialFC):
        _place_centres(config, loss, compute.ranks)

    with qualify_errors("model", asdict(config.model)):
        frozen = freeze_batch_norm(model) if config.model.freeze_batch_norm else []
        optimizer = _build_optimizer(config, compute, model, compute.place(loss))
    schedule = config.component("schedule").build(total_steps=steps, steps_per_epoch=len(sampler))
    if (large_margin := _build_large_margin(config, items, loss, steps)) is not None:
        steps, schedule = steps + large_margin.steps, large_margin.following(schedule)
    average, head = _build_average(config, model, steps), None
    if has_frozen_backbone(model) and (
        features := as_features(config, data, items, augment, adapter := cast(Adapter, model), compute)
    ):
        items, head = features, adapter.head
        large_margin = large_margin and replace(large_margin, items=features)
    return Trainer(
        state=TrainState(model, loss, optimizer, compute.scaler(), sampler, compute.ranks, average),
        items=items,
        loader=data.loader if head is None else replace(data.loader, workers=0),
        augment=augment,
        schedule=schedule,
        compute=compute,
        validation=validation,
        seed=config.run.seed,
        batch_size=cast(int, config.run.batch_size),
        steps=steps,
        eval_every=settings.eval_every,
        checkpoint_every=settings.checkpoint_every,
        micro_batch_size=settings.micro_batch_size,
        clip_grad_norm=settings.clip_grad_norm,
        large_margin=large_margin,
        frozen=frozen,
        head=head,
    )


def _build_average(config: Config, model: nn.Module, steps: int) -> Average | None:
    ema, last, every = config.trainer.ema, config.trainer.average_last, config.trainer.eval_every or steps
    if last is None:
        return None if ema is None else ExponentialAverage(model, ema)
    if (validations := -(-steps // every)) < last:
        raise UserError(
            f"trainer.average_last={last} averages the weights at so many validations, and {steps:,} steps have "
            f"{validations}. Use trainer.eval_every={max(1, steps // (5 * last))}, or trainer.average_last=null."
        )
    return LastAverage(model, last, every, steps)


def _build_large_margin(config: Config, items: Items, loss: nn.Module, after: int) -> LargeMargin | None:
    settings, source = config.large_margin, items.source
    changed = [name for name in ("crop_frames", "margin", "scale") if getattr(settings, name) is not None]
    if not settings.steps:
        if changed:
            warnings.warn(f"large_margin.{changed[0]} changes nothing with large_margin.steps=0.", stacklevel=2)
        return None
    if {"margin", "scale"} & {*changed} and not margin_classifiers(loss):
        raise UserError(
            f"loss={config.choices['loss']} has no classifier with a margin. Use loss=aamsoftmax, or "
            "large_margin.margin=null large_margin.scale=null."
        )
    if settings.crop_frames is not None:
        if not (isinstance(source, EncodedSource) and isinstance(source.modality, Audio)):
            raise UserError("large_margin.crop_frames is for audio. Use large_margin.crop_frames=null.")
        items = replace(items, source=source.read_as(source.modality.cropped_to(settings.crop_frames), source.stored))
    return LargeMargin(after, settings.steps, items, settings.margin, settings.scale, settings.lr_factor)


def _check_state(config: Config, sampler: Sampler) -> None:
    """Now, and not when a stopped run finds that it can't resume."""
    if not adapts(sampler) or not hasattr(sampler, "state_dict") or counts_consumed(sampler):
        return
    if not (hasattr(sampler, "load_state_dict") and can_be_stored(sampler.state_dict())):
        raise UserError(
            f"The state of sampler={config.choices['sampler']} could not be loaded from a checkpoint. Give it "
            "load_state_dict(state), and keep state_dict() to numbers, text, lists, dicts, tensors and arrays of "
            "numbers. For a generator, save rng.bit_generator.state."
        )


def _place_centres(config: Config, loss: PartialFC, ranks: Ranks) -> None:
    loss.sparse = config.component("optimizer").target in ROW_BY_ROW
    if ranks.size > loss.num_classes:
        raise UserError(f"loss={config.choices['loss']} divides {loss.num_classes} classes among the ranks. Use fewer.")
    if ranks.size > 1:
        loss.keep_only(share_of(loss.num_classes, *ranks.place))


def _build_augment(config: Config, kind: Kind, model: nn.Module, ranks: Ranks) -> Augment:
    component = config.component("augment")
    if (meant_for := AUGMENTED_KINDS.get(component.target, kind.name)) != kind.name:
        raise UserError(f"augment={component.choice} is for {meant_for}, not {kind.name}. Use augment=none.")
    kind.check_augment(component.options)
    augment = component.build(seed=config.run.seed, cache=partial(check_source, config))
    if getattr(augment, "gives_masks", False) and len(inspect.signature(model.forward).parameters) < 2:
        raise UserError(
            f"model={config.choices.get('model')} does not take SpecAugment's masks. "
            "Use augment.time_mask=0 augment.frequency_mask=0."
        )
    if ranks.size > 1 and len(inspect.signature(augment).parameters) < 3:
        raise UserError(
            f"On several ranks, augment={component.choice} must take (inputs, step, offset). "
            "The offset is the place of the first input in the whole batch."
        )
    return augment


def _build_optimizer(config: Config, compute: Compute, model: nn.Module, loss: nn.Module) -> torch.optim.Optimizer:
    params: list[Any] = [*model.parameters(), *loss.parameters()]
    if (factor := config.model.backbone_lr_factor) != 1:
        params = slow_down_backbone(model, list(loss.parameters()), factor)
        if not any(parameter.requires_grad for group in params for parameter in group["params"]):
            raise UserError("backbone_lr_factor=0 leaves nothing to train. Add a layer with model.embedding_dim=128.")
    component = config.component("optimizer")
    fused = {"fused": True} if compute.fuses(component.target) and "foreach" not in component.options else {}
    return component.build(params=params, **fused)
