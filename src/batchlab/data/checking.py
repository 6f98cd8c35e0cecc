"""Decoding and checking a dataset's items before they are split, and leaving out files that can't be read."""

import logging
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from batchlab.data.cache.checking import Checked, check_files, digest_files
from batchlab.data.cache.decoding import decode_once
from batchlab.data.cache.room import make_room
from batchlab.data.contents import Contents, array_digests, find_copies
from batchlab.data.corpus import TEST, Corpus, Items, LeftOut
from batchlab.data.encoded import EncodedSource
from batchlab.data.files import FileSource
from batchlab.data.request import DataRequest
from batchlab.data.source import Digests, Source
from batchlab.data.splits import Splits
from batchlab.errors import UserError, first_few

log = logging.getLogger(__name__)

WORTH_WORKERS = 5000
"""The size of a user's own dataset above which worker processes read it for its digests."""


def without_unreadable(corpus: Corpus, request: DataRequest) -> Corpus:
    """Leave out unreadable files if `on_error=skip`. The split is then what the data would get without them."""
    if request.settings.on_error != "skip":
        return corpus
    corpus = _drop_unreadable(request, corpus) if len(corpus.items) else corpus
    sets, skipped = [], dict(corpus.skipped)
    for items in corpus.named_sets:
        if items.trials is not None:
            kept = _drop_unreadable(request, Corpus(items, np.full(len(items), TEST), trials={TEST: items.trials}))
            items = replace(items, **vars(kept.items))
            items = replace(items, trials=kept.trials[TEST])
            skipped |= kept.skipped
        sets.append(items)
    validation = sets.pop(0) if corpus.validation_set else None
    return replace(corpus, validation_set=validation, test_sets=sets, skipped=skipped)


def _drop_unreadable(request: DataRequest, corpus: Corpus) -> Corpus:
    source, indices = corpus.items.source, corpus.items.indices
    if not isinstance(source, EncodedSource):
        raise UserError("dataset.on_error=skip is for data in files of its own. Use dataset.on_error=stop.")
    checked = _check(request, source, indices, cache=not _is_read_at_full_size(request, source))
    if not checked.faults:
        return corpus
    if len(checked.faults) == len(indices):
        checked.require_readable()
    files = first_few(f"{path} ({cause})" for path, cause in checked.causes.items())
    warnings.warn(
        f"Left out {len(checked.faults):,} of the {len(indices):,} files as unreadable.\n  {files}", stacklevel=2
    )
    readable = corpus.subset(~np.isin(indices, list(checked.faults)))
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


def read_contents(corpus: Corpus, request: DataRequest, wanted: np.ndarray | None = None) -> tuple[Corpus, Contents]:
    """Check and decode the items, and find their copies. The corpus that is returned reads from the cache.

    Args:
        wanted: A mask of the corpus's own items, where the others are of no use.
    """
    sets = [corpus.items if wanted is None or wanted.all() else corpus.items.subset(wanted), *corpus.named_sets]
    sources, digests = dict[Source, Source](), dict[Source, Digests]()
    for source in dict.fromkeys(items.source for items in sets):
        if isinstance(source, EncodedSource):
            full_size = _is_read_at_full_size(request, source)
            if full_size and request.loader.cache:
                log.info(
                    "A transform gets each image at full size, so those images are decoded whenever they are read."
                )
            checked = _check(request, source, used_indices(source, sets), cache=not full_size)
            checked.require_readable(", or skip it: dataset.on_error=skip")
            sources[source], digests[checked.source] = checked.source, _with_file_digests(request, checked)
        else:
            digests[source] = _array_digests(request, source)
    corpus = corpus.read_from(sources)
    near = "near_copies" in request.settings.keep_together and request.settings.split_version > 1
    return corpus, find_copies(corpus.sets, digests, near)


def with_held_out_cached(splits: Splits, request: DataRequest) -> Splits:
    """Cache the held-out items, where only training items get a transform at full size and so can't be cached."""
    if request.settings.transform or not request.loader.cache:
        return splits
    cached = {
        source: decode_once(source, used_indices(source, splits.held_out), request.loader.cache_gb, request.workers)
        for source in dict.fromkeys(items.source for items in splits.held_out)
        if isinstance(source, EncodedSource) and _is_read_at_full_size(request, source)
    }
    return splits.read_from(dict[Source, Source](cached.items()))


def check_source(request: DataRequest, source: EncodedSource) -> EncodedSource:
    """Check and decode files that are not the dataset's, such as noises."""
    checked = _check(request, source, np.arange(len(source)), cache=True)
    checked.require_readable()
    return checked.source


def _check(request: DataRequest, source: EncodedSource, indices: np.ndarray, cache: bool) -> Checked:
    settings, workers = request.loader, request.workers
    with suppress(OSError):  # An archive may just have been unpacked.
        make_room(source, 0, settings.cache_gb)
    if settings.cache and cache and len(indices):
        source = decode_once(source, indices, settings.cache_gb, workers)
    return check_files(source, indices, workers)


def _with_file_digests(request: DataRequest, checked: Checked) -> Digests:
    source, digests = checked.source, checked.digests
    if not isinstance(source, FileSource) or source.file_numbers is not None:
        return digests
    files, indices = np.zeros(len(source), np.uint64), np.flatnonzero(digests.exact)
    files[indices] = digest_files(source, indices, request.workers).view("<u8")[::2]
    return digests._replace(files=files)


def _array_digests(request: DataRequest, source: Source) -> Digests:
    workers = request.workers if source.slow and len(source) > WORTH_WORKERS else 0
    if source not in request.cache.digests:
        request.cache.digests[source] = array_digests(source, workers)
    return request.cache.digests[source]


def _is_read_at_full_size(request: DataRequest, source: EncodedSource) -> bool:
    return source.modality.transform_skips_cache and bool(
        request.settings.transform or request.settings.train_transform
    )


def used_indices(source: Source, parts: Sequence[Items | LeftOut]) -> np.ndarray:
    """Return the indices in a source of all the items that these parts have."""
    used = np.zeros(len(source), bool)
    for items in parts:
        if items.source is source:
            used[items.indices] = True
    return np.flatnonzero(used)
