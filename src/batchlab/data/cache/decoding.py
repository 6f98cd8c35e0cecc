"""Decoding each file once, into a store that workers and runs share."""

import logging
import warnings
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from batchlab.data.cache.room import make_room, store_of, waited_for
from batchlab.data.encoded import EncodedSource, UnreadableError
from batchlab.system.progress import progress_bar
from batchlab.system.workers import receive_batches, worker_options

log = logging.getLogger(__name__)

FILES_A_BLOCK = 64
BLOCKS_A_WORKER = 4
"""A process is not worth starting for fewer."""
Work = Callable[[EncodedSource, int], bytes]


def decode_once(source: EncodedSource, rows: np.ndarray, cap_gb: float, workers: int) -> EncodedSource:
    """`source` with these rows in the cache, or `source` as it is where the cache can't hold them.

    Only files that are new or changed are decoded, and unreadable ones are left to `check_files`. Stores that were
    used longest ago are deleted to make room.
    """
    whole = source.modality.decoded_bytes(source, rows)
    if whole > cap_gb * 1e9:
        log.info(
            f"Decoded, the data takes {whole / 1e9:.3g} GB, more than loader.cache_gb={cap_gb:g}, "
            "so each file is decoded whenever it is read."
        )
        return source
    store, keys = store_of(source, "decoded"), source.keys(rows)
    try:
        with waited_for(store):
            spans = store.spans(keys)
            if (missing := spans[:, 0] < 0).any():
                if not make_room(source, source.modality.decoded_bytes(source, rows[missing]), cap_gb):
                    # What it holds of files that have changed since may be all that is in the way.
                    if not (store.remove() and make_room(source, whole, cap_gb)):
                        raise OSError(f"no room for {whole / 1e9:.3g} GB on the disk, or in loader.cache_gb={cap_gb:g}")
                    missing[:] = True
                log.info(f"Decoding {missing.sum():,} files into the cache")
                store.append(each_file(source, rows[missing], _decoded, workers, {}))
                spans = store.spans(keys)
            by_row = np.full((len(source), 2), -1, np.int64)
            by_row[rows] = spans
            return source.read_as(source.modality, store.open(by_row)) if spans.max() > 0 else source
    except OSError as error:
        warnings.warn(
            f"The cache can't be used ({error.strerror or error}), so each file is decoded "
            "whenever it is read. Make room, point BATCHLAB_CACHE at another folder, or use loader.cache=false."
            f"\n  {store.folder.parent}",
            stacklevel=2,
        )
        return source


def each_file(
    source: EncodedSource, rows: np.ndarray, work: Work, workers: int, faults: dict[int, str]
) -> Iterator[tuple[np.ndarray, list[bytes]]]:
    """Blocks of keys, and what `work` makes of their files. An unreadable file's row and cause go to `faults`."""
    blocks = _Blocks(source, rows, work)
    workers = min(workers, len(blocks) // BLOCKS_A_WORKER)
    loader = DataLoader(
        blocks, batch_size=None, generator=torch.Generator(), **worker_options(workers if workers > 1 else 0)
    )
    done = 0
    with progress_bar("file", done, len(rows)) as show:
        for block in receive_batches(loader):
            faults |= {row: cause for row, cause in block.items() if isinstance(cause, str)}
            made = {row: content for row, content in block.items() if isinstance(content, bytes)}
            yield source.keys(np.array(list(made), int)), list(made.values())
            done += len(block)
            show(done, "")


def _decoded(source: EncodedSource, row: int) -> bytes:
    return source.decode(row).tobytes()


class _Blocks(Dataset[dict[int, bytes | str]]):
    def __init__(self, source: EncodedSource, rows: np.ndarray, work: Work) -> None:
        self._source, self._blocks, self._work = source, source.blocks(rows, FILES_A_BLOCK), work

    def __len__(self) -> int:
        return len(self._blocks)

    def __getitem__(self, block: int) -> dict[int, bytes | str]:
        found: dict[int, bytes | str] = {}
        source = self._source.reading(self._blocks[block])
        for row in self._blocks[block].tolist():
            try:
                found[row] = self._work(source, row)
            except UnreadableError as error:
                found[row] = error.cause
        return found
