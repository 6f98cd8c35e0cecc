"""The way from a dataset's corpus to its held-out items, for a run and for a trained model alike."""

import logging
import warnings
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from batchlab.data.checking import read_contents, without_unreadable
from batchlab.data.classes import with_settled_names, without_unlabelled
from batchlab.data.contents import Contents
from batchlab.data.corpus import TEST, TRAIN, VALIDATION, Corpus, Items
from batchlab.data.files import FileSource
from batchlab.data.formats.entry import ListOptions
from batchlab.data.holding_out import ValidationDraw
from batchlab.data.pair_splits import split_pairs
from batchlab.data.request import DataRequest
from batchlab.data.source import spread_indices
from batchlab.data.splits import Safeguards, Splits, split_corpus, split_kind
from batchlab.data.test_sets import Tables, with_named_sets
from batchlab.errors import UserError
from batchlab.options.wording import qualify_errors

log = logging.getLogger(__name__)


def prepare_corpus(corpus: Corpus, request: DataRequest, options: ListOptions, tables: Tables) -> Corpus:
    """Apply the common `dataset` settings to a corpus: its modality's, its labels', and its further test sets.

    Args:
        options: How the dataset's lists are read, which holds for the lists of test sets too.
        tables: The dataset's own tables, whose ids a test set may use.
    """
    settings, source = request.settings, corpus.items.source
    unwanted = not (settings.validation_path or settings.validation_share) or settings.validates_on_pairs
    if unwanted and corpus.parts is not None and 0 < (corpus.parts == VALIDATION).sum() < len(corpus.parts):
        log.info("The data's own validation part is used for nothing.")
        corpus = corpus.subset(corpus.parts != VALIDATION)

    if request.modality is not None:
        request.modality.check_keys("dataset", settings)
        source = request.modality.adopt(source)
    elif (modality := source.modality.configure("dataset", settings)) != source.modality:
        source = source.read_as(modality)
    corpus = replace(corpus, items=replace(corpus.items, source=source))

    if settings.split_version > 1 and len(corpus.items):
        with qualify_errors("dataset", ["ambiguous_labels"]):
            corpus = with_settled_names(without_unlabelled(corpus), settings.ambiguous_labels)
    if corpus.judgements is not None and (settings.test_set_paths or settings.validates_on_pairs):
        raise UserError("dataset.test_sets and .bin files are for data with classes. Use dataset.test_path=FILE.")
    corpus = with_named_sets(corpus, settings, options, tables)

    def cut(items: Any) -> Any:
        return replace(items, source=items.source.modality.cut_items(items.source, settings))

    corpus = replace(corpus, items=cut(corpus.items), test_sets=list(map(cut, corpus.test_sets)))
    return without_unreadable(corpus, request)


def hold_out(corpus: Corpus, request: DataRequest) -> Splits:
    """Check the items that are needed, find their copies, and divide them into parts that do not leak."""
    if corpus.judgements is not None:
        return _split(*read_contents(corpus, request), request)
    if request.tests_all:
        corpus, request = _all_for_testing(corpus, request)
    wanted = None if _needs_training_items(corpus, request) else corpus.given_parts != TRAIN
    return _split(*read_contents(corpus, request, wanted), request)


def training_labels(corpus: Corpus, request: DataRequest) -> Items | None:
    """Return the training items as far as the labels tell, without reading any. Copies are still among them."""
    return _split(corpus, Contents.unknown(sum(map(len, corpus.sets))), request).train


def _split(corpus: Corpus, contents: Contents, request: DataRequest) -> Splits:
    settings, guards = request.settings, None
    if corpus.judgements is not None:
        with qualify_errors("dataset", [*asdict(settings), "test_path", "corpus"]):
            return split_pairs(corpus, contents, settings, request.trained, request.tests_all)
    if settings.validation_documents != type(settings).validation_documents:
        raise UserError("dataset.validation_documents is for data with pairs, and this has classes. Leave it out.")
    if settings.split_version > 1:
        guards = Safeguards(contents, "recordings" in settings.keep_together, settings.shared_names, request.trained)
    with qualify_errors("dataset", asdict(settings)):
        like_test = guards is not None and settings.validation_like_test
        draw = ValidationDraw(settings.validation_seed, settings.cv_folds, settings.cv_fold, like_test)
        shares = settings.validation_share, settings.test
        return split_corpus(corpus, settings.split, settings.split_seed, *shares, draw, guards, request.tests_all)


def _needs_training_items(corpus: Corpus, request: DataRequest) -> bool:
    """Return False where a model is only scored on parts that come with the data. Training items may be millions."""
    parts, settings = corpus.given_parts, request.settings
    draws = (TEST not in parts and not corpus.test_sets) or (settings.validation_share and VALIDATION not in parts)
    uses = request.trains or request.needs_reference or split_kind(corpus, settings.split) == "items"
    return bool(draws or uses or (parts == TRAIN).all())


def _all_for_testing(corpus: Corpus, request: DataRequest) -> tuple[Corpus, DataRequest]:
    """Make the whole corpus the test part, unless it brings one. Training items stay only for a new reference."""
    parts = corpus.given_parts
    parts = parts if TEST in parts else np.full(len(parts), TEST)
    tested = corpus.items.classes[np.unique(corpus.items.labels[parts == TEST])]
    known = request.known_classes
    classifies = bool(known and len(parts) and TEST not in corpus.trials and np.isin(tested, known).all())
    if classifies and request.trained and not len(request.trained.items):
        warnings.warn(
            "The run has no record of its training items, so any that are among these can't be left out, and would "
            "make the scores optimistic.",
            stacklevel=2,
        )
    needs_train = (classifies or request.needs_reference) and not request.has_reference
    corpus = replace(corpus, parts=parts, conventional=False, validation_set=None)
    if not (used := (parts == TEST) | ((parts == TRAIN) & needs_train)).all():
        corpus = corpus.subset(used)
    if isinstance(source := corpus.items.source, FileSource) and source.modality is request.modality:
        source.modality.check_items(source, corpus.items.indices[list(spread_indices(len(corpus.items)))].tolist())
    undrawn: dict[str, Any] = {"validation": None, "validation_seed": None, "cv_folds": None, "cv_fold": 0}
    settings = replace(request.settings, split="items" if classifies else "classes", **undrawn)
    return corpus, replace(request, settings=settings)
