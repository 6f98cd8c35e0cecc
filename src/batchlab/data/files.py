"""Sources whose rows are files."""

import copy
import hashlib
import os
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from batchlab.data.items import Source, spread_rows
from batchlab.data.store import KEY_BYTES, Stored
from batchlab.errors import UserError

Listing = Sequence[tuple[Path, Sequence[str]]]
"""For each root folder, the paths below it."""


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

    def backed_by(self, stored: Stored) -> "FileSource":
        """The same source, which takes its rows from the cache."""
        backed = copy.copy(self)
        backed.stored = stored
        return backed

    def keys(self, rows: np.ndarray) -> np.ndarray:
        """A digest of each file's path, size and times.

        The time of the last change of status is among them, as copying tools and archives set the other one.
        """
        digests = bytearray()
        for path, status in self._statuses(rows):
            stamp = b"%s\0%d %d %d" % (path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            digests += hashlib.blake2b(stamp, digest_size=KEY_BYTES).digest()
        return np.frombuffer(digests, dtype=f"S{KEY_BYTES}")

    def fingerprint(self) -> bytes:
        digest = hashlib.sha256(self._names.tobytes())
        sampled = spread_rows(len(self))  # In an uncompressed format, sizes say nothing of contents.
        for row, (path, status) in enumerate(self._statuses(np.arange(len(self)))):
            try:
                digest.update(self.path(row).read_bytes() if row in sampled else status.st_size.to_bytes(8, "little"))
            except OSError as error:
                raise _inaccessible(path, error) from error
        return digest.digest()

    def _statuses(self, rows: np.ndarray) -> Iterator[tuple[bytes, os.stat_result]]:
        # Joined as bytes, since making a Path takes several times as long as the system call.
        roots = [os.fsencode(root) + b"/" for root in self.roots]
        for root, name in zip(self._root_ends.searchsorted(rows, side="right"), self._names[rows], strict=True):
            path = roots[root] + name
            try:
                yield path, os.stat(path)  # noqa: PTH116
            except OSError as error:
                raise _inaccessible(path, error) from error


def _inaccessible(path: bytes, error: OSError) -> UserError:
    return UserError(f"{os.fsdecode(path)} can't be read ({error.strerror}). Repair it, or move it out of the folder.")
