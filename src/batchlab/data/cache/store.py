"""Arrays on disk, found by key. The files only grow, so what a reader has mapped never changes under it.

A store is a folder. `values` holds the arrays' bytes end to end, and `index` a key, an end and a checksum for each.
`verified` has the size and times of those two as batchlab left them. If they differ, every checksum is checked.
An array enters the index only once its bytes are on the disk, so a kill loses the last moments' work and no more.
"""

import mmap
import os
import shutil
import time
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from batchlab.data.encoded import KEY_BYTES
from batchlab.errors import UserError
from batchlab.system.locks import lock_open_file

RECORD = np.dtype([("key", f"S{KEY_BYTES}"), ("end", "<i8"), ("checksum", "<u4")])
CORRUPT = b"\xff" * KEY_BYTES
"""The key that replaces a corrupt array's own, so that it can't be found."""
COMMIT_SECONDS = 2.0


class Store:
    """A folder of arrays by key. The caller locks it while calling any method. `MappedValues` need no lock."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._values, self._index, self._verified = folder / "values", folder / "index", folder / "verified"

    @property
    def size(self) -> int:
        return _measure(self._values) + _measure(self._index)

    @property
    def last_used(self) -> float:
        return self._verified.stat().st_mtime if self._verified.exists() else 0.0

    def verify(self) -> int:
        """Forget the arrays that are corrupt, and return their number."""
        if not self._index.exists() or (self._verified.exists() and self._verified.read_bytes() == self._make_stamp()):
            return 0
        records, corrupt = self._read_records().copy(), 0
        if len(records):
            values, start = np.memmap(self._values, np.uint8, "r").data, 0
            for place, (key, end, checksum) in enumerate(records.tolist()):
                if key != CORRUPT and _checksum(key, values[start:end]) != checksum:
                    records["key"][place], corrupt = CORRUPT, corrupt + 1
                start = end
        self._index.write_bytes(records.tobytes())
        self._verified.write_bytes(self._make_stamp())
        return corrupt

    def find_spans(self, keys: np.ndarray) -> np.ndarray:
        """Return read-only [keys, 2] starts and ends among the values, with -1 for a key that is not there."""
        records = self._read_records()
        if len(records) == len(keys) > 0 and (records["key"] == keys).all():  # A repeated run has the same keys.
            return sliding_window_view(np.r_[0, records["end"]], 2)
        spans = np.full((len(keys), 2), -1, np.int64)
        if len(records):
            order = records["key"].argsort(kind="stable")
            nearest = order[records["key"][order].searchsorted(keys).clip(max=len(order) - 1)]
            found = records["key"][nearest] == keys
            spans[found] = np.r_[0, records["end"]][nearest[found, None] + [0, 1]]
        return spans

    def append(self, blocks: Iterable[tuple[np.ndarray, Sequence[bytes]]]) -> None:
        """Add blocks of keys and their arrays' bytes."""
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        for path in (self._values, self._index, self._verified):
            if not path.exists():
                path.touch(0o600)
        records = self._read_records()
        end = int(records["end"][-1]) if len(records) else 0
        with self._values.open("ab") as values, self._index.open("ab") as index:
            index.truncate(records.nbytes)
            values.truncate(end)
            waiting: list[tuple[bytes, int, int]] = []
            committed = time.monotonic()
            try:
                for keys, arrays in blocks:
                    for key, array in zip(keys.tolist(), arrays, strict=True):
                        end += values.write(array)
                        waiting.append((key, end, _checksum(key, array)))
                    if time.monotonic() - committed >= COMMIT_SECONDS:
                        _commit(values, index, waiting)
                        committed = time.monotonic()
            finally:
                _commit(values, index, waiting)
                self._verified.write_bytes(self._make_stamp())

    def read_fixed(self, keys: np.ndarray, size: int) -> np.ndarray:
        """Return arrays that all have `size` bytes as byte strings, which are empty for a key that is not there."""
        starts = self.find_spans(keys)[:, 0]
        if (missing := starts < 0).all():
            return np.zeros(len(keys), f"S{size}")
        found = sliding_window_view(np.fromfile(self._values, np.uint8), size)[starts].view(f"S{size}")[:, 0]
        found[missing] = b""
        return found

    def open(self, spans: np.ndarray) -> "MappedValues":
        self._verified.touch()
        return MappedValues(self._values, spans)

    def remove(self) -> bool:
        """Delete the store, unless a process is reading it."""
        try:
            if self._values.exists():
                with self._values.open("r+b") as values:
                    lock_open_file(values, shared=False)
                    self._index.unlink(missing_ok=True)
            shutil.rmtree(self.folder)
        except OSError:
            return False
        return True

    def _make_stamp(self) -> bytes:
        found = [path.stat() for path in (self._values, self._index) if path.exists()]
        return ascii([(status.st_size, status.st_mtime_ns, status.st_ctime_ns) for status in found]).encode()

    def _read_records(self) -> np.ndarray:
        """Read the index, up to the first record that a crash or a careless copy has left without its values."""
        content = self._index.read_bytes() if self._index.exists() else b""
        records = np.frombuffer(content, RECORD, len(content) // RECORD.itemsize)
        ends = records["end"]
        valid = np.r_[ends[:1] > 0, ends[1:] > ends[:-1]] & (ends <= _measure(self._values))
        return records if valid.all() else records[: valid.argmin()]


class MappedValues:
    """A store's memory-mapped `values`, and the `spans` at which each item of a source lies among them."""

    def __init__(self, path: Path, spans: np.ndarray, inode: int | None = None) -> None:
        self._path, self.spans = path, spans
        with path.open("rb") as file:
            lock_open_file(file, shared=True)  # It lasts as long as the mapping, which keeps the file open.
            self._inode = os.fstat(file.fileno()).st_ino
            self.values = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)
        if inode not in (None, self._inode):
            raise UserError(f"{path} was replaced while this run was reading it. Start the run again.")

    def __reduce__(self) -> tuple[Any, ...]:
        """Send a spawned worker the path to map, and not the file's contents."""
        return MappedValues, (self._path, self.spans, self._inode)


def _checksum(key: bytes, array: bytes | memoryview) -> int:
    return zlib.crc32(array, zlib.crc32(key))


def _commit(values: BinaryIO, index: BinaryIO, waiting: list[tuple[bytes, int, int]]) -> None:
    values.flush()
    os.fsync(values.fileno())
    records = np.array(waiting, RECORD)
    waiting.clear()
    index.write(records.tobytes())
    index.flush()


def _measure(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0
