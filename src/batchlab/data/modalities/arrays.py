"""The modalities and the sources of vectors and images that are already arrays."""

import hashlib
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from batchlab.data.encoded import EncodedSource
from batchlab.data.modalities.image.decoding import pixels
from batchlab.data.modalities.image.pictures import CHANNELS, Pictures, holds_several_pictures
from batchlab.data.modality import Modality, NamedItem, register_modality
from batchlab.data.source import Inputs, Source, spread_indices
from batchlab.errors import UserError, first_few

BLOCK_VALUES = 1 << 20
SCALAR = int | float | np.number
FAR_ABOVE_1 = 32


@dataclass(frozen=True)
class Arrays(Modality):
    """The base of the modalities whose items are used as they are.

    Attributes:
        shape: For a trained model, the shape of an item that it takes.
        transformed: For a trained model, True if `dataset.transform` makes that shape of any other.
        peak: For a trained model of images, the largest value in one as the model got it, to tell 0-1 from 0-255.
    """

    shape: Sequence[int] = ()
    transformed: bool = False
    peak: float | None = None

    def to_tensor(self, item: Any) -> torch.Tensor:
        return item_tensor(item)

    def after_transform(self, item: torch.Tensor) -> Modality:
        return modality_of(item)

    def store(self, example: torch.Tensor, transformed: bool) -> dict[str, Any]:
        return {"peak": float(example.max())} if self.has_pictures and not transformed else {}

    @classmethod
    def restore(cls, stored: Mapping[str, Any], folder: Path, options: Mapping[str, Any]) -> "Arrays":
        return cls(stored["shape"], stored["transform"] is not None, stored.get("peak"))

    def source_of(self, items: Sequence[NamedItem]) -> Source:
        loaded = []
        for name, content in items:
            if not self._fits(item := item_tensor(content)):
                raise UserError(f"{name} has the shape {list(item.shape)}. Give items of the shape {self.shape}.")
            if not item.isfinite().all():
                raise UserError(f"{name} holds NaN or infinity. Fill those values in, or leave it out.")
            self._check_scale(item)
            loaded.append(content if isinstance(content, Image.Image) else item)
        return DatasetSource(loaded).read_as(self)

    def adopt(self, source: Source) -> Source:
        if isinstance(source, EncodedSource) or not self._fits(item_tensor(source.load(0))):
            raise UserError(
                f"This model takes arrays of the shape {self.shape}, and that data is something else. Name other data."
            )
        for index in spread_indices(len(source)) if self.peak is not None else ():
            self._check_scale(item_tensor(source.load(index)))
        return source

    def _fits(self, item: torch.Tensor) -> bool:
        return self.transformed or list(item.shape) == self.shape

    def _check_scale(self, item: torch.Tensor) -> None:
        """Refuse an image of 0-255 for a model of 0-1, and the reverse."""
        if self.peak is None:
            return
        trained = f"This model was trained on values up to about {self.peak:.3g}"
        if item.dtype == torch.uint8 and self.peak > 1:
            raise UserError(f"{trained}, and uint8 is scaled to 0-1. Give floats, scaled as its training data was.")
        if item.is_floating_point() and self.peak <= 1 and item.max() > FAR_ABOVE_1:
            raise UserError(
                f"{trained}, and these floats go up to {item.max():.3g}. Give uint8, or divide them by 255."
            )


@register_modality
@dataclass(frozen=True)
class Vectors(Arrays):
    """Vectors of features, such as another model's embeddings."""

    name, noun, is_embedding = "vectors", "vector", True
    default_model = "adapter"


@dataclass(frozen=True)
class ImageArrays(Pictures, Arrays):
    """Images that are arrays already, and are never framed. model.json stores them as images without a framing."""

    def is_batch(self, shape: tuple[int, ...]) -> bool:
        return holds_several_pictures(shape, (1, self.shape[0]))


def modality_of(item: torch.Tensor) -> Arrays:
    """Return the modality of an array, which has only its shape to say what it is."""
    return Vectors() if item.ndim == 1 else ImageArrays()


class _InMemory(Source):
    def collate(self, items: list[torch.Tensor], indices: np.ndarray, draws: np.ndarray | None) -> Inputs:
        for index, item in zip(indices, items, strict=True):
            if item.shape != items[0].shape:
                raise UserError(
                    f"Item {indices[0]} has the shape {tuple(items[0].shape)} and item {index} has "
                    f"{tuple(item.shape)}. Make them equal, with a Resize in dataset.transform."
                )
        return super().collate(items, indices, draws)


