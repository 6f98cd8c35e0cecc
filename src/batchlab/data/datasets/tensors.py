"""Datasets of vectors or images that are already arrays."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import TensorDataset

from batchlab.data.corpus import Corpus, Items, Source, spread_rows
from batchlab.data.image.decoding import pixels
from batchlab.errors import UserError, some
from batchlab.labels import Labels, as_array, encode
from batchlab.system.files import read_tensors

CHANNELS = (1, 2, 3, 4)
NUMBER = int | float | np.number


def tensor_file(path: str | Path | None = None) -> Corpus:
    """A `.npz`, `.pt` or `.safetensors` file with `x`, `y` and optionally `superclass`."""
    if path is None:
        raise UserError("No data is named. Set path=FILE, to a .npz, .pt or .safetensors file with x and y.")
    content = read_tensors(Path(path).expanduser())
    if not isinstance(content, Mapping) or "x" not in content or "y" not in content:
        found = some(content, 6) if isinstance(content, Mapping) else f"a {type(content).__name__}"
        raise UserError(
            f"{path} must have entries called x and y, but holds {found or 'none'}. "
            "Save it with numpy.savez(path, x=x, y=y) or torch.save({'x': x, 'y': y}, path)."
        )
    return in_memory(content["x"], content["y"], content.get("superclass"))


def in_memory(x: Any, y: Labels = None, superclass: Labels = None) -> Corpus:
    """A dataset for `batchlab.train(data=...)`.

    Args:
        x: An array or tensor of vectors or images, a `TensorDataset` of (x, y), or any map-style dataset
            whose entries are items or start with one. uint8 images run from 0 to 255; all else is used as is.
        y: One label an item, or one-hot rows. A `TensorDataset` may bring its own.
        superclass: One label an item, for the hierarchical sampler.
    """
    if isinstance(x, TensorDataset):
        y = x.tensors[1] if y is None and len(x.tensors) > 1 else y
        x = x.tensors[0]
    if y is None:
        raise UserError("The labels are missing. Pass one an item: in_memory(dataset, labels).")
    x = _stacked(x)
    source = ArraySource(x) if isinstance(x, np.ndarray | torch.Tensor) else DatasetSource(x)
    classes, labels = encode(_without_one_hot(y), "y")
    parent_names, parents = (None, None) if superclass is None else encode(superclass, "superclass")
    for name, column in (("y", labels), ("superclass", parents)):
        if column is not None and len(column) != len(x):
            raise UserError(f"x has {len(x):,} items and {name} has {len(column):,}. Give one label an item.")

    if parent_names is not None and parents is not None:
        pairs, nested = encode(parents.astype(np.int64) * len(classes) + labels)
        if len(pairs) > len(classes):  # Labels count within their superclass.
            names = [f"{parent_names[pair // len(classes)]}/{classes[pair % len(classes)]}" for pair in pairs]
            classes, labels = np.array(names), nested
    return Corpus(Items(source, np.arange(len(labels)), labels, classes, parents))


class ArraySource(Source):
    slow = False

    def __init__(self, x: np.ndarray | torch.Tensor) -> None:
        self._x = _standard_form(x)
        if self._x.is_floating_point():
            bad = (~self._x.flatten(1).isfinite().all(dim=1)).nonzero()[:, 0]
            if len(bad):
                raise UserError(
                    f"{len(bad):,} items of x hold NaN or infinity: rows {some(bad.tolist())}. "
                    "Fill those values in, or remove the rows."
                )

    def __len__(self) -> int:
        return len(self._x)

    def load(self, row: int) -> torch.Tensor:
        return self._x[row].clone()

    def finish(self, item: Any) -> torch.Tensor:
        return item_tensor(item)

    def read(self, rows: np.ndarray, draws: np.ndarray | None = None) -> torch.Tensor:
        return self._x[torch.from_numpy(rows)]

    def fingerprint(self, rows: np.ndarray) -> bytes:
        return hashlib.sha256((self._x if len(rows) == len(self) else self.read(rows)).numpy().data).digest()


class DatasetSource(Source):
    runs_user_code = True

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset

    def __len__(self) -> int:
        return len(self._dataset)

    def load(self, row: int) -> Any:
        entry = self._dataset[row]
        is_record = isinstance(entry, tuple | list) and not isinstance(entry[0], NUMBER)
        return entry[0] if is_record else entry

    def finish(self, item: Any) -> torch.Tensor:
        return item_tensor(item)

    def fingerprint(self, rows: np.ndarray) -> bytes:
        sample = (self.finish(self.load(int(rows[place]))).numpy().tobytes() for place in spread_rows(len(rows)))
        return hashlib.sha256(b"".join(sample)).digest()


def item_tensor(item: Any) -> torch.Tensor:
    if isinstance(item, Image.Image):
        return pixels(item.convert("L" if item.mode in ("1", "L") else "RGB"))
    return _standard_form((item if isinstance(item, torch.Tensor) else np.asarray(item))[None])[0]


def _standard_form(x: np.ndarray | torch.Tensor) -> torch.Tensor:
    """float32 [items, features], or uint8 or float32 [items, channels, height, width]."""
    if isinstance(x, np.ndarray):
        if x.dtype.kind not in "biuf":
            raise UserError(f"x holds {x.dtype} values. Give numbers, as an array of vectors or of images.")
        x = torch.from_numpy(np.require(x, np.uint8 if x.dtype == np.uint8 else np.float32, ["C", "W"]))
    shape = tuple(x.shape)
    if not 1 <= x.ndim <= 4 or x.numel() == 0:
        raise UserError(f"x has the shape {shape}. Give [items, features] or [items, channels, height, width].")
    if x.ndim in (1, 3):
        x = x.unsqueeze(1)
    elif x.ndim == 4 and shape[3] in CHANNELS and shape[1] not in CHANNELS:
        x = x.permute(0, 3, 1, 2)
    x = x.detach().cpu()
    return (x if x.dtype == torch.uint8 and x.ndim == 4 else x.float()).contiguous()


def _stacked(rows: Any) -> Any:
    """A list of equal arrays, or of equal lists of numbers, as one array. Anything else stays as it is."""

    def form(row: Any) -> object:
        if isinstance(row, np.ndarray | torch.Tensor):
            return tuple(row.shape), row.dtype
        return len(row) if isinstance(row, list | tuple) and all(isinstance(cell, NUMBER) for cell in row) else None

    if not isinstance(rows, list | tuple) or not rows or (first := form(rows[0])) is None:
        return rows
    if any(form(row) != first for row in rows):
        return rows
    return torch.stack(list(rows)) if all(isinstance(row, torch.Tensor) for row in rows) else np.array(rows)


def _without_one_hot(y: Labels) -> Labels:
    y = _stacked(y)
    if getattr(y, "ndim", 1) != 2 or y.shape[1] == 1:
        return y
    rows = as_array(y)
    if rows.dtype.kind not in "biuf" or not (np.isin(rows, (0, 1)).all() and (rows.sum(axis=1) == 1).all()):
        raise UserError(f"y has the shape {rows.shape} but is not one-hot. Give one label an item.")
    return rows.argmax(axis=1)
