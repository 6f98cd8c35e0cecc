"""Decoding each file once, into a store that workers and runs share."""

import hashlib
import logging
import shutil
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import numpy as np
import torch
from filelock import BaseFileLock, FileLock, Timeout
from torch.utils.data import DataLoader, Dataset

from batchlab.data.cache.folder import cache_folder
from batchlab.data.cache.store import Store
from batchlab.data.encoded import EncodedSource, UnreadableError
from batchlab.system.progress import progress_bar
from batchlab.system.workers import received, worker_options

log = logging.getLogger(__name__)

CACHE_FORMAT = 1
NAME_LENGTH = 24
FILES_A_BLOCK = 64
BLOCKS_A_WORKER = 4
"""A process is not worth starting for fewer."""
SPARE_DISK_BYTES = 10**9
"""Left free for the run's own checkpoints."""
Work = Callable[[EncodedSource, int], bytes]


def decode_once(source: EncodedSource, rows: np.ndarray, cap_gb: float, workers: int) -> EncodedSource:
    """`source` with these rows in the cache, or `source` as it is where the cache can't hold them.

    Only files that are new or changed are decoded, and unreadable ones are left to `check_files`. Stores that were
    used longest ago are deleted to make room.
    """
    whole = source.kind.decoded_bytes(source, rows)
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
                if not _make_room(store, source.kind.decoded_bytes(source, rows[missing]), cap_gb):
                    # What it holds of files that have changed since may be all that is in the way.
                    if not (store.remove() and _make_room(store, whole, cap_gb)):
                        raise OSError(f"no room for {whole / 1e9:.3g} GB on the disk, or in loader.cache_gb={cap_gb:g}")
                    missing[:] = True
                log.info(f"Decoding {missing.sum():,} files into the cache")
                store.append(each_file(source, rows[missing], _decoded, workers, {}))
                spans = store.spans(keys)
            by_row = np.full((len(source), 2), -1)
            by_row[rows] = spans
            return source.read_as(source.kind, store.open(by_row)) if spans.max() > 0 else source
    except OSError as error:
        warnings.warn(
            f"The cache {store.folder.parent} can't be used ({error.strerror or error}), so each file is decoded "
            "whenever it is read. Make room, point BATCHLAB_CACHE at another folder, or use loader.cache=false.",
            stacklevel=2,
        )
        return source


def store_of(source: EncodedSource, purpose: str) -> Store:
    name = hashlib.sha256(ascii((CACHE_FORMAT, source.kind.recipe, list(map(str, source.roots)))).encode()).hexdigest()
    return Store(cache_folder() / purpose / name[:NAME_LENGTH])


@contextmanager
def waited_for(store: Store) -> Iterator[None]:
    store.folder.parent.mkdir(parents=True, exist_ok=True)
    lock = _lock_of(store)
    try:
        lock.acquire(timeout=1)
    except Timeout:
        log.info("Waiting for another run, which is decoding the same files")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _lock_of(store: Store) -> BaseFileLock:
    """The system lets go of it when its holder dies."""
    return FileLock(store.folder.with_suffix(".lock"))


def _make_room(own: Store, needed: int, cap_gb: float) -> bool:
    home = own.folder.parent
    stores = [Store(folder) for folder in home.glob("[0-9a-f]" * NAME_LENGTH)]  # Never a folder of the user's.
    others = sorted((store for store in stores if store.folder != own.folder), key=lambda store: store.last_used)

    def lacking() -> float:
        room = min(cap_gb * 1e9 - sum(store.size for store in stores), shutil.disk_usage(home).free - SPARE_DISK_BYTES)
        return needed - room

    if lacking() <= sum(store.size for store in others):
        for store in others:
            if lacking() > 0:
                with suppress(Timeout), _lock_of(store).acquire(timeout=0):
                    store.remove()
    return lacking() <= 0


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
        for block in received(loader):
            faults |= {row: cause for row, cause in block.items() if isinstance(cause, str)}
            made = {row: content for row, content in block.items() if isinstance(content, bytes)}
            yield source.keys(np.array(list(made), int)), list(made.values())
            done += len(block)
            show(done, "")


def _decoded(source: EncodedSource, row: int) -> bytes:
    return source.decode(row).tobytes()


class _Blocks(Dataset[dict[int, bytes | str]]):
    def __init__(self, source: EncodedSource, rows: np.ndarray, work: Work) -> None:
        self._source, self._rows, self._work = source, rows, work

    def __len__(self) -> int:
        return -(-len(self._rows) // FILES_A_BLOCK)

    def __getitem__(self, block: int) -> dict[int, bytes | str]:
        found: dict[int, bytes | str] = {}
        for row in self._rows[block * FILES_A_BLOCK : (block + 1) * FILES_A_BLOCK].tolist():
            try:
                found[row] = self._work(self._source, row)
            except UnreadableError as error:
                found[row] = error.cause
        return found
