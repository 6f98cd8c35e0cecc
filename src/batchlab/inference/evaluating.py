"""`batchlab evaluate`: a run's model on other data, with the run's own preprocessing."""

import warnings
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from batchlab.builders.data import build_data, build_safeguards
from batchlab.builders.evaluation import build_embedder, build_tests
from batchlab.builders.files import read_contents
from batchlab.builders.lineage import record_of_run
from batchlab.config.validate import Config
from batchlab.data.corpus import TEST, TRAIN, Corpus, Items
from batchlab.data.files import FileSource
from batchlab.data.modalities.image.alignment import FaceCrops
from batchlab.data.source import spread_rows
from batchlab.data.splits import Splits, split_for_testing
from batchlab.errors import UserError, first_few, one_of
from batchlab.evaluation.embedding import embedded_once
from batchlab.evaluation.evaluator import Embed, Evaluator
from batchlab.evaluation.reference import Reference
from batchlab.evaluation.settings import VIEWS
from batchlab.evaluation.thresholds import Calibration
from batchlab.inference.card import LoadedRun, ModelCard
from batchlab.inference.evaluation_data import EvaluationData, Scope
from batchlab.inference.kaldi_files import check_keys, write_score_lines
from batchlab.inference.opening import open_data
from batchlab.options.wording import qualify_errors
from batchlab.runs.folder import RUN_FORMAT, write_scores
from batchlab.runs.request import Request
from batchlab.system.outputs import check_destination, writing

SCORE_SUFFIXES = {
    "csv": (".csv",),
    "kaldi": (".score", ".scores", ".txt", ""),
    "wespeaker": (".score", ".scores", ".txt", ""),
}


class Tests(NamedTuple):
    """What scores the test data and the named sets, and the embeddings that they need."""

    test: Evaluator
    named: dict[str, Evaluator]
    embedded: Embed


def evaluate(
    run: LoadedRun, overrides: Sequence[str], data: Any, scores: str | Path | None, scores_format: str, force: bool
) -> dict[str, Any]:
    asked, scores_file = EvaluationData(Request.read(run.folder.request), run.card, overrides, data), None
    one_of("scores_format", scores_format, SCORE_SUFFIXES)
    if scores is not None:
        check_destination(scores_file := Path(scores).expanduser(), *SCORE_SUFFIXES[scores_format])
    elif scores_format != "csv":
        raise UserError(f"Name a file for the scores in the form of {scores_format}: --scores FILE.score.")
    with writing("evaluate", [scores_file] if scores_file else [], [*asked.paths, *run.folder.existing_files], force):
        return _evaluate(run, asked, data, scores_file, scores_format)


def _evaluate(
    run: LoadedRun, asked: EvaluationData, data: Any, scores_file: Path | None, scores_format: str
) -> dict[str, Any]:
    card, (config, splits, is_own) = run.card, open_for_testing(run, asked, data)
    trials = splits.test.trials
    if trials is None and scores_file is not None:
        raise UserError("Scores are written for a trial list. Name one: dataset.trials=FILE.")
    if trials is not None and trials.targets is None and scores_file is None:
        raise UserError("The trials have no labels, so there are only scores. Name a file for them: --scores FILE.csv.")
    if trials is not None and scores_format != "csv":
        check_keys(trials.names.tolist())

    evaluator, named, embedded = embed_tests(run, config, splits)
    fitted = None if changed_scoring(config, card) else card.calibration
    if fitted is not None and card.calibrated_on is not None and card.calibrated_on == summary_of(splits.test):
        warnings.warn("The thresholds were fitted on this very data, so cllr and act_dcf are left out.", stacklevel=3)
        fitted = None
    results = {each: each.test(embedded, fitted) for each in dict.fromkeys([evaluator, *named.values()])}
    measured, test_sets = results[evaluator], {name: results[each].metrics for name, each in named.items()}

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


