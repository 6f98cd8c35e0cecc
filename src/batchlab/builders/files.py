"""Decoding and checking a dataset's items before they are split, and leaving out files that can't be read."""

import logging
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from batchlab.config.validate import Config
from batchlab.data.cache.checking import Checked, check_files, content_digests
from batchlab.data.cache.decoding import decode_once
from batchlab.data.cache.room import make_room
from batchlab.data.contents import Contents, array_digests, find_copies
from batchlab.data.corpus import TEST, Corpus, Items, LeftOut
from batchlab.data.encoded import EncodedSource
from batchlab.data.files import FileSource
from batchlab.data.source import Digests, Source
from batchlab.data.splits import Splits
from batchlab.errors import UserError, first_few
from batchlab.system.cache import SweepCache
from batchlab.system.machine import usable_cores

log = logging.getLogger(__name__)

WORTH_WORKERS = 5000
"""Items of a user's own dataset."""


def without_unreadable(config: Config, corpus: Corpus) -> Corpus:
    """For `on_error=skip`. It comes before the split, which is then the one that the data would get without them."""
    if config.data.on_error != "skip":
        return corpus
    corpus = _readable(config, corpus) if len(corpus.items) else corpus
    sets, skipped = [], dict(corpus.skipped)
    for items in corpus.named_sets:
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
    checked = _check(config, source, rows, cache=not _is_read_at_full_size(config, source))
    if not checked.faults:
        return corpus
    if len(checked.faults) == len(rows):
        checked.require_readable()
    files = first_few(f"{path} ({cause})" for path, cause in checked.causes.items())
    warnings.warn(
        f"Left out {len(checked.faults):,} of the {len(rows):,} files as unreadable.\n  {files}", stacklevel=2
    )
    readable = corpus.subset(~np.isin(rows, list(checked.faults)))
    for part, trials in corpus.trials.items():
        if lost := len(trials.left) - (len(readable.trials[part].left) if part in readable.trials else 0):
            if lost == len(trials.left):
                checked.require_readable(": without it, a trial list has no trials left")
            warnings.warn(
                f"Unreadable files leave out {lost:,} of a list's {len(trials.left):,} trials, so its scores don't "
                "compare with those of the whole list.",
                stacklevel=2,
            )
    return replace(readable, skipped=checked.causes)


def read_contents(
    config: Config, corpus: Corpus, wanted: np.ndarray | None = None, cache: SweepCache | None = None
) -> tuple[Corpus, Contents]:
    """Check and decode the items, and find their copies. The corpus that is returned reads from the cache.

    Args:
        wanted: A mask of the corpus's own items, where the others are of no use.
    """
    sets = [corpus.items if wanted is None or wanted.all() else corpus.items.subset(wanted), *corpus.named_sets]
    sources, digests = dict[Source, Source](), dict[Source, Digests]()
    for source in dict.fromkeys(items.source for items in sets):
        if isinstance(source, EncodedSource):
            full_size = _is_read_at_full_size(config, source)
            if full_size and config.loader.cache:
                log.info(
                    "A transform gets each image at full size, so those images are decoded whenever they are read."
                )
            checked = _check(config, source, rows_of(source, sets), cache=not full_size)
            checked.require_readable(", or skip it: dataset.on_error=skip")
            sources[source], digests[checked.source] = checked.source, _with_files(config, checked)
        else:
            digests[source] = _array_digests(config, source, cache or SweepCache())
    corpus = corpus.read_from(sources)
    near = "near_copies" in config.data.keep_together and config.data.split_version > 1
    return corpus, find_copies(corpus.sets, digests, near)


def with_held_out_cached(config: Config, splits: Splits) -> Splits:
    """Where only training items get a transform at full size, the others can still come from the cache."""
    if config.data.transform or not config.loader.cache:
        return splits
    cached = {
        source: decode_once(source, rows_of(source, splits.held_out), config.loader.cache_gb, workers_for_files(config))
        for source in dict.fromkeys(items.source for items in splits.held_out)
        if isinstance(source, EncodedSource) and _is_read_at_full_size(config, source)
    }
    return splits.read_from(dict[Source, Source](cached.items()))


def used_parts(config: Config, splits: Splits) -> list[Items]:
    uses_train = config.trainer.trains or splits.by == "items" or config.evaluation.needs_reference
    return [*([splits.train] if uses_train and splits.train else []), *splits.held_out]


def workers_for_files(config: Config) -> int:
    return usable_cores() if config.loader.workers == "auto" else config.loader.workers


def check_source(config: Config, source: EncodedSource) -> EncodedSource:
    """Check and decode files that are not the dataset's, such as noises."""
    checked = _check(config, source, np.arange(len(source)), cache=True)
    checked.require_readable()
    return checked.source


def _check(config: Config, source: EncodedSource, rows: np.ndarray, cache: bool) -> Checked:
    settings, workers = config.loader, workers_for_files(config)
    with suppress(OSError):  # An archive may just have been unpacked.
        make_room(source, 0, settings.cache_gb)
    if settings.cache and cache and len(rows):
        source = decode_once(source, rows, settings.cache_gb, workers)
    return check_files(source, rows, workers)


def _with_files(config: Config, checked: Checked) -> Digests:
    source, digests = checked.source, checked.digests
    if not isinstance(source, FileSource) or source.file_numbers is not None:
        return digests
    files, rows = np.zeros(len(source), np.uint64), np.flatnonzero(digests.exact)
    files[rows] = content_digests(source, rows, workers_for_files(config)).view("<u8")[::2]
    return digests._replace(files=files)


def _array_digests(config: Config, source: Source, cache: SweepCache) -> Digests:
    workers = workers_for_files(config) if source.slow and len(source) > WORTH_WORKERS else 0
    if source not in cache.digests:
        cache.digests[source] = array_digests(source, workers)
    return cache.digests[source]


def _is_read_at_full_size(config: Config, source: EncodedSource) -> bool:
    return source.modality.transform_skips_cache and bool(config.data.transform or config.data.train_transform)


def rows_of(source: Source, parts: Sequence[Items | LeftOut]) -> np.ndarray:
    used = np.zeros(len(source), bool)
    for items in parts:
        if items.source is source:
            used[items.rows] = True
    return np.flatnonzero(used)
