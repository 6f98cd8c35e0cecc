"""Finding the files of one kind, and the sources of files and of their parts."""

import hashlib
import os
import warnings
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from batchlab.data.encoded import KEY_BYTES, EncodedModality, EncodedSource, Listing
from batchlab.data.listing import list_files, nfc
from batchlab.data.source import spread_indices
from batchlab.errors import first_few
from batchlab.labels import encode, text_array

FINGERPRINTED_BYTES = 1 << 20
STAMP = np.dtype([("key", f"S{KEY_BYTES}"), ("size", "<i8")])


class FileSource(EncodedSource):
    def __init__(self, files: Listing, modality: EncodedModality) -> None:
        self.modality, self.roots = modality, [root for root, _ in files]
        self._root_ends = np.cumsum([len(names) for _, names in files], dtype=np.int64)
        # One array rather than a list of strings, whose reference counts would copy it into every worker.
        self._names = text_array([name for _, names in files if names for name in _encode(names)])

    def __len__(self) -> int:
        return len(self._names)

    def path(self, index: int) -> Path:
        return self.roots[int(self._root_ends.searchsorted(index, side="right"))] / os.fsdecode(self._names[index])

    def name(self, index: int) -> str:
        return os.fsdecode(self._names[index])

    def listing(self) -> Listing:
        return [(root, list(map(os.fsdecode, names))) for root, names in self._by_root()]

    def item_listing(self) -> Listing:
        """Return the listing with each item's `name`, which may say more than its file's."""
        return self.listing()

    def whole_files(self, indices: np.ndarray) -> tuple["FileSource", np.ndarray]:
        """Return a source of whole files, and the indices in it that cover these items' files once each."""
        return self, indices

    def content(self, index: int) -> Any:
        return self.path(index)

    def location(self, index: int) -> str:
        return str(self.path(index))

    def keys(self, indices: np.ndarray) -> np.ndarray:
        """Return a digest of each file's path, size and times.

        The time of the last change of status is among them, as copying tools and archives set the other one.
        """
        return self._stamps["key"][indices]

    def fingerprint(self, indices: np.ndarray) -> bytes:
        digest = hashlib.sha256(os.fsencode(nfc(os.fsdecode(b"\0".join(self._names[indices].tolist())))))
        digest.update(self._stamps["size"][indices].tobytes())
        for place in spread_indices(len(indices)):  # In an uncompressed format, sizes say nothing of contents.
            with suppress(OSError):
                digest.update(self.path(indices[place]).read_bytes())
        return digest.digest()

    @cached_property
    def _stamps(self) -> np.ndarray:
        """The key and the size of each file. Both are 0 for a file that can't be reached, which decoding will name."""
        stamps = (_stamps_below(root, names) for root, names in self._by_root())
        return np.fromiter(chain.from_iterable(stamps), STAMP, len(self))

    def _by_root(self) -> Iterator[tuple[Path, list[bytes]]]:
        for root, (start, end) in zip(self.roots, pairwise([0, *self._root_ends]), strict=True):
            yield root, self._names[start:end].tolist()


class FileParts(FileSource):
    """Items that are parts of files. `files` names a file once for each, and `parts` says where each lies in it."""

    file_numbers: np.ndarray

    def __init__(self, files: Listing, modality: EncodedModality, parts: np.ndarray) -> None:
        super().__init__(files, modality)
        self._parts = parts
        self.file_numbers = encode([f"{root}/{name}" for root, names in files for name in names])[1]

    @abstractmethod
    def suffix(self, index: int) -> str:
        """Return the text that follows the file's name in the item's name."""

    def name(self, index: int) -> str:
        return super().name(index) + self.suffix(index)

    def item_listing(self) -> Listing:
        names = map(self.name, range(len(self)))
        return [(root, list(islice(names, len(files)))) for root, files in self.listing()]

    def location(self, index: int) -> str:
        return super().location(index) + self.suffix(index)

    def keys(self, indices: np.ndarray) -> np.ndarray:
        pairs = zip(super().keys(indices).tolist(), self._parts[indices], strict=True)
        digests = [hashlib.blake2b(key + part.tobytes(), digest_size=KEY_BYTES).digest() for key, part in pairs]
        return np.array(digests, f"S{KEY_BYTES}")

    def fingerprint(self, indices: np.ndarray) -> bytes:
        digest = hashlib.sha256(ascii([nfc(self.name(index)) for index in indices.tolist()]).encode())
        digest.update(self._stamps["size"][indices].tobytes())
        for path in dict.fromkeys(self.path(indices[place]) for place in spread_indices(len(indices))):
            with suppress(OSError), path.open("rb") as file:
                digest.update(file.read(FINGERPRINTED_BYTES))
        return digest.digest()

    def whole_files(self, indices: np.ndarray) -> tuple[FileSource, np.ndarray]:
        firsts = np.unique(self.file_numbers[indices], return_index=True)[1]
        return FileSource(self.listing(), self.modality), indices[np.sort(firsts)]


def _stamps_below(root: Path, names: list[bytes]) -> Iterator[tuple[bytes, int]]:
    prefix = os.fsencode(root / "_")[:-1]  # Making a Path takes several times as long as the system call.
    begun = hashlib.blake2b(prefix, digest_size=KEY_BYTES)
    for name in names:
        try:
            status = os.stat(prefix + name)  # noqa: PTH116
        except OSError:
            yield b"", 0
        else:
            digest = begun.copy()
            digest.update(b"%s\0%d %d %d" % (name, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
            yield digest.digest(), status.st_size


def _encode(names: Sequence[str]) -> list[bytes]:
    return os.fsencode("\0".join(names)).split(b"\0")


def find_files(root: Path, modality: EncodedModality, pattern: str | None = None) -> list[str]:
    """List a modality's files below `root`. A file that has a converted copy beside it is passed over."""
    names = list_files(root, modality.suffixes + modality.unread_suffixes, pattern)
    unusual = modality.slow_suffixes + modality.unread_suffixes
    awkward = {name for name in names if name.lower().endswith(unusual)}
    if not awkward:
        return names
    converted = {name.rpartition(".")[0] for name in names if name not in awkward}
    names = [name for name in names if name not in awkward or name.rpartition(".")[0] not in converted]
    if unread := [name for name in names if name.lower().endswith(modality.unread_suffixes)]:
        warnings.warn(
            f"Left out files in a format that is not read: {len(unread):,}. Convert them to "
            f"{modality.usual_suffix.upper()}.\n  In {root}: {first_few(unread)}",
            stacklevel=2,
        )
    return [name for name in names if name.lower().endswith(modality.suffixes)]
