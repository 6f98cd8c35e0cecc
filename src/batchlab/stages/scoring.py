"""Scoring the final weights on the held-out data, and saving all that a finished run holds."""

import logging
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from torch import nn

from batchlab.builders.data import Data
from batchlab.builders.evaluation import Evaluation
from batchlab.config.validate import Config
from batchlab.data.modality import store_modality
from batchlab.evaluation.embedding import embed_once
from batchlab.evaluation.evaluator import Evaluator, Measurement
from batchlab.evaluation.model_card import ModelCard
from batchlab.evaluation.reference import Reference
from batchlab.evaluation.thresholds import Calibration
from batchlab.models.weights import copy_weights, save_weights
from batchlab.report.mistakes import mistakes_picture
from batchlab.report.run_plots import write_run_plots
from batchlab.runs.folder import write_scores
from batchlab.runs.lineage import run_trained_on
from batchlab.runs.record import RunRecord
from batchlab.stages.job import Job
from batchlab.system.files import write_atomically
from batchlab.training.loggers import Logger

log = logging.getLogger(__name__)


def score_and_save(
    job: Job, config: Config, data: Data, evaluation: Evaluation, training: Mapping[str, Any], loggers: Sequence[Logger]
) -> None:
    """Score the held-out data and finish the run. Every rank helps to embed, and the main rank does the rest."""
    folder, validation = job.folder, evaluation.validation.evaluator if evaluation.validation else None
    evaluators = dict.fromkeys(filter(None, (validation, evaluation.test, *evaluation.test_sets.values())))
    embedded = embed_once(evaluation.embed, (items for evaluator in evaluators for items in evaluator.needed))
    if not job.ranks.is_main:
        return
    job.update(**training)
    save_weights(copy_weights(evaluation.embed.model), folder.weights)

    calibration = enrolled_calibration = None
    if validation is not None:
        measured = validation.score_pairs(embedded)
        _save_mistakes(validation, measured, data, job.record)
        calibration = validation.calibration(measured, embedded)
        if validation.verifier.enrols:
            enrolled_calibration = validation.calibration(measured, embedded, enrolled=True)

    @cache  # A named set may stand in for the test data.
    def measure(evaluator: Evaluator) -> Measurement:
        return evaluator.test(embedded, (evaluator.verifier.enrols and enrolled_calibration) or calibration)

    def test(name: str, evaluator: Evaluator, scores_file: Path) -> Measurement:
        measured = measure(evaluator)
        if (trials := evaluator.trials) is not None and measured.scores is not None:
            write_scores(scores_file, measured.scores, *trials.named_pairs, trials.targets)
        for logger in loggers:
            logger.log_test(name, training["best_step"], measured.metrics)
        return measured

    measured = test("test", evaluation.test, folder.scores)
    job.record.write_test_detail(evaluation.test.detail(measured))
    job.update(test=measured.metrics)
    if evaluation.test_sets:
        named = evaluation.test_sets.items()
        job.update(test_sets={name: test(name, each, folder.scores_of(name)).metrics for name, each in named})
    _model_card(job, config, data, evaluation.embed.model, measured.reference, calibration).write(
        folder, run_trained_on(folder), data.modality.attachments.values()
    )
    write_run_plots(folder.path)
    for message in job.record.shortfalls:
        log.warning(message)
    job.update(status="finished")
    log.info("Saved in %s", folder.path)


def _model_card(
    job: Job, config: Config, data: Data, model: nn.Module, reference: Reference | None, calibration: Calibration | None
) -> ModelCard:
    values, train, classifies = config.values, data.splits.train, data.splits.by == "items"
    values["model"] |= {"weights": None} | getattr(model, "stored_options", {})
    values = job.request.environment.conceal(values)
    return ModelCard(
        model=values["model"],
        inputs=store_modality(data.modality, data.example[0][0], values["dataset"]["transform"]),
        evaluation=config.evaluation,
        classes=train.classes.tolist() if train and classifies else [],
        classifies=classifies,
        reference=reference,
        calibration=calibration,
    )


def _save_mistakes(evaluator: Evaluator, measured: Measurement, data: Data, record: RunRecord) -> None:
    """Write a list of the worst pairs and, where they are images, a picture of them as the model sees them."""
    mistakes, items, verifier = evaluator.mistakes(measured), evaluator.items, evaluator.verifier
    if mistakes is None:
        return

    def name_and_class(side: int) -> tuple[str, str]:
        item, trials = verifier.items_of_sides[side], evaluator.trials
        name = str(trials.names[side]) if trials and verifier.enrols else items.source.name(int(items.indices[item]))
        return name, str(items.classes[items.labels[item]])

    lists = {
        name: [(pair.score, *name_and_class(pair.left), *name_and_class(pair.right)) for pair in pairs]
        for name, pairs in zip(("impostor", "target"), mistakes, strict=True)
    }
    record.write_mistakes(lists)
    if data.modality.has_pictures:
        shown = verifier.items_of_sides[[side for pairs in mistakes for pair in pairs for side in pair[:2]]]
        pictures = data.modality.draw(next(data.loader.in_order(items.subset(shown), len(shown))).inputs)
        write_atomically(
            record.folder.mistakes.with_suffix(".png"), mistakes_picture(lists["impostor"], lists["target"], pictures)
        )
