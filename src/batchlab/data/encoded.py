"""Images and audio, which have to be decoded. This is all that the cache and the checks know of them."""

import copy
from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch

from batchlab.data.source import Clips, Kind, Source
from batchlab.errors import UserError

KEY_BYTES = 16


class UnreadableError(UserError):
    """A file that can't be decoded, with its `cause` alone for a list of such files."""

    def __init__(self, message: str, cause: str = "") -> None:
        super().__init__(message)
        self.cause = cause


class Packed(NamedTuple):
    """The bytes of a file that is kept inside another, and where the user finds it."""

    data: bytes
    location: str
    suffix: str = ""


def unreadable(path: Path | Packed, noun: str, cause: str) -> UnreadableError:
    """Decoders say little of a file that is missing or empty, so that is looked into first."""
    if isinstance(path, Packed):
        return UnreadableError(f"{path.location} can't be read as {noun} ({cause}). Get that file again.", cause)
    try:
        with path.open("rb") as file:
            cause = cause if file.read(1) else "it is empty"
    except FileNotFoundError:
        cause = "it is a link to nothing" if path.is_symlink() else "there is no such file"
    except OSError as error:
        cause = error.strerror or cause
    return UnreadableError(f"{path} can't be read as {noun} ({cause}). Repair it, or leave it out.", cause)


class Decoded(Protocol):
    """Decoded items end to end in `values`, and in `spans` where each row lies among them, or -1."""

    values: np.ndarray
    spans: np.ndarray


class EncodedModality(Kind):
    """A kind of data that is kept encoded."""

    suffixes: tuple[str, ...]
    unread_suffixes: tuple[str, ...]
    """Of the same kind, but they have to be converted to `usual_suffix`."""
    slow_suffixes: tuple[str, ...] = ()
    """Those of `suffixes` that people convert too, and then keep beside the copy."""
    usual_suffix: str
    transform_skips_cache = False
    """Whether `load` needs more of an item than `decode` keeps."""
    hash_length = 0
    """The float16 values of a `perceptual_hash`."""

    @property
    @abstractmethod
    def recipe(self) -> str:
        """All that `decode` depends on but the content. Change it whenever `decode` changes."""

    @abstractmethod
    def decode(self, content: Any) -> np.ndarray:
        """From what `EncodedSource.content` gives to what the cache keeps."""

    @abstractmethod
    def decoded_bytes(self, source: "EncodedSource", rows: np.ndarray) -> int:
        """What these rows take once decoded. An estimate will do."""

    @abstractmethod
    def load(self, source: "EncodedSource", row: int) -> Any: ...

    @abstractmethod
    def read(
        self, source: "EncodedSource", rows: np.ndarray, variants: np.ndarray, draws: np.ndarray | None
    ) -> torch.Tensor | Clips:
        """The batch that `load`, `to_tensor` and `collate` would give, but from the cache where it has the rows."""

    def is_silent(self, decoded: np.ndarray) -> bool:
        """Given what `decode` made, or the bytes of that."""
        return False

    def perceptual_hash(self, decoded: np.ndarray) -> bytes:
        """Return what an item has in common with its near copies, given the same as `is_silent`."""
        return b""


class EncodedSource(Source):
    """A row may be a file, a record in a container or a span of a recording.

    Attributes:
        roots: The folders or containers that it reads. They name its store in the cache.
    """

    modality: EncodedModality
    roots: Sequence[Path]
    stored: Decoded | None = None

    @abstractmethod
    def content(self, row: int) -> Any:
        """A file's path, `Packed` bytes, a PIL image or a waveform of int16. It may raise UnreadableError."""

    @abstractmethod
    def keys(self, rows: np.ndarray) -> np.ndarray:
        """For each row, `KEY_BYTES` that change whenever its content may have."""

    def decode(self, row: int) -> np.ndarray:
        return self.modality.decode(self.content(row))

    def decoded_size(self, row: int) -> int:
        """In bytes. An estimate will do."""
        return self.decode(row).nbytes

    def blocks(self, rows: np.ndarray, size: int) -> list[np.ndarray]:
        """These rows in blocks of about `size`, with those together that are best decoded together."""
        return [rows[first : first + size] for first in range(0, len(rows), size)]

    def reading(self, rows: np.ndarray) -> "EncodedSource":
        """This source, told that each of these rows is about to be read, so that it decodes their file once."""
        return self

    def load(self, row: int) -> Any:
        return self.modality.load(self, row % len(self))

    def read(self, rows: np.ndarray, draws: np.ndarray | None = None) -> torch.Tensor | Clips:
        return self.modality.read(self, rows % len(self), rows // len(self), draws)

    def cached_bytes(self, row: int) -> np.ndarray | None:
        """Those of `decode(row)`, if the cache has them."""
        if self.stored is None or self.stored.spans[row, 0] < 0:
            return None
        return self.stored.values[slice(*self.stored.spans[row])]

    def read_as(self, kind: EncodedModality, stored: Decoded | None = None) -> "EncodedSource":
        """The same rows, prepared as `kind` says, and taken from the cache if it has them `stored`."""
        source = copy.copy(self)
        source.modality, source.stored = kind, stored
        return source
