"""Scoring a run's model on other data with the run's own preprocessing, for `batchlab evaluate`."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from batchlab.builders.data import build_data
from batchlab.builders.evaluation import Evaluation, build_evaluation
from batchlab.config.validate import Config
from batchlab.data.corpus import Items
from batchlab.data.opening import hold_out
from batchlab.data.splits import Splits
from batchlab.errors import UserError, first_few, one_of
from batchlab.evaluation.embedding import embed_once
from batchlab.evaluation.evaluator import Embed
from batchlab.evaluation.model_card import ModelCard
from batchlab.evaluation.reference import Reference
from batchlab.evaluation.settings import VIEWS
from batchlab.evaluation.thresholds import Calibration
from batchlab.inference.kaldi_files import check_keys, write_score_lines
from batchlab.inference.loading import LoadedRun
from batchlab.inference.named_data import NamedData
from batchlab.inference.opening import open_data
from batchlab.runs.folder import RUN_FORMAT, write_scores
from batchlab.runs.lineage import run_trained_on
from batchlab.system.outputs import check_destination, guard_outputs

SCORE_SUFFIXES = {
    "csv": (".csv",),
    "kaldi": (".score", ".scores", ".txt", ""),
    "wespeaker": (".score", ".scores", ".txt", ""),
}


def evaluate(named: NamedData, scores: str | Path | None, scores_format: str, force: bool) -> dict[str, Any]:
    scores_file = None if scores is None else Path(scores).expanduser()
    one_of("scores_format", scores_format, SCORE_SUFFIXES)
    if scores_file is not None:
        check_destination(scores_file, *SCORE_SUFFIXES[scores_format])
    elif scores_format != "csv":
        raise UserError(f"Name a file for the scores in the form of {scores_format}: --scores FILE.score.")
    inputs = [*named.paths, *named.run.folder.existing_files]
    with guard_outputs("evaluate", [scores_file] if scores_file else [], inputs, force):
        return _evaluate(named, scores_file, scores_format)


def _evaluate(named: NamedData, scores_file: Path | None, scores_format: str) -> dict[str, Any]:
    card, (config, splits, is_own) = named.run.card, open_for_testing(named)
    trials = splits.test.trials
    if trials is None and scores_file is not None:
        raise UserError("Scores are written for a trial list. Name one: dataset.trials=FILE.")
    if trials is not None and trials.targets is None and scores_file is None:
        raise UserError("The trials have no labels, so there are only scores. Name a file for them: --scores FILE.csv.")
    if trials is not None and scores_format != "csv":
        check_keys(trials.names.tolist())

    evaluation, embedded = embed_tests(named.run, config, splits)
    fitted = None if changed_scoring(config, card) else card.calibration
    if fitted is not None and card.calibrated_on is not None and card.calibrated_on == summarise_items(splits.test):
        warnings.warn("The thresholds were fitted on this very data, so cllr and act_dcf are left out.", stacklevel=3)
        fitted = None
    evaluator, further = evaluation.test, evaluation.test_sets
    results = {each: each.test(embedded, fitted) for each in dict.fromkeys([evaluator, *further.values()])}
    measured, test_sets = results[evaluator], {name: results[each].metrics for name, each in further.items()}

    if scores_file is not None and trials is not None and measured.scores is not None:
        if scores_format == "csv":
            write_scores(scores_file, measured.scores, *trials.named_pairs, trials.targets)
        else:
            write_score_lines(scores_file, measured.scores, trials, labelled=scores_format == "wespeaker")
    calibration = None
    if measured.scores is not None and measured.targets is not None:
        calibration = Calibration.of(measured.scores, measured.targets, evaluator.verifier.weights)
    return {
        "format": RUN_FORMAT,
        "test": measured.metrics,
        "eer_threshold": calibration and calibration.at_equal_error(),
        "protocol": evaluator.describe(),
        "own_test_data": is_own,
        "skipped": dict(splits.skipped),
        "left_out": splits.describe()["left_out"],
    } | ({"test_sets": test_sets} if test_sets else {})


def open_for_testing(named: NamedData) -> tuple[Config, Splits, bool]:
    """Return the config and the splits of the named data, and True if those are the run's own splits."""
    run, (config, request, corpus, own_splits) = named.run, open_data(named)
    if own_splits is not None:
        return config, own_splits, True
    if named.is_own:
        raise UserError(
            f"The data{', with these keys,' if named.keys else ''} is no longer that of {run.folder.path}, so its test "
            "part can't be told from its training part. Name data to score as a whole: "
            "dataset.test_root=FOLDER, or dataset.path=FILE."
        )
    request = replace(
        request,
        tests_all=True,
        trained=run_trained_on(run.folder),
        known_classes=run.card.classes if run.card.classifies else (),
        has_reference=_stored_reference(config, run.card) is not None,
    )
    return config, hold_out(corpus, request), False


def embed_tests(run: LoadedRun, config: Config, splits: Splits) -> tuple[Evaluation, Embed]:
    """Return the evaluators of the test data and the named sets, and the embeddings that they need."""
    reference = _stored_reference(config, run.card)
    splits = replace(splits, train=None) if reference else _for_a_new_reference(config, run.card, splits)
    data = build_data(config, replace(splits, validation=None), run.compute.device)
    evaluation = build_evaluation(config, data, run.network, run.compute, reference)
    needed = (items for each in (evaluation.test, *evaluation.test_sets.values()) for items in each.needed)
    return evaluation, embed_once(evaluation.embed, needed)


def changed_scoring(config: Config, card: ModelCard) -> list[str]:
    """Return the settings by which pairs are now scored on another scale than the run's."""
    return [name for name in (*VIEWS, "as_norm") if getattr(config.evaluation, name) != getattr(card.evaluation, name)]


def summarise_items(items: Items) -> dict[str, Any]:
    """Return the sizes and the digest by which a calibrated run knows its data again."""
    digest = items.source.fingerprint(items.indices).hex()[:16]
    return {"items": len(items), "classes": len(items.classes), "digest": digest}


def _stored_reference(config: Config, card: ModelCard) -> Reference | None:
    """Return the run's mean and class means, unless items are now embedded otherwise."""
    return None if set(changed_scoring(config, card)) & set(VIEWS) else card.reference


def _for_a_new_reference(config: Config, card: ModelCard, splits: Splits) -> Splits:
    """Check that the data's own training part can give the class means that the run has not stored."""
    if splits.train is None and config.evaluation.needs_reference:
        changed = [name for name in changed_scoring(config, card) if name in VIEWS]
        keys = first_few(f"evaluation.{name}" for name in changed or ["as_norm"])
        raise UserError(
            f"The run has stored no mean or cohort for {keys} as it is now, so they have to come from the training "
            "data. Name both dataset.root=TRAIN and dataset.test_root=TEST, or use evaluation.as_norm=null "
            "evaluation.subtract_mean=false."
        )
    if splits.by == "pairs":
        return splits
    has_means = splits.train is not None and np.isin(splits.test.classes, splits.train.classes).all()
    return splits if has_means else replace(splits, by="classes")
