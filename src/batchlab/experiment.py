"""One run: config -> items and labels -> sampler -> loader -> model -> loss -> evaluation -> run folder."""

import logging
import platform
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from batchlab import __version__
from batchlab.assembly import build_model, build_trainer, example_of
from batchlab.assessment import build_embedder, build_test, build_validation, score_test, show_mistakes
from batchlab.config import Config, as_yaml, choices_of, plain_values
from batchlab.data.items import TEST, Corpus
from batchlab.feed import build_loader, build_splits, with_cache
from batchlab.identity import run_identity
from batchlab.models.weights import copy_weights, save_weights, weights_digest
from batchlab.options import reworded
from batchlab.report.writing import write_run_plots
from batchlab.runs import RunFolder, history_writer
from batchlab.samplers.diagnostics import diagnose
from batchlab.training.devices import Compute
from batchlab.training.loop import Trainer
from batchlab.training.tensorboard import check_tensorboard

log = logging.getLogger(__name__)

DIAGNOSED_STEPS = 10_000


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
    example = example_of(splits.test, loader)
    model = build_model(config, splits, loader, compute, example)
    embed = build_embedder(config, model, loader, compute, example.kind, splits.test.source)
    test = build_test(config, splits)
    validation = build_validation(config, splits, embed)
    trainer = None
    if config.trainer.steps or config.trainer.epochs:
        trainer = build_trainer(config, splits, loader, compute, model, example, validation)

    folder.write_config(as_yaml(config.values))
    folder.record(
        choices=config.choices,
        identity=run_identity(config.values, splits.fingerprint),
        data={
            "fingerprint": splits.fingerprint,
            "split": splits.kind,
            "input_shape": list(example.shape),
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
    if validation is not None:
        show_mistakes(validation.protocol, embed, example.kind, folder)
    score_test(test, embed, splits.trials.get(TEST), folder)


def _announce(config: Config, trainer: Trainer) -> None:
    parts = " ".join(f"{group}={config.choices.get(group)}" for group in ("sampler", "model", "loss"))
    log.info(
        f"{parts}: {trainer.steps:,} steps of {config.values['batch_size']} items ({len(trainer.state.sampler):,} an "
        f"epoch) on {trainer.compute.device} in {trainer.compute.precision}"
    )


def _versions(packages: Sequence[str] = ("torch", "torchvision", "numpy", "pillow")) -> dict[str, str]:
    return {"batchlab": __version__, "python": platform.python_version()} | {name: version(name) for name in packages}
