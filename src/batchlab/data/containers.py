"""Images that are packed into other files. Large ones are read in place, by an index that the cache keeps."""

import hashlib
import io
import logging
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from batchlab.data.cache.folder import ensure_cached
from batchlab.data.encoded import KEY_BYTES, EncodedModality, EncodedSource, Packed, UnreadableError, unreadable
from batchlab.data.source import spread_indices
from batchlab.errors import UserError

log = logging.getLogger(__name__)

INDEX_FORMAT = 1


class Index(NamedTuple):
    """The records of some containers: each one's file, bytes in that file, name, and index in `classes`.

    The records `corrupt` have `causes`. They stay, with some label, for the check of files to name or skip.
    """

    files: np.ndarray
    offsets: np.ndarray
    sizes: np.ndarray
    names: np.ndarray
    labels: np.ndarray
    classes: np.ndarray
    corrupt: np.ndarray
    causes: np.ndarray


def cached_index(paths: Sequence[Path], scan: Callable[[], Index], recipe: str) -> Index:
    """Return the result of `scan`, from the cache if it is there. `recipe` names all that it needs but these files."""

    def build(folder: Path) -> None:
        log.info(f"Reading the labels of {paths[0].parent}, once")
        try:
            index = scan()
        except OSError as error:
            raise UserError(f"{error.filename or paths[0]} can't be read ({error.strerror}). Check it.") from error
        np.savez(folder / "index.npz", **index._asdict())

    name = hashlib.sha256(ascii((INDEX_FORMAT, recipe, list(map(_stamp, paths)))).encode()).hexdigest()[:24]
    with np.load(ensure_cached(f"indexes/{name}", build) / "index.npz", allow_pickle=False) as arrays:
        return Index(**arrays)


class ContainerSource(EncodedSource):
    """The records of containers, read in place. `unpack` gives a record's image bytes, or raises ValueError."""

    def __init__(
        self,
        root: Path,
        paths: Sequence[Path],
        index: Index,
        modality: EncodedModality,
        unpack: Callable[[bytes], bytes] = bytes,
    ) -> None:
        self.modality, self.roots, self._paths, self._records, self._unpack = modality, [root], paths, index, unpack
        self._causes = dict(zip(index.corrupt.tolist(), index.causes.tolist(), strict=True))
        self._stamps = np.array(list(map(_stamp, paths)), np.uint64)

    def __len__(self) -> int:
        return len(self._records.offsets)

    def name(self, index: int) -> str:
        return f"{self._path(index).relative_to(self.roots[0]).as_posix()}[{self._record(index)}]"

    def location(self, index: int) -> str:
        return f"{self._path(index)}[{self._record(index)}] at byte {int(self._records.offsets[index]):,}"

    def content(self, index: int) -> Packed:
        try:
            if index in self._causes:
                raise ValueError(self._causes[index])
            return Packed(self._unpack(self._bytes(index)), self.location(index))
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or str(error)
            raise unreadable(Packed(b"", self.location(index)), "an image", cause) from error

    def keys(self, indices: np.ndarray) -> np.ndarray:
        keys = np.empty((len(indices), 2), ">u8")  # So those of a file are in order, and quick to sort.
        keys[:, 0], keys[:, 1] = self._stamps[self._records.files[indices]], self._records.offsets[indices]
        return keys.view(f"S{KEY_BYTES}")[:, 0]

    def fingerprint(self, indices: np.ndarray) -> bytes:
        digest = hashlib.sha256(self._records.sizes[indices].astype("<i8").tobytes())
        for place in spread_indices(len(indices)):
            with suppress(UnreadableError):
                digest.update(self.content(int(indices[place])).data)
        return digest.digest()

    def _path(self, index: int) -> Path:
        return self._paths[self._records.files[index]]

    def _record(self, index: int) -> str:
        name = self._records.names[index]
        return os.fsdecode(name) if isinstance(name, bytes) else str(name)

    def _bytes(self, index: int) -> bytes:
        with io.FileIO(self._path(index)) as file:  # Opened anew, as there may be thousands.
            file.seek(self._records.offsets[index])
            return file.read(self._records.sizes[index])


class BytesSource(EncodedSource):
    """The images of a file that has to be read whole. `places` has each one's number there."""

    def __init__(self, path: Path, images: Sequence[bytes], places: np.ndarray, modality: EncodedModality) -> None:
        self.modality, self.roots, self._images, self._places = modality, [path], images, places
        digests = [hashlib.blake2b(image, digest_size=KEY_BYTES).digest() for image in images]
        self._keys = np.array(digests, f"S{KEY_BYTES}")

    def __len__(self) -> int:
        return len(self._images)

    def name(self, index: int) -> str:
        return f"{self.roots[0].name}[{self._places[index]}]"

    def location(self, index: int) -> str:
        return f"{self.roots[0]}[{self._places[index]}]"

    def content(self, index: int) -> Packed:
        return Packed(self._images[index], self.location(index))

    def keys(self, indices: np.ndarray) -> np.ndarray:
        return self._keys[indices]

    def fingerprint(self, indices: np.ndarray) -> bytes:
        return hashlib.sha256(self._keys[indices].tobytes()).digest()


def _stamp(path: Path) -> int:
    """Return 64 bits that change whenever the file may have."""
    try:
        status = path.stat()
    except OSError as error:
        raise UserError(f"{path} can't be read ({error.strerror}). Check it.") from error
    stamp = ascii((str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns)).encode()
    return int.from_bytes(hashlib.blake2b(stamp, digest_size=8).digest(), "big")
