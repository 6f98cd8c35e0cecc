"""Scoring the model before its first step."""

import logging
from typing import Any

from torch import nn

from batchlab.config.rule import is_pretrained
from batchlab.config.trust import foreign_targets
from batchlab.config.validate import Config
from batchlab.evaluation.embedding import NotFiniteError
from batchlab.models.weights import copy_weights
from batchlab.runs.scores import headline
from batchlab.stages.job import Job
from batchlab.system.cache import SweepCache
from batchlab.training.loggers import Logger
from batchlab.training.state import Best
from batchlab.training.trainer import Trainer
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
    """Score a run that has taken no step yet. Given or pretrained weights count as the best until a step wins."""
    if validation is None or (trainer is not None and trainer.state.step):
        return
    entries = {}
    if validation.evaluator.items.source.modality.is_embedding:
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
    job.update(**entries)


def _scores(
    job: Job, config: Config, validation: Validation, model: dict[str, Any] | None, cache: SweepCache
) -> dict[str, Any]:
    """Score once for all jobs of a sweep that start alike. A user's own code may hold state, so it is not cached."""
    settings, stored = [model, config.values["dataset"], config.values["evaluation"]], job.record.metrics
    if job.ranks.size > 1 or foreign_targets(settings):
        return _finite_scores(job, validation)
    key = repr([settings, model and stored.initial_weights, stored.data.fingerprint, stored.hardware])
    if key not in cache.initial_scores:
        cache.initial_scores[key] = _finite_scores(job, validation)
    return cache.initial_scores[key]


def _finite_scores(job: Job, validation: Validation) -> dict[str, Any]:
    """Return no scores for an untrained network that overflows, since it may still train well."""
    try:
        return validation.score(job.ranks)
    except NotFiniteError:
        return {}
