"""Items that are kept encoded, such as image and audio files. The cache and the checks know them only as such."""

import copy
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from batchlab.data.modality import Modality
from batchlab.data.source import Inputs, Source
from batchlab.errors import UserError

KEY_BYTES = 16
Listing = Sequence[tuple[Path, Sequence[str]]]
"""Root folders, each with the paths below it."""


class UnreadableError(UserError):
    """A file can't be decoded. `cause` is the reason alone, for a list of such files."""

    def __init__(self, message: str, cause: str = "") -> None:
        super().__init__(message)
        self.cause = cause


class Packed(NamedTuple):
    """The bytes of a file that is kept inside another, and where the user finds it."""

    data: bytes
    location: str
    suffix: str = ""


def unreadable(path: Path | Packed, noun: str, cause: str) -> UnreadableError:
    """Return the error for a file that failed to decode. It names a missing or empty file, which decoders do not."""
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
    """Decoded items end to end in `values`, with the start and the stop of each item in `spans`, or -1."""

    values: np.ndarray
    spans: np.ndarray


@dataclass(frozen=True)
class EncodedModality(Modality):
    """A modality whose items are files that have to be decoded.

    Attributes:
        folder_dataset: The choice of `dataset` that reads a folder of such files.
        unread_suffixes: The suffixes of such files that have to be converted to `usual_suffix` first.
        slow_suffixes: The `suffixes` of files that people convert too, and then keep beside the copy.
        hash_length: The number of float16 values in a `perceptual_hash`.
        reads_kaldi: True if a Kaldi folder can list the items.
        scores_trials_in_folds: True if the field scores a named test list in folds, as LFW's is.
    """

    folder_dataset: ClassVar[str]
    suffixes: ClassVar[tuple[str, ...]]
    unread_suffixes: ClassVar[tuple[str, ...]]
    slow_suffixes: ClassVar[tuple[str, ...]] = ()
    usual_suffix: ClassVar[str]
    hash_length: ClassVar[int] = 0
    reads_kaldi: ClassVar[bool] = False
    scores_trials_in_folds: ClassVar[bool] = False

    @property
    @abstractmethod
    def recipe(self) -> str:
        """A text of everything but the content that `decode` depends on. It names the store in the cache."""

    @property
    def transform_skips_cache(self) -> bool:
        """True if `load` needs more of an item than `decode` keeps."""
        return False

    @abstractmethod
    def decode(self, content: Any) -> np.ndarray:
        """Convert the result of `EncodedSource.content` to the array that the cache keeps."""

    @abstractmethod
    def decoded_bytes(self, source: "EncodedSource", indices: np.ndarray) -> int:
        """Estimate the bytes that these items take once decoded."""

    @abstractmethod
    def load(self, source: "EncodedSource", index: int) -> Any:
        """Return an item as a transform expects it."""

    @abstractmethod
    def read(
        self, source: "EncodedSource", indices: np.ndarray, variants: np.ndarray, draws: np.ndarray | None
    ) -> Inputs:
        """Return the batch that `load`, `to_tensor` and `collate` would give, from the cache where it has the items."""

    @abstractmethod
    def source_of_parts(self, files: Listing, parts: Sequence[Any]) -> "EncodedSource":
        """Return a source of parts of files, such as boxes. `files` names a file for each, and None is all of it."""

    def is_silent(self, decoded: np.ndarray) -> bool:
        """Return True if a decoded item, or its bytes, has no content to embed."""
        return False

    def perceptual_hash(self, decoded: np.ndarray) -> bytes:
        """Return what a decoded item, or its bytes, has in common with its near copies."""
        return b""

    def augment_folders(self, options: dict[str, Any]) -> dict[str, Path]:
        """Return the folders of such files that the options of `augment` name, by option."""
        return {}

    def adopt(self, source: Source) -> Source:
        if not (isinstance(source, EncodedSource) and source.modality.name == self.name):
            raise UserError(f"This model takes files of {self.name}, and that data is something else. Name other data.")
        return source.read_as(self)


class EncodedSource(Source):
    """A source whose items are files, records in a container, or parts of files.

    Attributes:
        roots: The folders or containers that it reads. They name its store in the cache.
        stored: The decoded items, if the cache has them.
    """

    modality: EncodedModality
    roots: Sequence[Path]
    stored: Decoded | None = None

    @abstractmethod
    def content(self, index: int) -> Any:
        """Return a file's path, `Packed` bytes, a PIL image or a waveform of int16, or raise `UnreadableError`."""

    @abstractmethod
    def keys(self, indices: np.ndarray) -> np.ndarray:
        """Return `KEY_BYTES` for each item, which change whenever its content may have."""

    def decode(self, index: int) -> np.ndarray:
        return self.modality.decode(self.content(index))

    def decoded_size(self, index: int) -> int:
        """Estimate the bytes that an item takes once decoded."""
        return self.decode(index).nbytes

    def blocks(self, indices: np.ndarray, size: int) -> list[np.ndarray]:
        """Divide items into blocks of about `size`, keeping together those that are best decoded together."""
        return [indices[first : first + size] for first in range(0, len(indices), size)]

    def reading(self, indices: np.ndarray) -> "EncodedSource":
        """Return a source that expects these items to be read next, and so decodes a file that they share once."""
        return self

    def load(self, index: int) -> Any:
        return self.modality.load(self, index % len(self))

    def read(self, indices: np.ndarray, draws: np.ndarray | None = None) -> Inputs:
        return self.modality.read(self, indices % len(self), indices // len(self), draws)

    def cached_bytes(self, index: int) -> np.ndarray | None:
        """Return the bytes of `decode(index)`, if the cache has them."""
        if self.stored is None or self.stored.spans[index, 0] < 0:
            return None
        return self.stored.values[slice(*self.stored.spans[index])]

    def read_as(self, modality: Any, stored: Decoded | None = None) -> "EncodedSource":
        """Return a source of the same items in `modality`. It keeps the cached items if that decodes them alike."""
        source = copy.copy(self)
        if stored is None and self.stored is not None and modality.recipe == self.modality.recipe:
            stored = self.stored
        source.modality, source.stored = modality, stored
        return source
