"""One run: config -> items and labels -> sampler -> loader -> model -> loss -> evaluation -> run folder."""

import inspect
import logging
import platform
from collections.abc import Sequence
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
from omegaconf import DictConfig, OmegaConf
from torch import nn

from batchlab import __version__
from batchlab.config import Config, as_yaml, choices_of, plain_values
from batchlab.data.audio import AudioFiles
from batchlab.data.augment import as_float
from batchlab.data.items import TEST, VALIDATION, Corpus, Items
from batchlab.data.loader import Loader
from batchlab.data.splits import Splits
from batchlab.data.trials import Trials
from batchlab.errors import UserError, one_of
from batchlab.evaluation.protocol import Protocol
from batchlab.feed import build_augment, build_loader, build_sampler, build_splits, with_cache
from batchlab.identity import run_identity
from batchlab.losses.needs import Needs, check_pairing
from batchlab.models.mlp import MLP
from batchlab.models.speaker import SpeakerModel
from batchlab.models.weights import copy_weights, load_weights, save_weights, weights_digest
from batchlab.options import reworded
from batchlab.report.writing import write_run_plots
from batchlab.runs import RunFolder, headline, history_writer
from batchlab.samplers.diagnostics import diagnose
from batchlab.samplers.steps import batches_between
from batchlab.seeding import Purpose, derived_seed, stream
from batchlab.training.devices import Compute
from batchlab.training.embedding import Embedder
from batchlab.training.loop import Trainer, Validation, seed_everything
from batchlab.training.state import TrainState
from batchlab.training.tensorboard import check_tensorboard

log = logging.getLogger(__name__)

PROBED_BATCHES = 1000
DIAGNOSED_STEPS = 10_000
CALIBRATION_ITEMS = 2048
DEFAULT_MODELS = {"images": "convnet", "audio": "tdnn", "vectors": "mlp"}


def run(composed: DictConfig, hydra: Any, path: Path, data: Corpus | None = None) -> dict[str, Any]:
    """Train and score what `composed` describes, into the folder `path`. Returns what metrics.json holds.

    Args:
        hydra: Hydra's own node of the config, which knows the choices and overrides that made it.
        data: Used in place of the dataset that the config names.
    """
    choices = choices_of(hydra)
    overrides: Any = OmegaConf.to_container(hydra.overrides.task)  # As typed, with nothing interpolated.
    folder = RunFolder(path)
    config_dirs = [source.path for source in hydra.runtime.config_sources if source.provider == "command-line"]
    asked = {"choices": choices, "overrides": overrides, "config_dirs": config_dirs}
    with folder.running(sampler=choices.get("sampler"), seed=None, **asked):
        values = plain_values(composed)
        folder.write_config(as_yaml(values))
        folder.record(seed=values.get("seed"))
        config = Config(values, choices, overrides)
        with reworded("trainer", ("device", "precision")):
            compute = Compute.choose(config.trainer.device, config.trainer.precision, config.trainer.compile)
        with compute.tuned():
            _train_and_score(config, compute, folder, data)
    write_run_plots(path)
    return folder.metrics


