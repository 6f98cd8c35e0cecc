"""Sources of vectors or images that need no decoding."""

import copy
import hashlib
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from PIL import Image

from batchlab.data.modalities.image.decoding import pixels
from batchlab.data.source import Clips, Kind, KindName, Source, spread_rows
from batchlab.errors import UserError, first_few

CHANNELS = (1, 2, 3, 4)
BLOCK_VALUES = 1 << 20
SCALAR = int | float | np.number


@dataclass(frozen=True)
class Arrays(Kind):
    """They are used as they are, and never cropped."""

    name: KindName
    noun: str

    @classmethod
    def like(cls, item: torch.Tensor) -> "Arrays":
        """An array has only its shape to say what it is. This is the one place that goes by that."""
        return cls("vectors", "vector") if item.ndim == 1 else cls("images", "image")

    def to_tensor(self, item: Any) -> torch.Tensor:
        return item_tensor(item)

    def collate(self, items: list[torch.Tensor], variants: np.ndarray, draws: np.ndarray | None) -> torch.Tensor:
        return torch.stack(items)


class _InMemory(Source):
    def collate(self, items: list[torch.Tensor], rows: np.ndarray, draws: np.ndarray | None) -> torch.Tensor | Clips:
        for row, item in zip(rows, items, strict=True):
            if item.shape != items[0].shape:
                raise UserError(
                    f"Item {rows[0]} has the shape {tuple(items[0].shape)} and item {row} has "
                    f"{tuple(item.shape)}. Make them equal, with a Resize in dataset.transform."
                )
        return super().collate(items, rows, draws)

    def transformed_to(self, item: torch.Tensor) -> Source:
        source = copy.copy(self)
        source.modality = Arrays.like(item)
        return source


class ArraySource(_InMemory):
    """It keeps `x` as it is, and converts what is read. As float32, the whole may be four times as large."""

    slow = False

    def __init__(self, x: np.ndarray | torch.Tensor) -> None:
        _check_shape(x)
        self._x = x if isinstance(x, np.ndarray) else x.detach().cpu()
        self.modality = Arrays.like(self.load(0))
        blocks = self._blocks(np.arange(len(x)))
        if bad := [row for rows, items in blocks for row in rows[~items.flatten(1).isfinite().all(dim=1).numpy()]]:
            raise UserError(
                f"{len(bad):,} items of x hold NaN or infinity: rows {first_few(bad)}. "
                "Fill those values in, or remove the rows."
            )

    def __len__(self) -> int:
        return len(self._x)

    def load(self, row: int) -> torch.Tensor:
        return self.read(np.array([row]))[0]

    def read(self, rows: np.ndarray, draws: np.ndarray | None = None) -> torch.Tensor:
        return _standard_form(self._x[rows] if isinstance(self._x, np.ndarray) else self._x[torch.from_numpy(rows)])

    def fingerprint(self, rows: np.ndarray) -> bytes:
        return self._whole_digest if len(rows) == len(self) else self._digest(rows)

    @cached_property
    def _whole_digest(self) -> bytes:
        return self._digest(np.arange(len(self)))

    def _digest(self, rows: np.ndarray) -> bytes:
        digest = hashlib.sha256()
        for _, items in self._blocks(rows):
            digest.update(items.numpy().data)
        return digest.digest()

    def _blocks(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, torch.Tensor]]:
        size = max(1, BLOCK_VALUES // math.prod(self._x.shape[1:]))
        return ((block, self.read(block)) for block in np.split(rows, range(size, len(rows), size)))


class DatasetSource(_InMemory):
    runs_user_code = True

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset

    @cached_property
    def modality(self) -> Kind:  # type: ignore[override]
        return Arrays.like(item_tensor(self.load(0)))

    def __len__(self) -> int:
        return len(self._dataset)

    def load(self, row: int) -> Any:
        entry = self._dataset[row]
        is_record = isinstance(entry, tuple | list) and not isinstance(entry[0], SCALAR)
        return entry[0] if is_record else entry

    def fingerprint(self, rows: np.ndarray) -> bytes:
        sample = (item_tensor(self.load(int(rows[place]))).numpy().tobytes() for place in spread_rows(len(rows)))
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
    """float32 [items, features], or uint8 or float32 [items, channels, height, width]."""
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
