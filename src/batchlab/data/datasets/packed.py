"""Datasets of images that are packed into large files, and are read there."""

import logging
import re
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

from batchlab.data.containers import ContainerSource, Index, cached_index
from batchlab.data.corpus import PART_NAMES, TRAIN, Corpus, Items, NoDataError
from batchlab.data.formats.recordio import extract_image, scan_records
from batchlab.data.formats.shards import scan_shards
from batchlab.data.listing import existing_folder, list_files, locate
from batchlab.data.modalities.image.framing import Framing, ImageSize
from batchlab.data.modalities.image.modality import Images
from batchlab.errors import UserError, first_few

log = logging.getLogger(__name__)


def recordio(root: str | Path | None = None, image_size: ImageSize = 112, channels: Literal[1, 3] = 3) -> Corpus:
    """Read MXNet's `train.rec`, the format of MS1MV3, CASIA-WebFace, Glint360K and others.

    Args:
        root: The folder that holds `train.rec`, or a `.rec` file of any name.
    """
    modality = Images(Framing(image_size), channels, prealigned=True)
    if root is None:
        raise NoDataError("No data is named. Set root=FOLDER, to the folder with train.rec.", modality)
    given = Path(root).expanduser().absolute()
    if (path := given if given.is_file() else locate(existing_folder("root", root), "train.rec")) is None:
        raise UserError(f"root={root} holds no train.rec. Name the folder that does, or a .rec file itself.")
    listing = path.with_suffix(".idx") if path.with_suffix(".idx").is_file() else None
    index = cached_index([path, *filter(None, [listing])], partial(scan_records, path, listing), "recordio")
    return Corpus(_make_items(ContainerSource(path.parent, [path], index, modality, extract_image), index))


def shards(
    root: str | Path | None = None,
    pattern: str | None = None,
    label: str = "cls",
    image_size: ImageSize = 112,
    channels: Literal[1, 3] = 3,
    zoom: float = 1,
    crop_size: ImageSize | None = None,
) -> Corpus:
    """Read uncompressed tars of images and labels, as WebDataset writes them. See `image_folder` for the framing.

    Args:
        root: A shard, or a folder of shards. Shards with train, val or test in their paths go to those parts.
        pattern: A glob that picks shards, such as `train-*.tar`.
        label: The suffix of a sample's file with its label, `json.FIELD`, or `folder`.
    """
    modality = Images(Framing(image_size, zoom, crop_size), channels)
    if root is None:
        raise NoDataError("No data is named. Set root=FOLDER, to the folder with the .tar files.", modality)
    given = Path(root).expanduser().absolute()
    folder, names = (given.parent, [given.name]) if given.is_file() else (given, _list_shards(root, pattern))
    paths = [folder / name for name in names]
    index = cached_index(paths, partial(scan_shards, paths, label), f"shards {label}")
    items = _make_items(ContainerSource(folder, paths, index, modality), index)
    return Corpus(items, _assign_parts(names)[index.files])


def _make_items(source: ContainerSource, index: Index) -> Items:
    return Items(source, np.arange(len(source)), index.labels, index.classes)


def _list_shards(root: str | Path, pattern: str | None) -> list[str]:
    names = list_files(existing_folder("root", root), (".tar", ".tar.gz", ".tgz"), pattern)
    plain = {name for name in names if name.lower().endswith(".tar")}
    if packed := [name for name in names if re.sub(r"(?i)\.(tar\.gz|tgz)$", ".tar", name) not in plain]:
        raise UserError(
            f"{first_few(packed)} in {root} can't be read in place. Uncompress each with gunzip, or leave it out with "
            "'pattern=*.tar'."
        )
    if not plain:
        raise UserError(f"root={root} holds no .tar files{f' that match pattern={pattern}' if pattern else ''}.")
    return [name for name in names if name in plain]


def _assign_parts(names: list[str]) -> np.ndarray:
    """Return each shard's part. A word that all the names share, as in `face-train-01.tar`, does not count."""
    words = [set(re.findall("[a-z]+", name.lower())) & PART_NAMES.keys() for name in names]
    shared = set.intersection(*words)
    parts = [{PART_NAMES[word] for word in own - shared} or {TRAIN} for own in words]
    if unclear := [name for name, own in zip(names, parts, strict=True) if len(own) > 1]:
        raise UserError(f"The shards {first_few(unclear)} are named as several splits. Rename them.")
    if any(own != {TRAIN} for own in parts):
        log.info("The shards with val or test in their paths are taken for those splits.")
    return np.array([own.pop() for own in parts])
