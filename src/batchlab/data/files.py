"""Sources whose rows are files."""

import copy
import hashlib
import os
from abc import abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np

from batchlab.data.cache.store import KEY_BYTES, Stored
from batchlab.data.corpus import Source, spread_rows
from batchlab.data.listing import composed
from batchlab.errors import UserError

Listing = Sequence[tuple[Path, Sequence[str]]]
"""For each root folder, the paths below it."""
STAMP = np.dtype([("key", f"S{KEY_BYTES}"), ("size", "<i8")])


class UnreadableError(UserError):
    """A file that can't be decoded, with its `cause` alone for a list of such files."""

    def __init__(self, message: str, cause: str = "") -> None:
        super().__init__(message)
        self.cause = cause


def unreadable(path: Path, noun: str, cause: str) -> UnreadableError:
    """Decoders say little of a file that is missing or empty, so that is looked into first."""
    try:
        with path.open("rb") as file:
            cause = cause if file.read(1) else "it is empty"
    except FileNotFoundError:
        cause = "it is a link to nothing" if path.is_symlink() else "there is no such file"
    except OSError as error:
        cause = error.strerror or cause
    return UnreadableError(f"{path} can't be read as {noun} ({cause}). Repair it, or leave it out.", cause)


class FileSource(Source):
    """Files that take work to decode, and whose decoded form the cache can keep."""

    def __init__(self, files: Listing) -> None:
        self.roots = [root for root, _ in files]
        self.stored: Stored | None = None
        self._root_ends = np.cumsum([len(names) for _, names in files])
        # One array rather than a list of strings, whose reference counts would copy it into every worker.
        self._names = np.array([os.fsencode(name) for _, names in files for name in names])

    @property
    @abstractmethod
    def recipe(self) -> str:
        """All that `decode` depends on but the file. Change it whenever `decode` changes."""

    @abstractmethod
    def decode(self, row: int) -> np.ndarray: ...

    @abstractmethod
    def decoded_bytes(self, rows: np.ndarray) -> int:
        """What these rows take once decoded. An estimate will do."""

    def __len__(self) -> int:
        return len(self._names)

    def path(self, row: int) -> Path:
        return self.roots[self._root_ends.searchsorted(row, side="right")] / os.fsdecode(self._names[row])

    def name(self, row: int) -> str:
        return os.fsdecode(self._names[row])

    def listing(self) -> Listing:
        parts = np.split(self._names, self._root_ends[:-1])
        return [(root, list(map(os.fsdecode, names.tolist()))) for root, names in zip(self.roots, parts, strict=True)]

    def backed_by(self, stored: Stored) -> "FileSource":
        """The same source, which takes its rows from the cache."""
        backed = copy.copy(self)
        backed.stored = stored
        return backed

    def kept(self, row: int) -> np.ndarray | None:
        """The bytes of `decode(row)`, if the cache has them."""
        if self.stored is None or self.stored.spans[row, 0] < 0:
            return None
        return self.stored.values[slice(*self.stored.spans[row])]

    def keys(self, rows: np.ndarray) -> np.ndarray:
        """A digest of each file's path, size and times.

        The time of the last change of status is among them, as copying tools and archives set the other one.
        """
        return self._stamps["key"][rows]

    def fingerprint(self, rows: np.ndarray) -> bytes:
        digest = hashlib.sha256(os.fsencode(composed(os.fsdecode(b"\0".join(self._names[rows].tolist())))))
        digest.update(self._stamps["size"][rows].tobytes())
        for place in spread_rows(len(rows)):  # In an uncompressed format, sizes say nothing of contents.
            with suppress(OSError):
                digest.update(self.path(rows[place]).read_bytes())
        return digest.digest()

    @cached_property
    def _stamps(self) -> np.ndarray:
        """All 0 for a file that can't be reached, which decoding will name."""
        stamps = np.zeros(len(self), STAMP)
        # Joined as bytes, since making a Path takes several times as long as the system call.
        roots = [os.fsencode(root / "_")[:-1] for root in self.roots]
        homes = self._root_ends.searchsorted(np.arange(len(self)), side="right")
        for row, (home, name) in enumerate(zip(homes.tolist(), self._names.tolist(), strict=True)):
            try:
                status = os.stat(path := roots[home] + name)  # noqa: PTH116
            except OSError:
                continue
            stamp = b"%s\0%d %d %d" % (path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            stamps[row] = hashlib.blake2b(stamp, digest_size=KEY_BYTES).digest(), status.st_size
        return stamps
