"""Finding the items in what a user gives to a trained model: paths, folders, pictures, arrays and lists of them."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from batchlab.data.datasets.lists import read_all_entries
from batchlab.data.encoded import EncodedModality
from batchlab.data.files import find_files
from batchlab.data.formats.archives import data_folder, is_archive
from batchlab.data.formats.entry import ListOptions
from batchlab.data.formats.kaldi import is_kaldi
from batchlab.data.modalities.arrays import SCALAR
from batchlab.data.modalities.audio.spans import Clip
from batchlab.data.modalities.text import Texts, shorten
from batchlab.data.modality import Modality, NamedItem
from batchlab.errors import UserError
from batchlab.inference.text_inputs import read_texts
from batchlab.system.tensors import read_tensors

PATH = str | os.PathLike


def collect_items(given: Any, modality: Modality) -> list[NamedItem]:
    """Return the items in one item, a batch, a folder, a file of arrays, or a list of any of these."""
    if not (found := _collect(given, modality)):
        raise UserError("There is nothing to embed. Give at least one item.")
    return [NamedItem(name or f"item {index}", content) for index, (name, content) in enumerate(found)]


def read_arrays(path: Path) -> Mapping[str, Any]:
    """Read a file with `x` among its entries, or with that array alone."""
    if path.suffix.lower() not in (".npy", ".npz", ".pt", ".pth", ".safetensors"):
        raise UserError(f"This model reads no files but arrays, and {path} holds none. Give a .npy, .npz or .pt file.")
    content = read_tensors(path)
    content = content if isinstance(content, Mapping) else {"x": content}
    if not isinstance(content.get("x"), np.ndarray | torch.Tensor):
        raise UserError(f"{path} has no array called x. Save it with numpy.savez(path, x=x).")
    return content


def _collect(given: Any, modality: Modality) -> list[NamedItem]:
    if isinstance(given, np.ndarray) and given.ndim == 0:
        given = given.item()
    if modality.is_item(given) or isinstance(given, Image.Image):
        return [NamedItem(shorten(given) if isinstance(given, str) else "", given)]
    if isinstance(given, PATH):
        if not os.fspath(given):
            raise UserError("A path is empty. Give a file or a folder.")
        return _collect_at(Path(given), modality)
    if isinstance(given, list | tuple) and given and isinstance(given[0], SCALAR):
        given = np.array(given)
    if isinstance(given, np.ndarray | torch.Tensor) and str(getattr(given.dtype, "kind", "f")) not in "UO":
        return [NamedItem("", item) for item in (given if modality.is_batch(tuple(given.shape)) else [given])]
    if not isinstance(given, Iterable) or isinstance(given, bytes | Mapping):
        raise UserError(f"A {type(given).__name__} can't be embedded. Give paths, PIL images, arrays or texts.")
    return [found for each in given for found in _collect(each, modality)]


def _collect_at(given: Path, modality: Modality) -> list[NamedItem]:
    if isinstance(modality, Texts):
        return read_texts(given.expanduser())
    if not (path := given.expanduser()).exists():
        raise UserError(f"{given} does not exist (looked at {path.absolute()}). Check the path.")
    if not isinstance(modality, EncodedModality):
        items = _collect(read_arrays(path)["x"], modality)
        return [NamedItem(f"{given}[{index}]", item.content) for index, item in enumerate(items)]
    if modality.reads_kaldi and is_kaldi(path):
        home, entries = read_all_entries(path, None, ListOptions(), labelled=False)
        return [
            NamedItem(str(entry.id), Clip(home / name.removesuffix(entry.span.suffix), entry.span))
            for name, entry in sorted(entries.items(), key=lambda named: named[1].line)
        ]
    if not (path.is_dir() or is_archive(path)):
        return [NamedItem(str(given), path.absolute())]
    folder = data_folder("path", path)
    if not (names := find_files(folder, modality)):
        raise UserError(f"{given} holds no {modality.noun}s, which is what this model takes. Name another folder.")
    return [NamedItem(str(given / name), folder / name) for name in names]