def _train_and_score(config: Config, compute: Compute, folder: RunFolder, data: Corpus | None) -> None:
    if config.trainer.tensorboard:
        check_tensorboard()
    splits = with_cache(config, build_splits(config, data))
    loader = build_loader(config, splits.test.source, compute.device)
    example, kind = _example(splits.test, loader)
    model = _model(config, splits, loader, compute, example, kind)
    scoring = config.evaluation
    embed = Embedder(model, loader, compute, scoring.batch_size, scoring.crops, scoring.crop_frames)
    test = _protocol(config, splits, splits.test, TEST)
    validation = _validation(config, splits, embed)
    trainer = None
    if config.trainer.steps or config.trainer.epochs:
        trainer = _trainer(config, splits, loader, compute, model, example, kind, validation)

    folder.write_config(as_yaml(config.values))
    folder.record(
        choices=config.choices,
        identity=run_identity(config.values, splits.fingerprint),
        data={
            "fingerprint": splits.fingerprint,
            "split": splits.kind,
            "input_shape": list(example.shape[1:]),
        },
        protocol={"validation": validation and validation.protocol.describe(), "test": test.describe()},
        initial_weights=weights_digest(model),
        monitor=validation and validation.monitor,
        precision=compute.precision,
        hardware=compute.describe(),
        versions=_versions(),
    )

    if trainer is None:
        with history_writer(folder.history, ["step", "loss"]):
            scores = validation.protocol.score(embed) if validation else {}
        folder.record(steps=0, best_step=0, train_seconds=0.0, items_per_second=0.0, validation=scores)
    else:
        _announce(config, trainer)
        state = trainer.state
        folder.record(diagnostics=diagnose(state.sampler, trainer.items.labels, min(trainer.steps, DIAGNOSED_STEPS)))
        trainer.fit(folder)
        folder.record(
            steps=state.step,
            best_step=state.best.step if state.best else state.step,
            train_seconds=round(state.seconds, 3),
            items_per_second=round(state.items_seen / state.seconds, 1),
            validation=state.best.validation if state.best else {},
        )
    save_weights(copy_weights(model), folder.weights)
    _test(test, embed, splits.trials.get(TEST), folder)


def _test(test: Protocol, embed: Embedder, trials: Trials | None, folder: RunFolder) -> None:
    measured = test.measure(embed)
    folder.write_test_detail(test.detail(measured))
    if trials is not None and measured.scores is not None:
        folder.write_scores(measured.scores, trials.names[trials.left], trials.names[trials.right], trials.targets)
    folder.record(test=measured.metrics)
    figures = headline(measured.metrics) or f"the trials have no labels, and their scores are in {folder.scores.name}"
    log.info("test, with the weights of step %d: %s", folder.metrics["best_step"], figures)
    log.info("Saved in %s", folder.path)


def _example(items: Items, loader: Loader) -> tuple[torch.Tensor, str]:
    """A batch of one item that the model takes, and whether that is audio, images or vectors."""
    if isinstance(items.source, AudioFiles):
        return torch.zeros(1, items.source.crop), "audio"
    example = as_float(next(loader.in_order(items.subset(np.arange(1)), 1)).inputs)
    return example, "vectors" if example.ndim == 2 else "images"


def _model(
    config: Config, splits: Splits, loader: Loader, compute: Compute, example: torch.Tensor, kind: str
) -> nn.Module:
    """The model on its device."""
    config.default_model(DEFAULT_MODELS[kind])
    seed_everything(derived_seed(config.run.seed, Purpose.MODEL), compute.device)
    model = config.part("model").build(input_shape=tuple(example.shape[1:]))
    if isinstance(model, MLP if kind == "audio" else SpeakerModel):
        raise UserError(f"model={config.choices.get('model')} does not take {kind}. Use model={DEFAULT_MODELS[kind]}.")
    if config.weights is not None:
        with reworded(context="model.weights"):
            load_weights(model, config.weights)
    elif hasattr(model, "calibrate") and splits.train is not None:
        order = stream(config.data.split_seed, Purpose.MODEL, 1).permutation(len(splits.train))
        sample = splits.train.subset(order[:CALIBRATION_ITEMS])
        batches = (
            loader.training(sample, [range(len(sample))]) if kind == "audio" else loader.in_order(sample, len(sample))
        )
        model.calibrate(as_float(next(batches).inputs))
    return compute.place(model)


def _protocol(config: Config, splits: Splits, items: Items, part: int) -> Protocol:
    settings, seed = config.evaluation, config.data.split_seed
    with reworded("evaluation", asdict(settings)):
        if settings.crops and not items.source.audio:
            raise UserError(f"crops={settings.crops} is for audio. Use crops=null.")
        return Protocol(items, settings, seed, splits.train, splits.kind == "items", splits.trials.get(part))


