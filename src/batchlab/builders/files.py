"""Decoding and checking a dataset's files before a model sees them, and leaving out those that can't be read."""

import logging
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from batchlab.config.validate import Config
from batchlab.data.cache.checking import Checked, check_files
from batchlab.data.cache.decoding import decode_once
from batchlab.data.cache.room import make_room
from batchlab.data.corpus import TEST, Corpus, EvaluationSet, Items
from batchlab.data.encoded import EncodedSource
from batchlab.data.source import Source
from batchlab.data.splits import Splits
from batchlab.errors import UserError, first_few
from batchlab.system.machine import usable_cores

log = logging.getLogger(__name__)


def without_unreadable(config: Config, corpus: Corpus) -> Corpus:
    """For `on_error=skip`. It comes before the split, which is then the one that the data would get without them."""
    if config.data.on_error != "skip":
        return corpus
    corpus = _readable(config, corpus) if len(corpus.items) else corpus
    sets, skipped = [], dict(corpus.skipped)
    for items in filter(None, (corpus.validation_set, *corpus.test_sets)):
        if items.trials is not None:
            kept = _readable(config, Corpus(items, np.full(len(items), TEST), trials={TEST: items.trials}))
            items = replace(items, **vars(kept.items))
            items = replace(items, trials=kept.trials[TEST])
            skipped |= kept.skipped
        sets.append(items)
    validation = sets.pop(0) if corpus.validation_set else None
    return replace(corpus, validation_set=validation, test_sets=sets, skipped=skipped)


def _readable(config: Config, corpus: Corpus) -> Corpus:
    source, rows = corpus.items.source, corpus.items.rows
    if not isinstance(source, EncodedSource):
        raise UserError("dataset.on_error=skip is for data in files of its own. Use dataset.on_error=stop.")
    checked = _check(config, source, rows, rows[:0] if _is_read_at_full_size(config, source) else rows)
    if not checked.faults:
        return corpus
    if len(checked.faults) == len(rows):
        checked.require_readable()
    files = first_few(f"{path} ({cause})" for path, cause in checked.causes.items())
    warnings.warn(f"Left out {len(checked.faults):,} of the {len(rows):,} files as unreadable: {files}.", stacklevel=2)
    readable = corpus.subset(~np.isin(rows, list(checked.faults)))
    for part, trials in corpus.trials.items():
        if lost := len(trials.left) - (len(readable.trials[part].left) if part in readable.trials else 0):
            if lost == len(trials.left):
                checked.require_readable(": without it, a trial list has no trials left")
            warnings.warn(
                f"That leaves out {lost:,} of a list's {len(trials.left):,} trials, so its scores don't compare "
                "with those of the whole list.",
                stacklevel=2,
            )
    return replace(readable, skipped=checked.causes)


def check_splits(config: Config, splits: Splits) -> Splits:
    """The splits, with every file that the run will read checked and decoded."""
    train, checks = splits.train if splits.train in used_parts(config, splits) else None, dict[Source, Checked]()
    for source in dict.fromkeys(items.source for items in (train, *splits.held_out) if items):
        if isinstance(source, EncodedSource):
            used = cached = rows_of(source, [train, *splits.held_out])
            if config.loader.cache and _is_read_at_full_size(config, source):
                log.info(
                    "A transform gets each image at full size, so those images are decoded whenever they are read."
                )
                cached = used[:0] if config.data.transform else rows_of(source, splits.held_out)
            checks[source] = _check(config, source, used, cached)
            checks[source].require_readable(", or skip it: dataset.on_error=skip")
            if silent := checks[source].silent:
                fault = (
                    "have no speech that dataset.vad finds" if source.kind.preprocessing.get("vad") else "are silent"
                )
                warnings.warn(
                    f"{len(silent):,} of the {len(used):,} files {fault}: {first_few(silent)}. "
                    "They tell nothing of a speaker, and all match each other. Remove them.",
                    stacklevel=2,
                )
    for items in splits.held_out:
        if train and items.source in checks and train.source in checks:
            _warn_of_leaks(items, checks[items.source].copies(items.rows, checks[train.source], train.rows))
    return splits.read_from({source: checked.source for source, checked in checks.items()})


def used_parts(config: Config, splits: Splits) -> list[Items]:
    uses_train = config.trainer.trains or splits.by == "items" or config.evaluation.needs_reference
    return [*([splits.train] if uses_train and splits.train else []), *splits.held_out]


def workers_for_files(config: Config) -> int:
    return usable_cores() if config.loader.workers == "auto" else config.loader.workers


def check_source(config: Config, source: EncodedSource) -> EncodedSource:
    """The same for files that are not the dataset's, such as noises."""
    checked = _check(config, source, np.arange(len(source)), np.arange(len(source)))
    checked.require_readable()
    return checked.source


def _check(config: Config, source: EncodedSource, rows: np.ndarray, cached: np.ndarray) -> Checked:
    settings, workers = config.loader, workers_for_files(config)
    with suppress(OSError):  # An archive may just have been unpacked.
        make_room(source, 0, settings.cache_gb)
    if settings.cache and len(cached):
        source = decode_once(source, cached, settings.cache_gb, workers)
    return check_files(source, rows, workers)


def _is_read_at_full_size(config: Config, source: EncodedSource) -> bool:
    return source.kind.transform_skips_cache and bool(config.data.transform or config.data.train_transform)


def rows_of(source: Source, parts: Sequence[Items | None]) -> np.ndarray:
    used = np.zeros(len(source), bool)
    for items in parts:
        if items and items.source is source:
            used[items.rows] = True
    return np.flatnonzero(used)


def _warn_of_leaks(items: EvaluationSet, copies: Sequence[str]) -> None:
    if copies:
        warnings.warn(
            f"The training data has copies of {len(copies):,} of the {len(items):,} {items.name} files: "
            f"{first_few(copies)}. That leak makes the {items.name} scores optimistic.",
            stacklevel=3,
        )
