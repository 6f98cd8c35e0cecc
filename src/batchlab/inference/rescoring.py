"""`batchlab evaluate`: a run's model on other data, with the run's own preprocessing."""

from collections.abc import Sequence
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from batchlab.assessment import build_embedder, build_test
from batchlab.config import Config, choices_of, compose, plain_values
from batchlab.data.files import FileSource
from batchlab.data.framing import Framing
from batchlab.data.items import TEST, Corpus, Source
from batchlab.data.splits import Splits, check_scorable, warn_of_overlap
from batchlab.data.tensors import item_tensor
from batchlab.errors import UserError
from batchlab.feed import build_corpus, build_loader, divided
from batchlab.identity import is_location
from batchlab.inference.card import Card
from batchlab.inference.thresholds import Calibration
from batchlab.overrides import explained, parsed, with_values
from batchlab.preparation import prepared, without_unreadable
from batchlab.request import Request, damaged
from batchlab.runs import RUN_FORMAT, RunFolder, read_json, write_scores
from batchlab.storage import check_destination
from batchlab.training.devices import Compute
from batchlab.trust import foreign_targets, require_trust

PREPROCESSING = (*(field.name for field in fields(Framing)), "channels", "crop_frames", "speeds", "transform")
LAYOUT = ("class_depth", "label_regex")
VIEWS = ("crops", "crop_frames", "flip", "all_orientations", "subtract_mean", "items_per_class_mean")
"""The settings that the stored class means depend on."""


def rescore(
    folder: RunFolder,
    card: Card,
    network: nn.Module,
    compute: Compute,
    overrides: Sequence[str],
    data: Corpus | None,
    scores: str | Path | None,
    trust: bool,
) -> dict[str, Any]:
    scores_file = None if scores is None else Path(scores).expanduser()
    if scores_file is not None:
        check_destination(scores_file, ".csv")
    config, elsewhere = _config(folder, card, overrides, data is not None, trust)
    corpus = build_corpus(config, data)
    corpus = replace(corpus, items=replace(corpus.items, source=_as_in_the_run(corpus.items.source, card)))
    if config.data.on_error == "skip":
        corpus = without_unreadable(config, corpus)
    splits = _own_splits(config, corpus, folder)
    if splits is None and not elsewhere:
        raise UserError(
            f"The data is no longer that of {folder.path}, so its test part can't be told from its training part. "
            "Name data to score as a whole: dataset.test_root=FOLDER, or dataset.path=FILE."
        )
    is_own, splits = splits is not None, splits or _all_for_testing(corpus, card)
    trials = splits.trials.get(TEST)
    if trials is None and scores_file is not None:
        raise UserError("Scores are written for a trial list. Name one: dataset.trials=FILE.")
    if trials is not None and trials.targets is None and scores_file is None:
        raise UserError("The trials have no labels, so there are only scores. Name a file for them: --scores FILE.csv.")

    same_views = all(getattr(config.evaluation, name) == getattr(card.evaluation, name) for name in VIEWS)
    reference = card.reference if same_views else None
    if reference is None and splits.train is None:
        splits = replace(splits, kind="classes")  # There are no class means to classify by.
    splits = prepared(config, replace(splits, validation=None, train=None if reference else splits.train))
    source, protocol = splits.test.source, build_test(config, splits, reference)
    loader = build_loader(config, source, compute.device)
    measured = protocol.measure(build_embedder(config, network, loader, compute, card.inputs.kind, source))

    if scores_file is not None and trials is not None and measured.scores is not None:
        write_scores(scores_file, measured.scores, *trials.named_pairs, trials.targets)
    calibration = Calibration.of(measured)
    return {
        "format": RUN_FORMAT,
        "test": measured.metrics,
        "eer_threshold": calibration and calibration.at_equal_error(),
        "protocol": protocol.describe(),
        "own_test_data": is_own,
        "skipped": dict(splits.skipped),
    }


def _config(folder: RunFolder, card: Card, overrides: Sequence[str], given: bool, trust: bool) -> tuple[Config, bool]:
    """The run's settings with the overrides, and whether those name other data."""
    typed, request = parsed(overrides), Request.read(folder.request)
    choice = typed.pop("dataset", "tensor" if given else None)
    for key in typed:
        section, _, name = key.partition(".")
        if section not in ("dataset", "evaluation", "loader") or (section == "dataset" and name in PREPROCESSING):
            raise UserError(f"{key} is the run's own. evaluate takes keys for the data, the loader and the evaluation.")
    own = {key: _from(request.working_folder, key, value) for key, value in request.config["dataset"].items()}
    names = {key.removeprefix("dataset.") for key in typed if key.startswith("dataset.")}
    places = {name for name in names if is_location(f"dataset.{name}", typed[f"dataset.{name}"])}
    tables = places & {"path", "test_path"}
    if choice is None and (names - own.keys() or ("test_root" in places and not tables)):
        folders = "audio_folder" if card.inputs.kind == "audio" else "folder"
        choice = "tensor" if card.inputs.media is None else "table" if tables else folders
    if choice is None and request.own_data and not places:
        raise UserError(f"{folder.path} got its data from Python. Name a file, dataset.path=FILE, or pass data=.")

    words = [] if choice is None else [f"dataset={choice}"]
    with explained(words):
        composed = compose(words)
    values, choices = plain_values(composed), choices_of(composed.hydra)
    if choice is not None:
        kept = (*LAYOUT, "split", "split_seed", "test", "on_error", "validation")
        shared = {key: own[key] for key in kept if key in own and key in values["dataset"]}
        own = values["dataset"] | shared
    else:
        choices["dataset"] = request.choices.get("dataset", "")
    if choice is not None or places & {"root", "path", "test_root", "test_path"}:  # The old paths go with the old data.
        own |= {key: None for key, value in own.items() if is_location(f"dataset.{key}", value)}
    if "label_regex" in names or "class_depth" in names:
        own |= {key: default for key, default in zip(LAYOUT, ("auto", None), strict=True) if key in own}
    own |= {"transform": card.inputs.transform, "train_transform": None}
    if not trust:
        require_trust(foreign_targets(own), folder.path)
    values |= {"dataset": own, "evaluation": asdict(card.evaluation), "trainer": values["trainer"] | {"steps": 0}}
    return Config(with_values(values, typed), choices, ()), bool(choice or places)


def _from(working_folder: str, key: str, value: Any) -> Any:
    return str(Path(working_folder, Path(value).expanduser())) if is_location(f"dataset.{key}", value) else value


def _as_in_the_run(source: Source, card: Card) -> Source:
    inputs, media = card.inputs, card.inputs.media
    if isinstance(source, FileSource):
        if media is not None and source.audio == (inputs.kind == "audio"):
            return media.source(source.listing())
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
        raise damaged(folder.metrics_file, error) from error
    if count != len(corpus.items):
        return None
    try:
        splits = divided(config, corpus)
    except UserError:
        return None
    return splits if splits.fingerprint == fingerprint else None


def _all_for_testing(corpus: Corpus, card: Card) -> Splits:
    """Or its test part, if it brings one."""
    tested = corpus.items
    if corpus.parts is not None and TEST in corpus.parts:
        tested = tested.subset(corpus.parts == TEST)
    classify = card.classifies and TEST not in corpus.trials and np.isin(tested.classes, card.classes).all()
    if not classify:
        check_scorable("classes", "test", tested, None, listed=TEST in corpus.trials)
        warn_of_overlap("test", tested, card.classes, corpus.known_as)
    return Splits("items" if classify else "classes", None, None, tested, "", corpus.trials, corpus.skipped)