def open_for_testing(run: LoadedRun, asked: EvaluationData, data: Any) -> tuple[Config, Splits, bool]:
    """With whether they are the run's own splits."""
    config, corpus, splits = open_data(run, asked, data)
    if splits is not None:
        return config, splits, True
    if asked.scope is Scope.RECORDED:
        raise UserError(
            f"The data{', with these keys,' * asked.has_keys} is no longer that of {run.folder.path}, so its test "
            "part can't be told from its training part. Name data to score as a whole: "
            "dataset.test_root=FOLDER, or dataset.path=FILE."
        )
    return config, _all_for_testing(run, config, corpus), False


def embed_tests(run: LoadedRun, config: Config, splits: Splits) -> Tests:
    changed = [name for name in changed_scoring(config, run.card) if name in VIEWS]
    reference = _stored_reference(config, run.card)
    splits = (
        replace(splits, validation=None, train=None) if reference else _for_a_new_reference(config, splits, changed)
    )
    checked = build_data(config, splits, run.compute.device)
    test, named = build_tests(config, checked.splits, reference)
    embed = build_embedder(config, checked, run.network, run.compute)
    return Tests(
        test, named, embedded_once(embed, (items for each in (test, *named.values()) for items in each.needed))
    )


def changed_scoring(config: Config, card: ModelCard) -> list[str]:
    """The settings by which pairs are now scored on another scale than the run's."""
    return [name for name in (*VIEWS, "as_norm") if getattr(config.evaluation, name) != getattr(card.evaluation, name)]


def summary_of(items: Items) -> dict[str, Any]:
    """Enough to know the data again."""
    return {
        "items": len(items),
        "classes": len(items.classes),
        "digest": items.source.fingerprint(items.rows).hex()[:16],
    }


def _all_for_testing(run: LoadedRun, config: Config, corpus: Corpus) -> Splits:
    """Or its test part, if it brings one. What the model was trained on is left out."""
    card, parts, trained = run.card, corpus.given_parts, record_of_run(run.folder)
    parts = parts if TEST in parts else np.full(len(parts), TEST)
    tested = corpus.items.classes[np.unique(corpus.items.labels[parts == TEST])]
    classify = bool(
        card.classifies and len(parts) and TEST not in corpus.trials and np.isin(tested, card.classes).all()
    )
    if classify and trained and not len(trained.items):
        warnings.warn(
            "The run has no record of its training items, so any that are among these can't be left out, and would "
            "make the scores optimistic.",
            stacklevel=2,
        )
    needs_train = (classify or config.evaluation.needs_reference) and _stored_reference(config, card) is None
    corpus = replace(corpus, parts=parts, validation_set=None)
    if not (used := (parts == TEST) | ((parts == TRAIN) & needs_train)).all():
        corpus = corpus.subset(used)
    for items in corpus.sets:
        if isinstance(items.source, FileSource) and not isinstance(items.source.modality, FaceCrops):
            card.inputs.check_are_aligned(items.source, items.rows[list(spread_rows(len(items)))])
    corpus, contents = read_contents(config, corpus)
    with qualify_errors("dataset", asdict(config.data)):
        return split_for_testing(
            corpus, "items" if classify else "classes", build_safeguards(config, contents, trained)
        )


def _stored_reference(config: Config, card: ModelCard) -> Reference | None:
    """The run's mean and class means, unless items are now embedded otherwise."""
    return None if set(changed_scoring(config, card)) & set(VIEWS) else card.reference


def _for_a_new_reference(config: Config, splits: Splits, changed: Sequence[str]) -> Splits:
    """Where the run has stored no class means for these settings, they come from the data's own training part."""
    if splits.train is None and config.evaluation.needs_reference:
        keys = first_few(f"evaluation.{name}" for name in changed or ["as_norm"])
        raise UserError(
            f"The run has stored no mean or cohort for {keys} as it is now, so they have to come from the training "
            "data. Name both dataset.root=TRAIN and dataset.test_root=TEST, or use evaluation.as_norm=null "
            "evaluation.subtract_mean=false."
        )
    has_means = splits.train is not None and np.isin(splits.test.classes, splits.train.classes).all()
    return replace(splits, validation=None, by=splits.by if has_means else "classes")
