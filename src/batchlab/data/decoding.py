"""Decoding each file once, into a store that workers and runs share."""

import hashlib
import logging
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np
import torch
from filelock import BaseFileLock, FileLock, Timeout
from torch.utils.data import DataLoader, Dataset

from batchlab.data.cache import cache_folder
from batchlab.data.files import FileSource
from batchlab.data.store import Store
from batchlab.data.workers import received, worker_options
from batchlab.errors import UserError
from batchlab.progress import progress_bar

log = logging.getLogger(__name__)

CACHE_FORMAT = 1
NAME_LENGTH = 24
FILES_A_BLOCK = 64
BLOCKS_A_WORKER = 4
"""A process is not worth starting for fewer."""
SPARE_DISK_BYTES = 10**9
"""Left free for the run's own checkpoints."""


def decode_once(source: FileSource, rows: np.ndarray, cap_gb: float, workers: int) -> FileSource:
    """`source` with these rows in the cache, or `source` as it is where the cache can't hold them.

    Only files that are new or changed are decoded. Stores that were used longest ago are deleted to make room.
    """
    whole = source.decoded_bytes(rows)
    if whole > cap_gb * 1e9:
        log.info(
            f"Decoded, the data takes {whole / 1e9:.3g} GB, more than loader.cache_gb={cap_gb:g}, "
            "so each file is decoded whenever it is read."
        )
        return source
    name = hashlib.sha256(ascii((CACHE_FORMAT, source.recipe, list(map(str, source.roots)))).encode()).hexdigest()
    store, keys = Store(cache_folder() / "decoded" / name[:NAME_LENGTH]), source.keys(rows)
    try:
        with _waited_for(store):
            spans = store.spans(keys)
            if (missing := spans[:, 0] < 0).any():
                if not _make_room(store, source.decoded_bytes(rows[missing]), cap_gb):
                    # What it holds of files that have changed since may be all that is in the way.
                    if not (store.remove() and _make_room(store, whole, cap_gb)):
                        raise OSError(f"no room for {whole / 1e9:.3g} GB on the disk, or in loader.cache_gb={cap_gb:g}")
                    missing[:] = True
                store.append(_decoded(source, rows[missing], keys[missing], workers))
                spans = store.spans(keys)
            by_row = np.full((len(source), 2), -1)
            by_row[rows] = spans
            return source.backed_by(store.open(by_row))
    except OSError as error:
        warnings.warn(
            f"The cache {store.folder.parent} can't be used ({error.strerror or error}), so each file is decoded "
            "whenever it is read. Make room, point BATCHLAB_CACHE at another folder, or use loader.cache=false.",
            stacklevel=2,
        )
        return source


@contextmanager
def _waited_for(store: Store) -> Iterator[None]:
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


def _decoded(
    source: FileSource, rows: np.ndarray, keys: np.ndarray, workers: int
) -> Iterator[tuple[np.ndarray, list[bytes]]]:
    log.info(f"Decoding {len(rows):,} files into the cache")
    blocks = _Blocks(source, rows)
    workers = min(workers, len(blocks) // BLOCKS_A_WORKER)
    loader = DataLoader(
        blocks, batch_size=None, generator=torch.Generator(), **worker_options(workers if workers > 1 else 0)
    )
    done = 0
    with progress_bar("file", done, len(rows)) as show:
        for block in received(loader):
            yield keys[done : done + len(block)], block
            done += len(block)
            show(done, "")


class _Blocks(Dataset[list[bytes] | UserError]):
    def __init__(self, source: FileSource, rows: np.ndarray) -> None:
        self._source, self._rows = source, rows

    def __len__(self) -> int:
        return -(-len(self._rows) // FILES_A_BLOCK)

    def __getitem__(self, block: int) -> list[bytes] | UserError:
        rows = self._rows[block * FILES_A_BLOCK : (block + 1) * FILES_A_BLOCK]
        try:
            return [self._source.decode(row).tobytes() for row in rows.tolist()]
        except UserError as error:
            return error
