"""`batchlab evaluate`: a run's model on other data, with the run's own preprocessing."""

import warnings
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from batchlab.builders.data import build_corpus, build_data, split_as_configured
from batchlab.builders.evaluation import build_embedder, build_tests
from batchlab.compute.devices import Compute
from batchlab.config.trust import foreign_targets, require_trust, working_in
from batchlab.config.validate import Config
from batchlab.data.arrays import item_tensor
from batchlab.data.corpus import TEST, TRAIN, Corpus, EvaluationSet
from batchlab.data.encoded import EncodedSource
from batchlab.data.files import FileSource
from batchlab.data.image.alignment import FaceCrops
from batchlab.data.source import Source
from batchlab.data.splits import Splits, check_scorable, warn_of_overlap
from batchlab.errors import UserError, first_few, one_of
from batchlab.evaluation.embedding import embedded_once
from batchlab.evaluation.thresholds import Calibration
from batchlab.inference.card import ModelCard
from batchlab.inference.evaluation_data import EvaluationData, Scope
from batchlab.inference.kaldi_files import check_keys, write_score_lines
from batchlab.runs.folder import RUN_FORMAT, RunFolder, read_json, write_scores
from batchlab.runs.request import Request, corrupt_file
from batchlab.system.files import check_destination

VIEWS = ("crops", "crop_frames", "flip", "all_orientations", "subtract_mean", "items_per_class_mean")
"""The settings that the stored class means depend on."""
SCORE_SUFFIXES = {
    "csv": (".csv",),
    "kaldi": (".score", ".scores", ".txt", ""),
    "wespeaker": (".score", ".scores", ".txt", ""),
}


def evaluate(
    folder: RunFolder,
    card: ModelCard,
    network: nn.Module,
    compute: Compute,
    overrides: Sequence[str],
    data: Corpus | None,
    scores: str | Path | None,
    scores_format: str,
    trust: bool,
) -> dict[str, Any]:
    request = Request.read(folder.request)
    asked, scores_file = EvaluationData(request, card, overrides, data is not None), None
    one_of("scores_format", scores_format, SCORE_SUFFIXES)
    if scores is not None:
        check_destination(scores_file := Path(scores).expanduser(), *SCORE_SUFFIXES[scores_format])
    elif scores_format != "csv":
        raise UserError(f"Name a file for the scores in the form of {scores_format}: --scores FILE.score.")
    if scores_file and scores_file.resolve() in [path.resolve() for path in (*asked.paths, *folder.path.iterdir())]:
        raise UserError(f"{scores_file} is a file of the data or of the run. Choose another name for the scores.")

    def opened(config: Config, as_started: bool) -> tuple[Config, Corpus, Splits | None]:
        if not trust:
            require_trust(foreign_targets(config.values["dataset"]), folder.path)
        with working_in(request.working_folder, trust) if as_started else nullcontext():
            corpus = build_corpus(config, data, partial(_as_in_the_run, card=card))
        return config, corpus, _own_splits(config, corpus, folder)

    splits = None
    if asked.scope is Scope.RECORDED:
        config, corpus, splits = opened(asked.as_recorded(), as_started=True)
        if splits is None:
            raise UserError(
                f"The data{', with these keys,' * bool(overrides)} is no longer that of {folder.path}, so its test "
                "part can't be told from its training part. Name data to score as a whole: "
                "dataset.test_root=FOLDER, or dataset.path=FILE."
            )
    elif asked.scope is Scope.MOVED_OR_OTHER:
        with suppress(UserError), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # They may be of a mixture of old and new data that nobody asked for.
            config, corpus, splits = opened(asked.as_recorded(), as_started=True)
    if splits is None:
        config, corpus, splits = opened(asked.as_other(), as_started=asked.keeps_data)
    is_own, splits = splits is not None, splits or _all_for_testing(corpus, card)
    for items in () if is_own else splits.held_out:
        if isinstance(items.source, FileSource) and not isinstance(items.source.kind, FaceCrops):
            card.inputs.warn_of_raw_photos(items.source)

    trials = splits.test.trials
    if trials is None and scores_file is not None:
        raise UserError("Scores are written for a trial list. Name one: dataset.trials=FILE.")
    if trials is not None and trials.targets is None and scores_file is None:
        raise UserError("The trials have no labels, so there are only scores. Name a file for them: --scores FILE.csv.")
    if trials is not None and scores_format != "csv":
        check_keys(trials.names.tolist())

    changed = [name for name in VIEWS if getattr(config.evaluation, name) != getattr(card.evaluation, name)]
    reference = None if changed else card.reference
    splits = (
        replace(splits, validation=None, train=None) if reference else _for_a_new_reference(config, splits, changed)
    )
    checked = build_data(config, splits, compute.device)
    evaluator, named = build_tests(config, checked.splits, reference)
    evaluators = dict.fromkeys([evaluator, *named.values()])
    embed = build_embedder(config, checked, network, compute)
    embedded = embedded_once(embed, (items for each in evaluators for items in each.needed))
    fitted = _calibration_for(config, card, changed)
    results = {each: each.test(embedded, fitted) for each in evaluators}
    measured, test_sets = results[evaluator], {name: results[each].metrics for name, each in named.items()}

    if scores_file is not None and trials is not None and measured.scores is not None:
        if scores_format == "csv":
            write_scores(scores_file, measured.scores, *trials.named_pairs, trials.targets)
        else:
            write_score_lines(scores_file, measured.scores, trials, labelled=scores_format == "wespeaker")
    calibration = None
    if measured.scores is not None and measured.targets is not None:
        calibration = Calibration.of(measured.scores, measured.targets)
    return {
        "format": RUN_FORMAT,
        "test": measured.metrics,
        "eer_threshold": calibration and calibration.at_equal_error(),
        "protocol": evaluator.describe(),
        "own_test_data": is_own,
        "skipped": dict(splits.skipped),
    } | ({"test_sets": test_sets} if test_sets else {})


