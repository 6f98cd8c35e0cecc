"""Locating and locking the stores, and deleting old entries to keep the cache under its cap."""

import hashlib
import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from batchlab.data.cache.folder import CachedFolder, cache_folder, make_cache_private
from batchlab.data.cache.store import Store
from batchlab.data.encoded import EncodedSource

log = logging.getLogger(__name__)

CACHE_FORMAT = 2
NAME_LENGTH = 24
SPARE_DISK_BYTES = 10**9
"""The space that is left free for the run's own checkpoints."""


def locate_store(source: EncodedSource, purpose: str, recipe: str | None = None) -> Store:
    """Return a source's store. `recipe` names all that the arrays depend on but the files: by default, decoding."""
    name = ascii((CACHE_FORMAT, recipe or source.modality.recipe, list(map(str, source.roots))))
    return Store(cache_folder() / purpose / hashlib.sha256(name.encode()).hexdigest()[:NAME_LENGTH])


@contextmanager
def lock_store(store: Store) -> Iterator[None]:
    """Lock and verify a store for the length of the block."""
    make_cache_private()
    store.folder.parent.mkdir(0o700, exist_ok=True)
    lock = _make_lock(store.folder)
    try:
        lock.acquire(timeout=1)
    except Timeout:
        log.info("Waiting for another run, which is decoding the same files")
        lock.acquire()
    try:
        if corrupt := store.verify():
            log.info(f"{corrupt:,} entries of the cache's {store.folder} are corrupt, and are made again.")
        yield
    finally:
        lock.release()


def make_room(source: EncodedSource, needed: int, cap_gb: float) -> bool:
    """Delete the stores and unpacked archives that were used longest ago, until `needed` more bytes fit.

    An archive that `source` reads has to stay, so it is not counted.
    """
    own, home = locate_store(source, "decoded"), cache_folder()
    # The patterns never match a folder of the user's.
    entries: list[Store | CachedFolder] = [Store(path) for path in home.glob("decoded/" + "[0-9a-f]" * NAME_LENGTH)]
    for path in home.glob("unpacked/*-" + "[0-9a-f]" * 12):
        if not any(root.is_relative_to(path) for root in source.roots):
            entries.append(CachedFolder(path))
    sizes = {entry.folder: entry.size for entry in entries}
    others = sorted((entry for entry in entries if entry.folder != own.folder), key=lambda entry: entry.last_used)

    def measure_shortfall() -> float:
        on_disk = needed - (shutil.disk_usage(home).free - SPARE_DISK_BYTES) if needed else 0
        return max(needed + sum(sizes.values()) - cap_gb * 1e9, on_disk)

    if not needed or measure_shortfall() <= sum(sizes[entry.folder] for entry in others):
        for entry in others:
            if measure_shortfall() > 0:
                with suppress(Timeout), _make_lock(entry.folder).acquire(timeout=0):
                    if entry.remove():
                        sizes[entry.folder] = 0
    return measure_shortfall() <= 0


def _make_lock(folder: Path) -> BaseFileLock:
    """Return a folder's lock, which the system releases if its holder dies."""
    return FileLock(f"{folder}.lock", mode=0o600)