def _validation(config: Config, splits: Splits, embed: Embedder) -> Validation | None:
    monitor = config.trainer.monitor
    if splits.validation is None:
        if monitor != "auto":
            raise UserError(
                f"trainer.monitor={monitor} has no validation data to watch. "
                "Use dataset.validation=0.15, or trainer.monitor=auto."
            )
        return None
    protocol = _protocol(config, splits, splits.validation, VALIDATION)
    if not protocol.keys:
        raise UserError(f"dataset.validation={config.data.validation} has no labels to pick the weights by. Add them.")
    if monitor == "auto":
        usual = "balanced_accuracy" if splits.kind == "items" else "map_at_r"
        monitor = "eer" if VALIDATION in splits.trials else usual
    one_of("trainer.monitor", monitor, protocol.keys)
    config.values["trainer"]["monitor"] = monitor
    return Validation(protocol, embed, monitor)


def _trainer(
    config: Config,
    splits: Splits,
    loader: Loader,
    compute: Compute,
    model: nn.Module,
    example: torch.Tensor,
    kind: str,
    validation: Validation | None,
) -> Trainer:
    if splits.train is None:
        raise UserError("There is no training data. Set dataset.root=FOLDER, or trainer.steps=0 to only score.")
    items, seed = splits.train.with_variants(), config.run.seed
    sampler = build_sampler(config, items)
    steps = config.trainer.steps or (config.trainer.epochs or 0) * len(sampler)

    augment = build_augment(config, kind)
    if getattr(augment, "gives_masks", False) and len(inspect.signature(model.forward).parameters) < 2:
        raise UserError(
            f"model={config.choices.get('model')} does not take SpecAugment's masks. "
            "Use augment.time_mask=0 augment.frequency_mask=0."
        )

    with torch.no_grad():
        dimensions = model.eval()(example.to(compute.device)).shape[1]
    seed_everything(derived_seed(seed, Purpose.LOSS), compute.device)
    loss = config.part("loss").build(
        embedding_dim=dimensions, embedding_size=dimensions, num_classes=len(items.classes)
    )
    if (needs := getattr(loss, "needs", Needs())) != Needs():
        probed = (items.labels[list(batch)] for batch in batches_between(sampler, 0, min(steps, PROBED_BATCHES)))
        check_pairing(needs, probed, config.choices["loss"], config.choices["sampler"])

    part = config.part("optimizer")
    fused = {"fused": True} if compute.fuses(part.target) and "foreach" not in part.options else {}
    optimizer = part.build(params=[*model.parameters(), *compute.place(loss).parameters()], **fused)
    return Trainer(
        state=TrainState(model, loss, optimizer, compute.scaler(), sampler),
        items=items,
        loader=loader,
        augment=augment,
        schedule=config.part("schedule").build(total_steps=steps, steps_per_epoch=len(sampler)),
        compute=compute,
        validation=validation,
        seed=seed,
        steps=steps,
        eval_every=config.trainer.eval_every,
        checkpoint_every=config.trainer.checkpoint_every,
        micro_batch_size=config.trainer.micro_batch_size,
        tensorboard=config.trainer.tensorboard,
    )


def _announce(config: Config, trainer: Trainer) -> None:
    parts = " ".join(f"{group}={config.choices.get(group)}" for group in ("sampler", "model", "loss"))
    log.info(
        f"{parts}: {trainer.steps:,} steps of {config.values['batch_size']} items ({len(trainer.state.sampler):,} an "
        f"epoch) on {trainer.compute.device} in {trainer.compute.precision}"
    )


def _versions(packages: Sequence[str] = ("torch", "torchvision", "numpy", "pillow")) -> dict[str, str]:
    return {"batchlab": __version__, "python": platform.python_version()} | {name: version(name) for name in packages}
