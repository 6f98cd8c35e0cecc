"""The cache folder, which holds what batchlab can make again. Nothing is ever written beside the data."""

import hashlib
import json
import logging
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from batchlab.errors import UserError
from batchlab.system.files import write_atomically
from batchlab.system.locks import lock_open_file

log = logging.getLogger(__name__)

SECTIONS = ("decoded", "checked", "hashed", "indexes", "unpacked", "copies")
"""The folders that hold anything of the user's data."""
_in_use: dict[Path, BinaryIO] = {}


def cache_folder() -> Path:
    if chosen := os.environ.get("BATCHLAB_CACHE"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "batchlab"


def make_cache_private() -> None:
    """Make the cache, or an older one, its owner's alone: decoded faces and voices are biometric data.

    `BATCHLAB_CACHE` may name a folder that has other uses, so only batchlab's own folders in it are changed.
    """
    cache_folder().mkdir(0o700, parents=True, exist_ok=True)
    for folder in (cache_folder() / name for name in SECTIONS):
        with suppress(OSError):
            if folder.stat().st_mode & 0o077:
                folder.chmod(0o700)


def ensure_cached(name: str, build: Callable[[Path], None]) -> Path:
    """Return the cache's folder `name`, which `build` fills on first use, and again if its files have changed.

    The folder appears by one rename, so neither a kill nor a second builder can leave it half made. It is safe from
    eviction until `release_folders`.
    """
    entry = CachedFolder(cache_folder() / name)
    if entry.folder.is_dir() and not entry.is_intact():
        log.info(f"{entry.folder} has been changed in the cache, and is made again.")
        shutil.rmtree(entry.folder, ignore_errors=True)
    if not entry.folder.is_dir():
        _build(entry, build)
    hold_folders([entry.folder])
    return entry.folder


def hold_folders(folders: Iterable[Path]) -> None:
    for folder in folders:
        with suppress(OSError):  # A cache may be another user's.
            CachedFolder(folder).hold()


def held_folders() -> list[Path]:
    return list(_in_use)


def release_folders() -> None:
    while _in_use:
        _in_use.popitem()[1].close()


class CachedFolder:
    """A folder in the cache. Its `manifest` has its size and a digest of its listing, and is touched on each use."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.manifest = folder, folder.with_name(f"{folder.name}.manifest")

    @property
    def size(self) -> int:
        return int((self._read_manifest() or self._survey())["bytes"]) if self.folder.is_dir() else 0

    @property
    def last_used(self) -> float:
        return self.manifest.stat().st_mtime if self.manifest.exists() else 0.0

    def is_intact(self) -> bool:
        return not self.manifest.exists() or self._read_manifest() == self._survey()

    def hold(self) -> None:
        if self._read_manifest() is None:
            write_atomically(self.manifest, json.dumps(self._survey()))
        if (earlier := _in_use.pop(self.folder, None)) is not None:
            earlier.close()
        _in_use[self.folder] = file = self.manifest.open("rb")
        lock_open_file(file, shared=True)
        self.manifest.touch()

    def remove(self) -> bool:
        """Delete the folder unless a process is using it, and return True if it is gone."""
        try:
            with self.manifest.open("ab") as file:
                lock_open_file(file, shared=False)
            self.manifest.unlink()
            doomed = Path(tempfile.mkdtemp(prefix=".removed.", dir=self.folder.parent))
            self.folder.rename(doomed / "old")  # A kill must not leave half a folder under its name.
        except OSError:
            return False
        shutil.rmtree(doomed, ignore_errors=True)
        return True

    def _read_manifest(self) -> dict[str, int | str] | None:
        with suppress(OSError, ValueError, KeyError, TypeError):
            recorded = json.loads(self.manifest.read_bytes())
            return {"bytes": int(recorded["bytes"]), "listing": recorded["listing"]}
        return None

    def _survey(self) -> dict[str, int | str]:
        """Measure the folder and digest its listing, without the hidden files that a file manager may add."""
        digest, size, top = hashlib.sha256(), 0, os.fsencode(self.folder)
        for place, folders, files in os.walk(top):
            folders.sort()
            for name in sorted(name for name in files if not name.startswith(b".")):
                status = os.lstat(path := place + os.fsencode(os.sep) + name)
                digest.update(b"%s\0%d %d\0" % (path[len(top) :], status.st_size, status.st_ctime_ns))
                size += status.st_size
        return {"bytes": size, "listing": digest.hexdigest()}


def _build(entry: CachedFolder, build: Callable[[Path], None]) -> None:
    folder, temporary = entry.folder, None
    try:
        make_cache_private()
        folder.parent.mkdir(0o700, exist_ok=True)
        entry.manifest.unlink(missing_ok=True)
        temporary = Path(tempfile.mkdtemp(prefix=f".{folder.name}.", dir=folder.parent))
        (temporary / "new").mkdir(0o700)
        build(temporary / "new")
        (temporary / "new").rename(folder)
    except OSError as error:
        if not folder.is_dir():
            raise UserError(
                f"{folder} can't be written ({error.strerror}). Make room, or set the environment variable "
                "BATCHLAB_CACHE to another folder."
            ) from error
    finally:
        if temporary is not None:
            shutil.rmtree(temporary, ignore_errors=True)
