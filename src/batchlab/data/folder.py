"""Datasets with a folder for each class."""

import unicodedata
import warnings
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import Literal

import numpy as np

from batchlab.data.images import IMAGE_SUFFIXES, ImageFiles, ImageSize
from batchlab.data.items import TEST, TRAIN, VALIDATION, Corpus, Items
from batchlab.data.listing import existing_folder, list_files
from batchlab.data.superclasses import read_superclasses
from batchlab.errors import UserError, some, whole_number
from batchlab.labels import encode

SPLIT_FOLDERS = {"train", "training", "val", "valid", "validation", "dev", "test", "testing"}


def image_folder(
    root: str | Path | None = None,
    test_root: str | Path | None = None,
    validation_root: str | Path | None = None,
    pattern: str | None = None,
    class_depth: int | Literal["auto"] = "auto",
    superclasses: str | Path | None = None,
    image_size: ImageSize = 64,
    channels: Literal[1, 3] = 3,
) -> Corpus:
    """Images in `root/class/`, or in `root/superclass/class/` with `class_depth=2`.

    Args:
        test_root: Test images, laid out like `root`. A folder of the same name is the same class.
        validation_root: Validation images, likewise.
        pattern: A glob that picks files, such as `*/*.jpg`.
        class_depth: How many folders down the classes are. A folder inside a class is a recording.
        superclasses: A CSV file of class, superclass.
    """
    if root is None and test_root is None:
        raise UserError("No data is named. Set root=FOLDER, to a folder with a subfolder for each class.")
    given = {
        TRAIN: ("root", root),
        VALIDATION: ("validation", validation_root),
        TEST: ("test_root", test_root),
    }
    files = {}
    for part, (option, path) in given.items():
        if path is not None:
            folder = existing_folder(option, path)
            files[part] = folder, find_images(folder, pattern, class_depth)
    _check_apart([folder for folder, _ in files.values()])
    return corpus_of(files, 1 if class_depth == "auto" else class_depth, image_size, channels, superclasses)


def find_images(root: Path, pattern: str | None, class_depth: int | Literal["auto"]) -> list[str]:
    names = list_files(root, IMAGE_SUFFIXES, pattern)
    if not names:
        if pattern is not None:
            raise UserError(f"No image in {root} matches pattern={pattern}. Try pattern=null for all of them.")
        raise UserError(f"{root} holds no images. Put files such as class/name.jpg or class/name.png there.")
    tops = {name.split("/")[0] for name in names if "/" in name}
    deepest = max(names, key=lambda name: name.count("/"))
    if {top.lower() for top in tops} <= SPLIT_FOLDERS and deepest.count("/") > 1:
        raise UserError(
            f"{root} holds {some(sorted(tops))}, which are splits and not classes. Name each one: "
            "root=.../train test_root=.../test validation=.../val"
        )
    if class_depth == "auto" and deepest.count("/") > 1:
        raise UserError(
            f"{root} has nested folders, such as {deepest}, so the class could be at either level. Set "
            "class_depth=1 for class/recording/image, or class_depth=2 for superclass/class/image."
        )
    depth = 1 if class_depth == "auto" else whole_number("class_depth", class_depth)
    if deepest.count("/") < depth:
        way_out = f"Use class_depth={deepest.count('/')}" if "/" in deepest else "Give each class a subfolder"
        raise UserError(f"No image in {root} is {depth} folders down: the deepest is {deepest}. {way_out}.")
    strays = [name for name in names if name.count("/") < depth]
    if strays:
        warnings.warn(f"Left out images of {root} that are in no class folder: {some(strays)}.", stacklevel=2)
    return [name for name in names if name.count("/") >= depth]


def corpus_of(
    files: Mapping[int, tuple[Path, list[str]]],
    class_depth: int,
    image_size: ImageSize,
    channels: int,
    superclasses: str | Path | None = None,
    conventional: bool = False,
) -> Corpus:
    """Label each part's files by the folders that they are in."""
    # macOS stores accents decomposed; most other systems, and people's lists, compose them.
    paths = [unicodedata.normalize("NFC", name).split("/") for _, names in files.values() for name in names]
    classes, labels = encode(["/".join(path[:class_depth]) for path in paths])

    parents = None
    if superclasses is not None:
        parents = encode(read_superclasses(Path(superclasses).expanduser(), classes.tolist()))[1][labels]
    elif class_depth > 1:
        parents = encode([name.rpartition("/")[0] for name in classes.tolist()])[1][labels]
    recordings = None
    if any(len(path) > class_depth + 1 for path in paths):
        # A file that lies directly in its class's folder is a recording of its own.
        recordings = encode(["/".join(path[: class_depth + 1]) for path in paths])[1]

    source = ImageFiles(list(files.values()), image_size, channels)
    parts = np.repeat(list(files), [len(names) for _, names in files.values()])
    return Corpus(Items(source, np.arange(len(paths)), labels, classes, parents, recordings), parts, conventional)


def _check_apart(folders: list[Path]) -> None:
    real = sorted(folder.resolve() for folder in folders)
    for outer, inner in pairwise(real):
        if inner.is_relative_to(outer):
            raise UserError(
                f"{inner} is, or is inside, {outer}, so the same images would be trained on and scored. "
                "Give separate folders, or only root=FOLDER to have it split."
            )
