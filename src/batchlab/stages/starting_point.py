"""What the model scores before its first step."""

import logging
from typing import Any

from torch import nn

from batchlab.builders.network import is_pretrained
from batchlab.config.trust import foreign_targets
from batchlab.config.validate import Config
from batchlab.evaluation.embedding import NotFiniteError
from batchlab.models.weights import copy_weights
from batchlab.runs.folder import headline
from batchlab.stages.job import Job
from batchlab.system.cache import SweepCache
from batchlab.training.loggers import Logger
from batchlab.training.loop import Trainer
from batchlab.training.state import Best
from batchlab.training.validation import Validation

log = logging.getLogger(__name__)


def score_starting_point(
    job: Job,
    config: Config,
    trainer: Trainer | None,
    validation: Validation | None,
    loggers: list[Logger],
    cache: SweepCache,
) -> None:
    """A run that resumes has it on record. Given or pretrained weights are the best until a step beats them."""
    if validation is None or (trainer is not None and trainer.state.step):
        return
    entries = {}
    if validation.evaluator.items.source.kind.name == "vectors":
        entries["raw_validation"] = raw = _scores(job, config, validation.of(nn.Identity()), None, cache)
        log.info(f"The vectors as they are  validation: {headline(raw) or 'no finite scores'}")
    if trainer is None:
        entries["initial_validation"] = scores = validation.score(job.ranks)
    else:
        entries["initial_validation"] = scores = _scores(job, config, validation, config.values["model"], cache)
        if scores and is_pretrained(config.values["model"]):
            trainer.state.best = Best(0, scores, copy_weights(trainer.state.model))
    for logger in loggers:
        logger.log_initial(scores)
    if job.ranks.is_main:
        job.folder.record(**entries)


def _scores(
    job: Job, config: Config, validation: Validation, model: dict[str, Any] | None, cache: SweepCache
) -> dict[str, Any]:
    """The rows of a sweep start each replicate from the same weights, unless their own code keeps something else."""
    settings, stored = [model, config.values["dataset"], config.values["evaluation"]], job.folder.metrics
    if job.ranks.size > 1 or foreign_targets(settings):
        return _finite_scores(job, validation)
    key = repr([settings, model and stored["initial_weights"], stored["data"]["fingerprint"], stored["hardware"]])
    if key not in cache.initial_scores:
        cache.initial_scores[key] = _finite_scores(job, validation)
    return cache.initial_scores[key]


def _finite_scores(job: Job, validation: Validation) -> dict[str, Any]:
    """An untrained network may overflow, which is no reason not to train it."""
    try:
        return validation.score(job.ranks)
    except NotFiniteError:
        return {}