def _calibration_for(config: Config, card: ModelCard, changed: Sequence[str]) -> Calibration | None:
    """The run's own, unless pairs are now scored on another scale."""
    return None if changed or config.evaluation.as_norm != card.evaluation.as_norm else card.calibration


def _as_in_the_run(source: Source, card: ModelCard) -> Source:
    inputs, media = card.inputs, card.inputs.media
    if isinstance(source, EncodedSource):
        if media is not None and source.kind.name == media.name:
            return source.read_as(media)
    elif media is None and (inputs.transform or list(item_tensor(source.load(0)).shape) == inputs.shape):
        return source
    taken = f"arrays of the shape {inputs.shape}" if media is None else f"files of {inputs.kind}"
    raise UserError(f"This model takes {taken}, and that data is something else. Name other data.")


def _own_splits(config: Config, corpus: Corpus, folder: RunFolder) -> Splits | None:
    """The run's own, if this is its data."""
    try:
        stored = read_json(folder.metrics_file)["data"]
        count, fingerprint = sum(size["items"] for size in stored["sizes"].values()), stored["fingerprint"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise corrupt_file(folder.metrics_file, error) from error
    if count != len(corpus.items) and not (corpus.test_sets or corpus.validation_set):
        return None
    try:
        splits = split_as_configured(config, corpus)
    except UserError:
        return None
    return splits if splits.fingerprint == fingerprint else None


def _all_for_testing(corpus: Corpus, card: ModelCard) -> Splits:
    """Or its test part, if it brings one."""
    for items in corpus.test_sets:
        warn_of_overlap(items, card.classes, corpus.known_as)
    if not len(corpus.items):
        return Splits("classes", None, None, corpus.test_sets[0], "", corpus.skipped, corpus.test_sets)
    tested, train = corpus.items, None
    if corpus.parts is not None and TEST in corpus.parts:
        tested, train = (
            corpus.items.subset(corpus.parts == TEST),
            corpus.items.subset(corpus.parts == TRAIN) if TRAIN in corpus.parts else None,
        )
    tested = EvaluationSet.of(tested, "test", corpus.trials.get(TEST))
    classify = card.classifies and TEST not in corpus.trials and np.isin(tested.classes, card.classes).all()
    if classify:
        warnings.warn(
            "This is not the run's own test data, and its classes are those of the training data. If the model was "
            "trained on some of these very items, that leak makes the scores optimistic.",
            stacklevel=2,
        )
    else:
        check_scorable("classes", tested, None)
        warn_of_overlap(tested, card.classes, corpus.known_as)
    return Splits("items" if classify else "classes", train, None, tested, "", corpus.skipped, corpus.test_sets)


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
