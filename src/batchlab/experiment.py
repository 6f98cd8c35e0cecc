"""One run: config -> items and labels -> sampler -> loader -> model -> loss -> evaluation -> run folder."""

import logging
import platform
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from batchlab import __version__
from batchlab.builders.auto import resolve_auto
from batchlab.builders.data import build_loader, build_splits
from batchlab.builders.evaluation import build_embedder, build_test, build_validation, record_test, show_mistakes
from batchlab.builders.files import prepared
from batchlab.builders.trainer import Example, build_model, build_trainer, example_of
from batchlab.compute.devices import Compute
from batchlab.compute.ranks import Ranks
from batchlab.config.validate import Config
from batchlab.data.corpus import TEST, Corpus
from batchlab.data.splits import Splits
from batchlab.errors import UserError
from batchlab.evaluation.reference import Reference
from batchlab.inference.card import Card
from batchlab.inference.inputs import Inputs
from batchlab.inference.thresholds import Calibration
from batchlab.models.weights import copy_weights, save_weights, weights_digest
from batchlab.options.wording import reworded
from batchlab.report.writing import write_run_plots
from batchlab.runs.folder import RunFolder
from batchlab.runs.identity import run_identity
from batchlab.runs.lifecycle import Attempt
from batchlab.runs.log import logging_to
from batchlab.runs.request import Request
from batchlab.samplers.diagnostics import diagnose
from batchlab.system.faults import explained_faults
from batchlab.system.signals import Signals
from batchlab.training.checkpoints import read_checkpoint, set_aside
from batchlab.training.journal import start_history
from batchlab.training.loop import Trainer
from batchlab.training.tensorboard import check_tensorboard
from batchlab.training.validation import Validation

log = logging.getLogger(__name__)

DIAGNOSED_STEPS = 10_000


def run(request: Request, path: Path, data: Corpus | None = None) -> dict[str, Any]:
    """Train and score in the folder `path`, or carry on with that. Returns what metrics.json holds.

    Args:
        data: Used in place of the dataset that the config names.
    """
    attempt, signals, ranks = Attempt(RunFolder(path), request), Signals(), Ranks.join()
    with signals.caught(), attempt.claimed() if ranks.leads else _following(path):
        config = Config(request.config, request.choices, request.overrides)
        with reworded("trainer", ("device", "precision")):
            compute = Compute.choose(config.trainer.device, config.trainer.precision, config.trainer.compile, ranks)
        if config.trainer.tensorboard:
            check_tensorboard()
        with compute.tuned():
            splits = build_splits(config, data)
            if len(set(ranks.from_all(run_identity(config.values, splits.fingerprint)))) > 1:
                raise UserError("The ranks have different settings or data. Give each node the same command and files.")
            if not ranks.from_lead(lambda: attempt.is_done(splits.describe())):
                _train_and_score(config, compute, splits, attempt, signals)
        return ranks.from_lead(lambda: attempt.folder.metrics)


@contextmanager
def _following(path: Path) -> Iterator[None]:
    """The lead speaks for all ranks."""
    with logging_to(logging.NullHandler()), explained_faults(path):
        yield


