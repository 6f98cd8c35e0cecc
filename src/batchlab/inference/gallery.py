"""The known items that `identify` chooses among."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from batchlab.data.datasets.labelling import are_splits
from batchlab.data.datasets.tensors import in_memory
from batchlab.data.formats.archives import data_folder
from batchlab.data.formats.kaldi import read_kaldi
from batchlab.data.listing import nfc
from batchlab.errors import UserError, first_few
from batchlab.inference.inputs import PATH, Inputs, NamedItem, arrays_in


def read_gallery(gallery: Any, inputs: Inputs) -> tuple[list[str], list[NamedItem]]:
    """A name for each item: its key in a mapping, its folder, its file's own name, its speaker, or its `y`."""
    if isinstance(gallery, Mapping) and gallery:
        named = [(str(name), given) for name, items in gallery.items() for given in inputs.collect(items)]
        return [name for name, _ in named], [given for _, given in named]
    if not isinstance(gallery, PATH):
        raise UserError("The gallery must be a folder, or a dict from each name to its items.")
    if inputs.media is None:
        arrays = arrays_in(Path(gallery).expanduser())
        if "y" not in arrays:
            raise UserError(f"{gallery} has no names. Save it with numpy.savez(path, x=x, y=names).")
        items = in_memory(arrays["x"], arrays["y"]).items
        return list(map(str, items.classes[items.labels].tolist())), inputs.collect(gallery)
    folder, given = data_folder("gallery", Path(gallery)), inputs.collect(gallery)
    if any(not isinstance(item.content, Path) for item in given):
        speakers = {entry.id: entry.label for entry in read_kaldi(folder, "gallery")}
        return [speakers[item.name] for item in given], given
    paths = [item.content.relative_to(folder) for item in given]
    names = [nfc(path.parts[0] if len(path.parts) > 1 else path.stem) for path in paths]
    if are_splits(names):
        raise UserError(
            f"{gallery} holds {first_few(sorted(set(names)))}, which are splits and not names. Name one of them."
        )
    if all(len(path.parts) > 2 for path in paths):
        warnings.warn(
            f"The names are the folders right inside {gallery}, so {paths[0].as_posix()} is {names[0]}. "
            "If they are further down, give the folder that holds them.",
            stacklevel=3,
        )
    return names, given
