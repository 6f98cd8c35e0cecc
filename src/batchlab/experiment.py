"""A run, as a list of stages."""

import logging
from pathlib import Path
from typing import Any

from batchlab.builders.data import build_data, build_splits
from batchlab.builders.evaluation import build_evaluation
from batchlab.builders.loggers import build_loggers
from batchlab.builders.model import build_compute, build_model
from batchlab.builders.trainer import build_trainer
from batchlab.config.auto import resolve_auto
from batchlab.runs.log import Terminal
from batchlab.runs.request import Request
from batchlab.stages.budget import fit_budget
from batchlab.stages.job import Job
from batchlab.stages.scoring import score_and_save
from batchlab.stages.starting_point import score_starting_point
from batchlab.stages.training import open_loggers, start, suggest_pretrained, train, train_to_pause
from batchlab.system.cache import SweepCache


def run(
    request: Request,
    path: Path,
    given: Any = None,
    force: bool = False,
    cache: SweepCache | None = None,
    terminal: logging.Handler | None = None,
) -> dict[str, Any]:
    """Train and score in the folder `path`, or resume there. Return the entries of metrics.json.

    Args:
        given: Data from Python, in place of a dataset on disk.
        force: Replace files of other origin that have the names of a run's.
        cache: The work that the jobs of a sweep share.
        terminal: The handler that shows the run's messages. By default all are printed.
    """
    cache = cache or SweepCache()
    with Job(request, path).claim(force, terminal or Terminal()) as job:
        config = job.configure()
        compute = build_compute(config, job.ranks)
        loggers = build_loggers(config, job.folder, job.ranks)
        with compute.tune():
            splits = build_splits(config, given, job.trained_before, cache)
            if job.is_done(config, splits):
                return job.result()
            resumed = job.read_checkpoint()

            data = build_data(config, splits, compute.device)
            config = resolve_auto(config, data.splits)
            config, data = fit_budget(config, data, compute)
            model = build_model(config, data, compute, resumed)
            evaluation = build_evaluation(config, data, model, compute)
            trainer = build_trainer(config, data, model, compute, resumed) if config.trainer.trains else None

            start(job, config, data, evaluation, trainer)
            suggest_pretrained(job, config, data, cache)
            with open_loggers(loggers, job, config):
                score_starting_point(job, config, trainer, evaluation.validation, loggers, cache)
                if trainer is not None and config.trainer.pause_at is not None:
                    train_to_pause(job, trainer, evaluation.validation, loggers, config.trainer.pause_at)
                else:
                    training = train(job, trainer, evaluation.validation, loggers)
                    score_and_save(job, config, data, evaluation, training, loggers)
        return job.result()