def _train_and_score(config: Config, compute: Compute, splits: Splits, attempt: Attempt, signals: Signals) -> None:
    folder, ranks = attempt.folder, compute.ranks
    stored, spoilt = ranks.from_lead(lambda: _checkpoint(folder))
    splits = prepared(config, splits)
    loader = build_loader(config, splits.test.source, compute.device)
    example = example_of(splits.test, loader)
    config = resolve_auto(config, splits, example.kind)
    model = build_model(config, splits, loader, compute, example, resumed=stored is not None)
    embed = build_embedder(config, model, loader, compute, example.kind, splits.test.source)
    test = build_test(config, splits)
    validation = build_validation(config, splits, embed)
    setup = {
        "choices": dict(config.choices),
        "data": splits.describe() | {"input_shape": list(example.shape)},
        "protocol": {"validation": validation and validation.protocol.describe(), "test": test.describe()},
        "monitor": validation and validation.monitor,
        "precision": compute.precision,
        "hardware": compute.describe(),
        "versions": _versions(),
    }
    if stored is None:
        setup["initial_weights"] = weights_digest(model)
    trainer = None
    if config.trainer.trains:
        trainer = replace(build_trainer(config, splits, loader, compute, model, example, validation), signals=signals)
        setup["diagnostics"] = diagnose(
            trainer.state.sampler, trainer.items.labels, min(trainer.steps, DIAGNOSED_STEPS)
        )
        if stored is not None:
            trainer.state.load_state_dict(stored)
            stored = None  # It is as large as the model and the optimiser together.
        _announce(config, trainer, folder.metrics)
    if ranks.leads:
        attempt.begin(config.values, identity=run_identity(config.values, splits.fingerprint), **setup)
        if splits.skipped:
            folder.write_skipped(splits.skipped)
        if spoilt is not None:
            set_aside(spoilt)

    outcome = _train(trainer, folder) if trainer else _leave_untrained(validation, folder, ranks)
    validated, tested = validation and validation.protocol.embedded(embed), test.embedded(embed)
    if ranks.leads:
        folder.record(**outcome)
        save_weights(copy_weights(model), folder.weights)
        calibration, measured = None, test.measure(tested)
        if validation and validated:
            held_out = validation.protocol.measure(validated)
            show_mistakes(validation.protocol, held_out, loader, example.kind, folder)
            calibration = Calibration.of(validation.protocol.with_pairs(held_out, validated))
        record_test(test, measured, splits.trials.get(TEST), folder)
        _card(config, splits, example, measured.reference, calibration).write(folder)
        write_run_plots(folder.path)
        folder.record(status="finished")
        log.info("Saved in %s", folder.path)


def _card(
    config: Config, splits: Splits, example: Example, reference: Reference | None, calibration: Calibration | None
) -> Card:
    return Card(
        model=config.values["model"] | {"weights": None},
        inputs=Inputs.of(splits.test.source, example.kind, example.batch[0], config.values["dataset"].get("transform")),
        evaluation=config.evaluation,
        classes=[] if splits.train is None else splits.train.classes.tolist(),
        classifies=splits.kind == "items",
        reference=reference,
        calibration=calibration,
    )


def _checkpoint(folder: RunFolder) -> tuple[dict[str, Any] | None, Path | None]:
    stored, spoilt = read_checkpoint(folder)
    if stored is None and folder.metrics.get("status") == "finished" and folder.metrics.get("steps"):
        raise UserError(
            f"{folder.path} has no checkpoint left, so it can't be extended. Start a new run from its weights: "
            f"model.weights={folder.weights}"
        )
    return stored, spoilt


def _train(trainer: Trainer, folder: RunFolder) -> dict[str, Any]:
    trainer.fit(folder)
    state = trainer.state
    return {
        "steps": state.step,
        "best_step": state.best.step if state.best else state.step,
        "train_seconds": round(state.seconds, 3),
        "items_per_second": round(state.items_seen / state.seconds, 1),
        "validation": state.best.validation if state.best else {},
    }


def _leave_untrained(validation: Validation | None, folder: RunFolder, ranks: Ranks) -> dict[str, Any]:
    scores = validation.score(ranks) if validation else {}
    if ranks.leads:
        start_history(folder.history, ["step", "loss"])
    return {"steps": 0, "best_step": 0, "train_seconds": 0.0, "items_per_second": 0.0, "validation": scores}


def _announce(config: Config, trainer: Trainer, earlier: Mapping[str, Any]) -> None:
    state, compute = trainer.state, trainer.compute
    parts = " ".join(f"{group}={config.choices.get(group)}" for group in ("sampler", "model", "loss"))
    where = compute.device if compute.ranks.size == 1 else f"{compute.ranks.size} ranks ({compute.device.type})"
    log.info(
        f"{parts}: {trainer.steps:,} steps of {config.values['batch_size']} items ({len(state.sampler):,} an "
        f"epoch) on {where} in {compute.precision}"
    )
    if state.step:
        log.info(f"Carrying on after step {state.step:,}")
        if (before := earlier.get("precision", compute.precision)) != compute.precision:
            log.warning(f"Those steps were in {before}. trainer.precision={before} keeps to that.")


def _versions(packages: Sequence[str] = ("torch", "torchvision", "numpy", "pillow")) -> dict[str, str]:
    return {"batchlab": __version__, "python": platform.python_version()} | {name: version(name) for name in packages}