class ArraySource(_InMemory):
    """An array of items. Only what is read is converted, since float32 may take four times the memory."""

    slow = False

    def __init__(self, x: np.ndarray | torch.Tensor) -> None:
        _check_shape(x)
        self._x = x if isinstance(x, np.ndarray) else x.detach().cpu()
        self.modality = modality_of(self.load(0))
        self.items_per_read = max(1, BLOCK_VALUES // math.prod(x.shape[1:]))
        blocks = self._blocks(np.arange(len(x)))
        if bad := [
            index for indices, items in blocks for index in indices[~items.flatten(1).isfinite().all(dim=1).numpy()]
        ]:
            raise UserError(
                f"{len(bad):,} items of x hold NaN or infinity: rows {first_few(bad)}. "
                "Fill those values in, or remove the rows."
            )

    def __len__(self) -> int:
        return len(self._x)

    def load(self, index: int) -> torch.Tensor:
        return self.read(np.array([index]))[0]

    def read(self, indices: np.ndarray, draws: np.ndarray | None = None) -> torch.Tensor:
        return _standard_form(
            self._x[indices] if isinstance(self._x, np.ndarray) else self._x[torch.from_numpy(indices)]
        )

    def fingerprint(self, indices: np.ndarray) -> bytes:
        return self._whole_digest if len(indices) == len(self) else self._digest(indices)

    @cached_property
    def _whole_digest(self) -> bytes:
        return self._digest(np.arange(len(self)))

    def _digest(self, indices: np.ndarray) -> bytes:
        digest = hashlib.sha256()
        for _, items in self._blocks(indices):
            digest.update(items.numpy().data)
        return digest.digest()

    def _blocks(self, indices: np.ndarray) -> Iterator[tuple[np.ndarray, torch.Tensor]]:
        size = self.items_per_read
        return ((block, self.read(block)) for block in np.split(indices, range(size, len(indices), size)))


class DatasetSource(_InMemory):
    """A map-style dataset whose entries are items, or start with one."""

    runs_user_code = True

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset

    @cached_property
    def modality(self) -> Modality:  # type: ignore[override]
        return modality_of(item_tensor(self.load(0)))

    def __len__(self) -> int:
        return len(self._dataset)

    def load(self, index: int) -> Any:
        entry = self._dataset[index]
        is_record = isinstance(entry, tuple | list) and not isinstance(entry[0], SCALAR)
        return entry[0] if is_record else entry

    def fingerprint(self, indices: np.ndarray) -> bytes:
        sample = (
            item_tensor(self.load(int(indices[place]))).numpy().tobytes() for place in spread_indices(len(indices))
        )
        return hashlib.sha256(b"".join(sample)).digest()


def item_tensor(item: Any) -> torch.Tensor:
    if isinstance(item, Image.Image):
        return pixels(item.convert("L" if item.mode in ("1", "L") else "RGB"))
    return _standard_form((item if isinstance(item, torch.Tensor) else np.asarray(item))[None])[0]


def _check_shape(x: np.ndarray | torch.Tensor) -> None:
    if not 1 <= x.ndim <= 4 or 0 in x.shape:
        raise UserError(
            f"x has the shape {tuple(x.shape)}. Give [items, features] or [items, channels, height, width]."
        )


def _standard_form(x: np.ndarray | torch.Tensor) -> torch.Tensor:
    """Return a batch as float32 [items, features], or uint8 or float32 [items, channels, height, width]."""
    if isinstance(x, np.ndarray):
        if x.dtype.kind not in "biuf":
            raise UserError(f"x holds {x.dtype} values. Give numbers, as an array of vectors or of images.")
        kept = x.dtype in (np.uint8, np.float16)  # torch converts float16 faster than NumPy.
        x = torch.from_numpy(np.require(x, x.dtype if kept else np.float32, ["C", "W"]))
    _check_shape(x)
    shape = x.shape
    if x.ndim in (1, 3):
        x = x.unsqueeze(1)
    elif x.ndim == 4 and shape[3] in CHANNELS and shape[1] not in CHANNELS:
        x = x.permute(0, 3, 1, 2)
    x = x.detach().cpu()
    return (x if x.dtype == torch.uint8 and x.ndim == 4 else x.float()).contiguous()
