"""Where items' contents come from, and what kind of data they are."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import torch

KindName = Literal["images", "audio", "vectors"]


SILENT = np.uint64(1)
"""In place of the digest of a clip that tells nothing of a speaker."""


class Digests(NamedTuple):
    """For each row of a source: 64 bits of its decoded values, or 0 if it was not read.

    Pictures have a `perceptual` hash too, and rows that are whole files 64 bits of the `files`' own bytes.
    """

    exact: np.ndarray
    perceptual: np.ndarray | None = None
    files: np.ndarray | None = None


class Clips(NamedTuple):
    """Waveforms of different lengths, end to end in one tensor so that a worker hands them over as one."""

    samples: torch.Tensor
    lengths: torch.Tensor

    @classmethod
    def of(cls, clips: Sequence[np.ndarray]) -> "Clips":
        samples = clips[0] if len(clips) == 1 and clips[0].flags.writeable else np.concatenate(clips)
        return cls(torch.from_numpy(samples), torch.tensor([len(clip) for clip in clips]))

    def apart(self) -> list[np.ndarray]:
        return np.split(self.samples.numpy(), self.lengths.cumsum(0)[:-1].tolist())


class Kind(ABC):
    """How items of one kind of data are cropped and batched, wherever they are kept."""

    name: KindName
    noun: str
    """What messages call one item."""
    variants: Sequence[str] = ("",)
    """Changes that each make new classes to train on, by the suffix that they give a class's name.

    With n rows of data, training reads variant v of row r as row `v * n + r`.
    """
    orientations: Sequence[Callable[[torch.Tensor], torch.Tensor]] = ()
    """Where the variants are rotated or mirrored images, what makes each of a batch."""
    training_shape: tuple[int, ...] | None = None
    """That of a training crop, where items are scored whole and so have another."""

    @abstractmethod
    def to_tensor(self, item: Any) -> torch.Tensor:
        """What `Source.load` or a transform gave, as [features], [samples] or [channels, height, width]."""

    @abstractmethod
    def collate(
        self, items: list[torch.Tensor], variants: np.ndarray, draws: np.ndarray | None
    ) -> torch.Tensor | Clips:
        """A batch. For training there is a draw from 0 to 1 for each item, to place its crop."""

    def check_augment(self, options: Mapping[str, Any]) -> None:  # noqa: B027
        """Refuse an augmentation that would undo the variants."""

    @property
    def preprocessing(self) -> dict[str, Any]:
        """What model.json records, so that new items are prepared in the same way."""
        return {}


class Source(ABC):
    """Numbered rows of data. A user's transform goes between `load` and `kind.to_tensor`."""

    modality: Kind
    slow = True
    """Whether reading, without the cache, is work enough to be worth worker processes."""
    runs_user_code = False
    """Whether `load` may draw from the global random generators."""
    columns: Mapping[str, np.ndarray] = {}
    """What its list says of each row, for error rates by group."""
    file_numbers: np.ndarray | None = None
    """Each row's file, where a row may be a part of one."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def load(self, row: int) -> Any:
        """The item as a transform expects it: a PIL image, or a tensor."""

    @abstractmethod
    def fingerprint(self, rows: np.ndarray) -> bytes:
        """Changes with the data of these rows, and not with where it is kept."""

    def name(self, row: int) -> str:
        """What the user knows the item by."""
        return f"item {row}"

    def location(self, row: int) -> str:
        """Where the user finds the item."""
        return self.name(row)

    def read(self, rows: np.ndarray, draws: np.ndarray | None = None) -> torch.Tensor | Clips:
        return self.collate([self.modality.to_tensor(self.load(row)) for row in rows.tolist()], rows, draws)

    def collate(self, items: list[torch.Tensor], rows: np.ndarray, draws: np.ndarray | None) -> torch.Tensor | Clips:
        return self.modality.collate(items, rows // len(self), draws)

    def transformed_to(self, item: torch.Tensor) -> "Source":
        """This source, given that `dataset.transform` makes such items of it. Only arrays can change their kind."""
        return self


def spread_rows(count: int, about: int = 100) -> range:
    """Evenly spaced rows, for a fingerprint or an estimate that can't afford to read them all."""
    return range(0, count, max(1, count // about))


def digest_of(values: np.ndarray) -> bytes:
    """Return 8 bytes that tell an item's decoded values from any other's."""
    return hashlib.sha256(np.ascontiguousarray(values).data).digest()[:8]
