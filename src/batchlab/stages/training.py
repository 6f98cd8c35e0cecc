"""Starting or resuming a run whose components are built, and training it."""

import logging
import math
import platform
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.metadata import version
from typing import Any

from torch import nn

from batchlab.builders.data import Data
from batchlab.builders.evaluation import Evaluation
from batchlab.class_names import text_digests
from batchlab.config.auto import explain_choices
from batchlab.config.rule import is_pretrained
from batchlab.config.validate import Config
from batchlab.models.onnx_model import OnnxModel
from batchlab.models.weights import weights_digest
from batchlab.runs.identity import run_identity
from batchlab.runs.lineage import Lineage
from batchlab.runs.request import with_one_budget
from batchlab.samplers.diagnostics import diagnose
from batchlab.stages.job import Job
from batchlab.system.cache import SweepCache
from batchlab.system.faults import resume_command
from batchlab.system.version import __version__
from batchlab.training.checkpoints import set_aside
from batchlab.training.loggers import Logger, start_history
from batchlab.training.loop import TrainingLoop
from batchlab.training.trackers.guard import STOPPING_SECONDS, Guarded
from batchlab.training.trainer import Trainer
from batchlab.training.validation import Validation
from batchlab.training_record import TrainingRecord

log = logging.getLogger(__name__)

DIAGNOSED_STEPS = 10_000
MOST_SELF_PAIRS = 0.25
FEW_PHOTOS = 20_000
PRETRAINED = (
    "This model starts from scratch. On so few photos a pretrained one does far better: use experiment=photos for "
    "products, animals and scenes, or experiment=faces for people."
)
RECORDED_PACKAGES = ("torch", "torchvision", "numpy", "pillow")


def start(job: Job, config: Config, data: Data, evaluation: Evaluation, trainer: Trainer | None) -> None:
    """Load the checkpoint, and record the set-up. A folder that held a run is not written to before this."""
    compute, validation = evaluation.embed.compute, evaluation.validation
    setup: dict[str, Any] = {
        "identity": run_identity(config.values, data.splits.fingerprint),
        "sources": job.record.metrics.sources | job.provenance,
        "choices": dict(config.choices),
        "sampler": config.choices.get("sampler"),
        "auto": {**config.reasons, **job.record.metrics.auto},
        "data": data.splits.describe() | {"input_shape": list(data.input_shape)} | _count_truncated(data),
        "protocol": evaluation.describe(),
        "monitor": validation and validation.monitor,
        "precision": compute.precision,
        "hardware": compute.describe(),
        "versions": _versions(),
    }
    if (minutes := with_one_budget(job.request.config["trainer"], config.overrides)["minutes"]) is not None:
        setup["minutes"] = minutes
    if job.inherited is not None:
        setup["inherited"] = job.inherited
    if job.checkpoint is None:
        setup["initial_weights"] = weights_digest(evaluation.embed.model)
    if trainer is not None:
        setup["variants"] = list(data.modality.variants)
        steps, items = min(trainer.steps, DIAGNOSED_STEPS), trainer.phases[0].items
        setup["diagnostics"] = diagnose(trainer.state.sampler, items.labels, steps, items.recordings)
        if items.relation == "classes":
            _note_self_pairs(config, setup["diagnostics"]["self_pairs"])
        if job.checkpoint is not None:
            trainer.state.load_state_dict(job.checkpoint)
            job.checkpoint = None  # It is as large as the model and the optimiser together.
        _announce(config, trainer, job.record.metrics.precision)
    if _has_foreign_layers(evaluation.embed.model) and not evaluation.embed.is_repeatable(data.splits.test):
        log.warning(
            "In eval mode, the model gives one item other embeddings at each call, so its scores are partly chance. "
            "Turn off its dropout, masking or sampling unless self.training is True."
        )
    if job.ranks.is_main:
        job.begin(config.values, **setup)
        _lineage(job, data, trainer).write(job.folder)
        if left_out := data.splits.left_out:
            job.record.write_left_out(
                (source.location(index), why) for why, source, indices in left_out for index in indices.tolist()
            )
        if data.splits.skipped:
            job.record.write_skipped(data.splits.skipped)
        if job.corrupt_checkpoint is not None:
            set_aside(job.corrupt_checkpoint)
    job.ranks.wait_for_all()


def suggest_pretrained(job: Job, config: Config, data: Data, cache: SweepCache) -> None:
    """Point a new run that learns a few thousand photos from scratch to the recipes, once in a sweep."""
    is_from_scratch = config.trainer.trains and job.earlier is None and not is_pretrained(config.values["model"])
    if not is_from_scratch or PRETRAINED in cache.suggestions or data.splits.train is None:
        return
    if data.modality.has_pictures and data.input_shape[0] == 3 and len(data.splits.train) <= FEW_PHOTOS:
        cache.suggestions.add(PRETRAINED)
        log.info(PRETRAINED)


def _has_foreign_layers(model: nn.Module) -> bool:
    own = "batchlab.", "torch.nn."
    return isinstance(model, OnnxModel) or not all(type(each).__module__.startswith(own) for each in model.modules())


