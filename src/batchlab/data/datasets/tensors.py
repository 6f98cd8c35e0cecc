"""Datasets of vectors or images that are already arrays."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import TensorDataset

from batchlab.data.corpus import Corpus, Items
from batchlab.data.formats.paths import is_item_name
from batchlab.data.formats.superclasses import read_superclasses
from batchlab.data.modalities.arrays import SCALAR, ArraySource, DatasetSource
from batchlab.data.modalities.text import TextSource
from batchlab.data.modality import Modality
from batchlab.data.source import ListSource, Source
from batchlab.errors import UserError, first_few
from batchlab.labels import Labels, as_array, encode, text_array
from batchlab.system.tensors import read_tensors


def tensor_file(
    path: str | Path | None = None,
    recordings: str | None = None,
    superclasses: str | Path | None = None,
    encoding: str | None = None,
) -> Corpus:
    """Read a `.npz`, `.pt` or `.safetensors` file with `x`, `y` and optionally `superclass`.

    Args:
        recordings: The entry that names each item's recording.
        superclasses: A CSV file of class,superclass, in place of that entry.
    """
    if path is None:
        raise UserError("No data is named. Set path=FILE, to a .npz, .pt or .safetensors file with x and y.")
    content = read_tensors(Path(path).expanduser())
    if not isinstance(content, Mapping) or "x" not in content or "y" not in content:
        found = first_few(content, 6) if isinstance(content, Mapping) else f"a {type(content).__name__}"
        raise UserError(
            f"{path} must have entries called x and y, but holds {found or 'none'}. "
            "Save it with numpy.savez(path, x=x, y=y) or torch.save({'x': x, 'y': y}, path)."
        )
    if recordings is not None and recordings not in content:
        raise UserError(f"recordings={recordings} is no entry of {path}. It has {first_few(content, 8)}.")
    parents = content.get("superclass")
    if superclasses is not None:
        classes, labels = encode(_decode_one_hot(content["y"]), "y")
        of_classes = read_superclasses(Path(superclasses).expanduser(), list(map(str, classes)), encoding)
        parents = np.array(of_classes)[labels]
    return in_memory(content["x"], content["y"], parents, recordings and content[recordings])


def in_memory(
    x: Any, y: Labels = None, superclass: Labels = None, recordings: Labels = None, modality: Modality | None = None
) -> Corpus:
    """Wrap data that is in memory for `batchlab.train(data=...)`.

    Args:
        x: An array or tensor of vectors or images, a list of texts, a `TensorDataset` of (x, y), or any map-style
            dataset whose entries are items or start with one. uint8 images run from 0 to 255; all else is used as is.
        y: One label an item, or one-hot rows. A `TensorDataset` may bring its own.
        superclass: One label an item, for the hierarchical sampler.
        recordings: One label an item, such as its video or its camera.
        modality: A kind of data of your own. `x` is then a sequence of the items that it takes.
    """
    if isinstance(x, TensorDataset):
        y = x.tensors[1] if y is None and len(x.tensors) > 1 else y
        x = x.tensors[0]
    if y is None:
        raise UserError("The labels are missing. Pass one an item: in_memory(dataset, labels).")
    if modality is None and isinstance(x, list | tuple) and x and isinstance(x[0], str):
        if empty := [row for row, text in enumerate(x) if not isinstance(text, str) or not text.strip()]:
            raise UserError(f"{len(empty):,} items of x have no text: rows {first_few(empty)}. Remove those rows.")
        if all(map(is_item_name, x)):
            raise UserError(f"x holds paths, such as {x[0]}. List them in a table, and use dataset=table.")
        x = TextSource(x)
    x = _stack(x) if modality is None else ListSource(x, modality)
    kind = ArraySource if isinstance(x, np.ndarray | torch.Tensor) else DatasetSource
    source = x if isinstance(x, Source) else kind(x)
    classes, labels = encode(_decode_one_hot(y), "y")
    parent_names, parents = (None, None) if superclass is None else encode(superclass, "superclass")
    recorded = None if recordings is None else encode(recordings, "recordings")[1]
    for name, column in (("y", labels), ("superclass", parents), ("recordings", recorded)):
        if column is not None and len(column) != len(x):
            raise UserError(f"x has {len(x):,} items and {name} has {len(column):,}. Give one label an item.")

    own_labels, recording_names = {}, recorded
    if parent_names is not None and parents is not None:
        pairs, nested = encode(parents.astype(np.int64) * len(classes) + labels)
        if len(pairs) > len(classes):  # The run settles whether labels count within their superclass.
            own = classes[pairs % len(classes)].tolist()
            names = [
                f"{parent}/{label}" for parent, label in zip(parent_names[pairs // len(classes)], own, strict=True)
            ]
            classes, labels, own_labels = text_array(names), nested, dict(zip(names, own, strict=True))
    if recorded is not None:  # A camera that saw several classes is a recording of each.
        recorded = encode(labels.astype(np.int64) << 32 | recorded)[1]
    items = Items(source, np.arange(len(labels)), labels, classes, parents, recorded)
    return Corpus(items, own_labels=own_labels, recording_names=recording_names)


def _stack(items: Any) -> Any:
    """Stack a list of equal arrays, or of equal lists of numbers, into one array. Return anything else unchanged."""

    def describe(item: Any) -> object:
        if isinstance(item, np.ndarray | torch.Tensor):
            return tuple(item.shape), item.dtype
        return len(item) if isinstance(item, list | tuple) and all(isinstance(cell, SCALAR) for cell in item) else None

    if not isinstance(items, list | tuple) or not items or (first := describe(items[0])) is None:
        return items
    if any(describe(item) != first for item in items):
        return items
    return torch.stack(list(items)) if all(isinstance(item, torch.Tensor) for item in items) else np.array(items)


def _decode_one_hot(y: Labels) -> Labels:
    y = _stack(y)
    if getattr(y, "ndim", 1) != 2 or y.shape[1] == 1:
        return y
    rows = as_array(y)
    if rows.dtype.kind not in "biuf" or not (np.isin(rows, (0, 1)).all() and (rows.sum(axis=1) == 1).all()):
        raise UserError(f"y has the shape {rows.shape} but is not one-hot. Give one label an item.")
    return rows.argmax(axis=1)
