"""Sources, which the contents of a dataset's items are read from."""

import copy
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch

if TYPE_CHECKING:
    from batchlab.data.modality import Modality

Inputs = torch.Tensor | tuple[torch.Tensor, ...]
"""A batch of items: one tensor, or several, such as tokens and their mask."""

SILENT = np.uint64(1)
"""The digest of a clip that tells nothing of a speaker."""


class Digests(NamedTuple):
    """The digests of a source's items, which are 0 for an item that was not read.

    Attributes:
        exact: 64 bits of each item's decoded values.
        perceptual: The perceptual hash of each picture.
        files: 64 bits of each file's own bytes, where the items are whole files.
    """

    exact: np.ndarray
    perceptual: np.ndarray | None = None
    files: np.ndarray | None = None


class Source(ABC):
    """Numbered items of one modality. A user's transform goes between `load` and `modality.to_tensor`.

    In a source of n items, training reads variant v of item i at the index `v * n + i`.

    Attributes:
        slow: True if reading without the cache is enough work for worker processes.
        runs_user_code: True if `load` may draw from the global random generators.
        items_per_read: The number of items that fit one batch when the whole source is read for its digests.
        columns: The further columns of the dataset's list, for error rates by group.
        file_numbers: Each item's file, where an item may be a part of one.
        digests: 64 bits of each item's contents, if those are known without reading it as a batch.
    """

    modality: "Modality"
    slow = True
    runs_user_code = False
    items_per_read = 1
    columns: Mapping[str, np.ndarray] = {}
    file_numbers: np.ndarray | None = None
    digests: np.ndarray | None = None

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def load(self, index: int) -> Any:
        """Return an item as a transform expects it, such as a PIL image or a tensor."""

    @abstractmethod
    def fingerprint(self, indices: np.ndarray) -> bytes:
        """Return a digest that changes with the data of these items, and not with where it is kept."""

    def name(self, index: int) -> str:
        """Return the name by which the user knows an item."""
        return f"item {index}"

    def location(self, index: int) -> str:
        """Return where the user finds an item, such as its full path."""
        return self.name(index)

    def count_truncated(self) -> int | None:
        """Return the number of items that are too long for the model, and are cut. None if no item can be."""
        return None

    def to_tensor(self, item: Any, index: int) -> torch.Tensor:
        """Convert what a transform has made of the item at `index`."""
        return self.modality.to_tensor(item)

    def read(self, indices: np.ndarray, draws: np.ndarray | None = None) -> Inputs:
        return self.collate([self.modality.to_tensor(self.load(index)) for index in indices.tolist()], indices, draws)

    def collate(self, items: list[torch.Tensor], indices: np.ndarray, draws: np.ndarray | None) -> Inputs:
        return self.modality.collate(items, indices // len(self), draws)

    def read_as(self, modality: "Modality") -> "Source":
        """Return a source of the same items that prepares them as `modality` does."""
        source = copy.copy(self)
        source.modality = modality
        return source


class ListSource(Source):
    """A sequence of items in memory, of a modality that the user defines."""

    slow = False

    def __init__(self, items: Sequence[Any], modality: "Modality") -> None:
        self._items, self.modality = items, modality

    def __len__(self) -> int:
        return len(self._items)

    def load(self, index: int) -> Any:
        return self._items[index % len(self)]

    def fingerprint(self, indices: np.ndarray) -> bytes:
        digests = (digest_values(self.modality.to_tensor(self.load(index)).numpy()) for index in indices.tolist())
        return hashlib.sha256(b"".join(digests)).digest()


def as_tuple(inputs: Inputs) -> tuple[torch.Tensor, ...]:
    """Return a batch as the model's arguments. A DataLoader may have made a list of a tuple."""
    return (inputs,) if isinstance(inputs, torch.Tensor) else tuple(inputs)


def map_tensors(change: Callable[[torch.Tensor], Any], inputs: Inputs) -> Inputs:
    """Apply `change` to the tensor of a batch, or to each of its tensors."""
    return change(inputs) if isinstance(inputs, torch.Tensor) else tuple(map(change, inputs))


def spread_indices(count: int, about: int = 100) -> range:
    """Return evenly spaced indices, for a fingerprint or an estimate that can't afford to read every item."""
    return range(0, count, max(1, count // about))


def digest_values(values: np.ndarray) -> bytes:
    """Return 8 bytes that tell an item's decoded values from any other's."""
    return hashlib.sha256(np.ascontiguousarray(values).data).digest()[:8]
