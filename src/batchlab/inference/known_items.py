"""Items with their names, as they are given for a gallery."""

import re
import warnings
from collections.abc import Mapping, Sequence
from itertools import compress
from pathlib import Path
from typing import Any

from batchlab.data.datasets.labelling import are_splits
from batchlab.data.datasets.tensors import in_memory
from batchlab.data.encoded import EncodedModality
from batchlab.data.formats.archives import data_folder, is_archive
from batchlab.data.formats.kaldi import read_kaldi
from batchlab.data.listing import nfc
from batchlab.data.modalities.text import Texts, shorten
from batchlab.data.modality import Modality, NamedItem
from batchlab.errors import UserError, first_few
from batchlab.inference.inputs import PATH, collect_items, read_arrays
from batchlab.inference.text_inputs import read_named_texts
from batchlab.labels import find_unlabelled


def named_items(given: Any, modality: Modality) -> tuple[list[str], list[NamedItem]]:
    """Return the items and a name for each: its key in a mapping, its folder, its file, its speaker, or its `y`."""
    if isinstance(given, Mapping) and given:
        named = [(str(name), item) for name, items in given.items() for item in collect_items(items, modality)]
        return [name for name, _ in named], [item for _, item in named]
    if isinstance(modality, Texts) and isinstance(given, str):
        raise UserError(
            f"A str is one text, and makes no gallery. For a file, give Path({given[:100]!r}). For texts, a list."
        )
    paths = given if isinstance(given, list | tuple) else [given]
    if not paths or not all(isinstance(path, PATH) for path in paths):
        raise UserError("The gallery must be a folder, or a dict from each name to its items.")
    found = [_named_at(path, modality) for path in paths]
    return [name for names, _ in found for name in names], [item for _, items in found for item in items]


def warn_of_numbered_names(names: Sequence[str], paths: Sequence[str]) -> None:
    """Warn if files such as 1.jpg and 2.jpg each become a name, since they may all be of one person."""
    by_file = all(name == nfc(Path(path).stem) for name, path in zip(names, paths, strict=True))
    if by_file and len(set(names)) > 1 and len({re.sub(r"\d+", "", name) for name in names}) == 1:
        warnings.warn(
            f"Each file gets a name of its own: {first_few(names)}. If they are all of one person, remove those "
            "names, and enrol them with --name.",
            stacklevel=3,
        )


def _named_at(gallery: Any, modality: Modality) -> tuple[list[str], list[NamedItem]]:
    if isinstance(modality, Texts):
        if not isinstance(gallery, str):
            return read_named_texts(Path(gallery).expanduser())
        return [shorten(gallery)], collect_items(gallery, modality)
    if not isinstance(modality, EncodedModality):
        arrays = read_arrays(Path(gallery).expanduser())
        if "y" not in arrays:
            raise UserError(f"{gallery} has no names. Save it with numpy.savez(path, x=x, y=names).")
        items = in_memory(arrays["x"], arrays["y"]).items
        named = ~find_unlabelled(items.classes.tolist())[items.labels]
        return list(map(str, items.classes[items.labels[named]].tolist())), list(
            compress(collect_items(gallery, modality), named)
        )
    if (path := Path(gallery).expanduser()).is_file() and not is_archive(path):
        return [nfc(path.stem)], collect_items(gallery, modality)
    folder, given = data_folder("gallery", Path(gallery)), collect_items(gallery, modality)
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