def _count_truncated(data: Data) -> dict[str, int]:
    source = data.splits.test.source
    if count := source.count_truncated():
        log.info(
            f"{count:,} of the {len(source):,} {source.modality.noun}s are longer than model.max_length, and are cut."
        )
    return {} if count is None else {"truncated": count}


def _lineage(job: Job, data: Data, trainer: Trainer | None) -> Lineage:
    if trainer is None:
        return Lineage(TrainingRecord(), job.trained_before, text_digests([]))
    return Lineage(data.splits.training, job.trained_before, text_digests(trainer.phases[0].items.classes.tolist()))


@contextmanager
def open_loggers(loggers: Sequence[Logger], job: Job, config: Config) -> Iterator[None]:
    """Start each logger, or let it continue its earlier record, and tell it how the block ends."""
    status, patience = "failed", math.inf
    named = [logger for logger in loggers if isinstance(logger, Guarded)]
    shown = job.request.environment.conceal(config.values)
    try:
        for logger in named:
            logger.start(job.folder.path, shown, job.record.metrics.loggers.get(logger.name))
            _record_id(logger, job)
        yield
        status = "interrupted" if job.record.metrics.status == "paused" else "finished"
    except (KeyboardInterrupt, SystemExit):
        status, patience = "interrupted", STOPPING_SECONDS
        raise
    finally:
        deadline = time.monotonic() + patience
        for logger in named:
            logger.finish(status)
        for logger in named:
            logger.wait_until_finished(deadline)
            with suppress(OSError):  # The disk may be full. The error on its way out says so.
                _record_id(logger, job)


def _record_id(logger: Guarded, job: Job) -> None:
    if logger.record not in (None, (ids := job.record.metrics.loggers).get(logger.name)):
        job.update(loggers={**ids, logger.name: logger.record})


def train(
    job: Job, trainer: Trainer | None, validation: Validation | None, loggers: Sequence[Logger]
) -> dict[str, Any]:
    """Train, if there is a trainer, and return the training's entries of metrics.json."""
    if trainer is None:
        scores = job.record.metrics.initial_validation
        if job.ranks.is_main:
            start_history(job.folder.history, ["step", "loss"])
        return {"steps": 0, "best_step": 0, "train_seconds": 0.0, "items_per_second": 0.0, "validation": scores}
    TrainingLoop(trainer, validation, loggers, job.signals, job.folder if job.ranks.is_main else None).fit()
    state = trainer.state
    return {
        "steps": state.step,
        "best_step": state.best.step if state.best else state.step,
        "train_seconds": round(state.seconds, 3),
        "items_per_second": round(state.items_seen / state.seconds, 1),
        "validation": state.best.validation if state.best else {},
    }


def train_to_pause(
    job: Job, trainer: Trainer, validation: Validation | None, loggers: Sequence[Logger], share: float
) -> None:
    """Train up to a share of the steps, and record the pause. A run that is past that point gets no score for it."""
    state, step = trainer.state, max(1, round(share * trainer.steps))
    loop = TrainingLoop(trainer, validation, loggers, job.signals, job.folder if job.ranks.is_main else None, step)
    loop.fit()
    score = loop.score_so_far() if state.step == step else None
    pause = {"share": share, "step": state.step, "steps": trainer.steps, "score": score}
    pause["validation_seconds"] = round(loop.validation_seconds, 3)
    pauses = [*(each.as_dict() for each in job.record.metrics.pauses), pause]
    job.update(status="paused", pauses=pauses, train_seconds=round(state.seconds, 3))
    log.info(f"Paused after step {state.step:,} of {trainer.steps:,}. Go on with: {resume_command(job.folder.path)}")


def _note_self_pairs(config: Config, share: float | None) -> None:
    if share is not None and share > MOST_SELF_PAIRS and config.choices.get("sampler") != "distinct":
        log.info(
            f"{share:.0%} of the positive pairs of sampler={config.choices.get('sampler')} are an item with itself, "
            "from which a model learns little. sampler=distinct repeats no item, and may do better on this data."
        )


def _announce(config: Config, trainer: Trainer, former_precision: str | None) -> None:
    state, compute = trainer.state, trainer.compute
    choices = " ".join(f"{group}={config.choices.get(group)}" for group in ("sampler", "model", "loss"))
    where = compute.device if compute.ranks.size == 1 else f"{compute.ranks.size} ranks ({compute.device.type})"
    if not state.step and (chosen := explain_choices(config)):
        log.info(f"auto: {chosen}")
    noun = "items" if trainer.phases[0].items.relation == "classes" else "pairs"
    log.info(
        f"{choices}: {trainer.steps:,} steps of {config.run.batch_size} {noun} ({len(state.sampler):,} an "
        f"epoch) on {where} in {compute.precision}"
    )
    if state.step:
        log.info(f"Resuming after step {state.step:,}")
        if former_precision not in (None, compute.precision):
            log.warning(f"Those steps were in {former_precision}. trainer.precision={former_precision} keeps to that.")


def _versions() -> dict[str, str]:
    packages = {name: version(name) for name in RECORDED_PACKAGES}
    return {"batchlab": __version__, "python": platform.python_version()} | packages
