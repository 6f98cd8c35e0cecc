"""Decoding each file once, into a store that workers and runs share."""

import logging
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader

from batchlab.data.cache.room import locate_store, lock_store, make_room
from batchlab.data.encoded import EncodedSource, UnreadableError
from batchlab.system.progress import progress_bar
from batchlab.system.workers import receive_batches, worker_options

log = logging.getLogger(__name__)

FILES_A_BLOCK = 64
BLOCKS_A_WORKER = 4
"""The least work for which a worker process is worth starting."""
Work = Callable[[EncodedSource, int], bytes]


def decode_once(source: EncodedSource, indices: np.ndarray, cap_gb: float, workers: int) -> EncodedSource:
    """Return `source` with these items in the cache, or unchanged if the cache can't hold them.

    Only files that are new or changed are decoded, and unreadable ones are left to `check_files`. Stores that were
    used longest ago are deleted to make room.
    """
    whole = source.modality.decoded_bytes(source, indices)
    if whole > cap_gb * 1e9:
        log.info(
            f"Decoded, the data takes {whole / 1e9:.3g} GB, more than loader.cache_gb={cap_gb:g}, "
            "so each file is decoded whenever it is read."
        )
        return source
    store, keys = locate_store(source, "decoded"), source.keys(indices)
    try:
        with lock_store(store):
            spans = store.find_spans(keys)
            if (missing := spans[:, 0] < 0).any():
                if not make_room(source, source.modality.decoded_bytes(source, indices[missing]), cap_gb):
                    # The store's old versions of changed files may be all that is in the way.
                    if not (store.remove() and make_room(source, whole, cap_gb)):
                        raise OSError(f"no room for {whole / 1e9:.3g} GB on the disk, or in loader.cache_gb={cap_gb:g}")
                    missing[:] = True
                log.info(f"Decoding {missing.sum():,} files into the cache")
                store.append(process_files(source, indices[missing], _decode, workers, {}))
                spans = store.find_spans(keys)
            by_index = np.full((len(source), 2), -1, np.int64)
            by_index[indices] = spans
            return source.read_as(source.modality, store.open(by_index)) if spans.max() > 0 else source
    except OSError as error:
        warnings.warn(
            f"The cache can't be used ({error.strerror or error}), so each file is decoded "
            "whenever it is read. Make room, point BATCHLAB_CACHE at another folder, or use loader.cache=false."
            f"\n  {store.folder.parent}",
            stacklevel=2,
        )
        return source


def process_files(
    source: EncodedSource, indices: np.ndarray, work: Work, workers: int, faults: dict[int, str]
) -> Iterator[tuple[np.ndarray, list[bytes]]]:
    """Yield blocks of keys and what `work` makes of their files. Add unreadable files to `faults`, by index."""
    blocks: Any = source.blocks(indices, FILES_A_BLOCK)
    workers = min(workers, len(blocks) // BLOCKS_A_WORKER)
    options = worker_options(workers if workers > 1 else 0)
    process: Any = partial(_process_block, source, work)
    loader = DataLoader(blocks, batch_size=None, collate_fn=process, generator=torch.Generator(), **options)
    done = 0
    with progress_bar("file", done, len(indices)) as show:
        for block in receive_batches(loader):
            faults |= {index: cause for index, cause in block.items() if isinstance(cause, str)}
            made = {index: content for index, content in block.items() if isinstance(content, bytes)}
            yield source.keys(np.array(list(made), int)), list(made.values())
            done += len(block)
            show(done, "")


def _decode(source: EncodedSource, index: int) -> bytes:
    return source.decode(index).tobytes()


def _process_block(source: EncodedSource, work: Work, block: np.ndarray) -> dict[int, bytes | str]:
    """Return, by index, what `work` makes of each item, or the cause if the item is unreadable."""
    found: dict[int, bytes | str] = {}
    source = source.reading(block)
    for index in block.tolist():
        try:
            found[index] = work(source, index)
        except UnreadableError as error:
            found[index] = error.cause
    return found
