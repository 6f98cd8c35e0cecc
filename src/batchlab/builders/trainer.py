"""Building the trainer: its sampler, augmentation, loss, optimiser and phases."""

import inspect
import warnings
from dataclasses import asdict, replace
from functools import partial
from typing import cast

import numpy as np
import torch
from torch import nn

from batchlab.builders.corpus import build_request
from batchlab.builders.data import Data
from batchlab.builders.relations import check_relation
from batchlab.builders.sampler import build_sampler
from batchlab.compute.devices import Compute
from batchlab.compute.ranks import Ranks
from batchlab.config.validate import Config
from batchlab.data.augment import Augment
from batchlab.data.checking import check_source
from batchlab.data.corpus import Items
from batchlab.data.modality import Modality
from batchlab.data.pair_items import PairItems
from batchlab.errors import UserError
from batchlab.evaluation.embedding import Embedder
from batchlab.evaluation.scoring import one_vector_each
from batchlab.losses.hooks import call_hook
from batchlab.losses.needs import Needs, check_pairing
from batchlab.models.adapter import Adapter
from batchlab.options.wording import qualify_errors
from batchlab.samplers.neighbor_pairs import NeighborSampler
from batchlab.samplers.steps import batches_between
from batchlab.seeding import Purpose, derived_seed
from batchlab.training.averaging import choose_average
from batchlab.training.batches import check_can_resume
from batchlab.training.classifier import keep_classifier
from batchlab.training.features import compute_features, has_frozen_backbone, is_constant
from batchlab.training.fine_tuning import freeze_batch_norm, parameter_groups
from batchlab.training.phases import Phase, check_large_margin, large_margin_phase
from batchlab.training.shards import ClassShards
from batchlab.training.state import TrainState
from batchlab.training.trainer import Trainer, seed_everything

PROBED_BATCHES = 1000


def build_trainer(config: Config, data: Data, model: nn.Module, compute: Compute, resumed: bool) -> Trainer:
    if data.splits.train is None:
        raise UserError("There is no training data. Set dataset.root=FOLDER, or trainer.steps=0 to only score.")
    items, settings = data.splits.train.with_variants(), config.trainer
    sampler = build_sampler(config, items)
    check_relation(config.component("loss"), items)
    check_can_resume(sampler, config.choices.get("sampler"))
    steps = int(settings.steps or 0) or (settings.epochs or 0) * len(sampler)
    augment = _build_augment(config, data.modality, model, compute.ranks)

    with torch.no_grad():
        dimensions = model.eval()(*(each.to(compute.device) for each in data.example)).shape[1]
    seed_everything(derived_seed(config.run.seed, Purpose.LOSS), compute.device)
    loss = config.component("loss").build(
        embedding_dim=dimensions, embedding_size=dimensions, num_classes=len(items.classes)
    )
    if items.relation == "classes" and (needs := getattr(loss, "needs", Needs())) != Needs():
        probed = (items.labels[list(batch)] for batch in batches_between(sampler, 0, min(steps, PROBED_BATCHES)))
        check_pairing(needs, probed, config.choices["loss"], config.choices["sampler"])

    if config.model.weights is not None and not resumed:
        keep_classifier(loss, config.model.weights, data.splits.train, list(map(str, items.classes)), dimensions)
    call_hook(loss, "set_optimizer_class", config.component("optimizer").target)
    shards = ClassShards.divide(loss, len(items.classes), compute.ranks, config.choices.get("loss"))

    with qualify_errors("model", asdict(config.model)):
        frozen = freeze_batch_norm(model) if config.model.freeze_batch_norm else []
        optimizer = _build_optimizer(config, compute, model, compute.place(loss))
    phases = _build_phases(config, items, loss, steps, len(sampler))
    average = choose_average(settings, model, phases[-1].steps.stop)
    state = TrainState(model, loss, optimizer, compute.scaler(), sampler, shards, average)

    if isinstance(sampler, NeighborSampler) and not resumed:
        _prepare_neighbors(sampler, phases[0], Embedder(model, data.loader, compute, config.evaluation))
    loader, head = data.loader, None
    if has_frozen_backbone(model) and is_constant(items, loader, augment, config.choices.get("augment")):
        adapter = cast(Adapter, model)
        features = data.features or compute_features(items, Embedder(adapter, loader, compute, config.evaluation))
        phases = [replace(phase, items=features) for phase in phases]
        loader, head = replace(loader, workers=0), adapter.head
    batch_size = cast(int, config.run.batch_size)
    return Trainer(state, phases, loader, augment, compute, settings, config.run.seed, batch_size, frozen, head)


def _prepare_neighbors(sampler: NeighborSampler, phase: Phase, embed: Embedder) -> None:
    items = cast(PairItems, phase.items)
    if sampler.embed_first:
        sides = np.r_[items.indices, items.pairs.documents]
        distinct, places = np.unique(sides, return_inverse=True)
        embeddings = one_vector_each(embed(Items.unlabelled(items.source, distinct)))
        sampler.observe_all(phase.summarise(embeddings[places], len(items)).numpy())
    elif len(phase.steps) <= len(sampler):
        warnings.warn(
            "sampler=neighbors learns where pairs lie in its first epoch, and this run has no second, so its batches "
            "are random. Use sampler.embed_first=true, or more steps.",
            stacklevel=2,
        )


def _build_phases(config: Config, items: Items, loss: nn.Module, steps: int, steps_per_epoch: int) -> list[Phase]:
    schedule = config.component("schedule").build(total_steps=steps, steps_per_epoch=steps_per_epoch)
    first, settings, source = Phase(range(steps), items, schedule), config.large_margin, items.source
    check_large_margin(settings, loss, config.choices.get("loss"))
    if not settings.steps:
        return [first]
    items = replace(items, source=source.read_as(source.modality.configure("large_margin", settings)))
    return [first, large_margin_phase(settings, steps, items)]


def _build_augment(config: Config, modality: Modality, model: nn.Module, ranks: Ranks) -> Augment:
    component = config.component("augment")
    modality.check_augment(component.target, component.choice, component.options)
    augment = component.build(seed=config.run.seed, cache=partial(check_source, build_request(config)))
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
    params = parameter_groups(model, loss, float(config.model.backbone_lr_factor))
    component = config.component("optimizer")
    fused = {"fused": True} if compute.fuses(component.target) and "foreach" not in component.options else {}
    return component.build(params=params, **fused)
