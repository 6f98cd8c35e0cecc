"""Datasets with a folder for each class."""

import logging
import unicodedata
import warnings
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Literal

import numpy as np

from batchlab.data.framing import Framing, ImageSize
from batchlab.data.items import TEST, TRAIN, VALIDATION, Corpus, Items
from batchlab.data.listing import existing_folder
from batchlab.data.media import Media, audio, images
from batchlab.data.superclasses import read_superclasses
from batchlab.data.trials import Trials, match_files, one_file_each, read_trials
from batchlab.errors import UserError, some, whole_number
from batchlab.labels import encode

log = logging.getLogger(__name__)

SPLIT_FOLDERS = {"train", "training", "val", "valid", "validation", "dev", "test", "testing"}
Depth = int | Literal["auto"]
Files = dict[int, tuple[Path, list[str]]]
"""For TRAIN, VALIDATION and TEST: a folder, and the paths below it."""


def image_folder(
    root: str | Path | None = None,
    test_root: str | Path | None = None,
    validation: str | Path | None = None,
    trials: str | Path | None = None,
    pattern: str | None = None,
    class_depth: Depth = "auto",
    superclasses: str | Path | None = None,
    image_size: ImageSize = 64,
    channels: Literal[1, 3] = 3,
    zoom: float = 1,
    crop_size: ImageSize | None = None,
    rotations: bool = False,
    flips: bool = False,
    fit_ink: bool = False,
) -> Corpus:
    """Images in `root/class/`, or in `root/superclass/class/` with `class_depth=2`.

    Args:
        test_root: Test files, laid out like `root`. A folder of the same name is the same class.
        validation: Such a folder for validation, or a trial list.
        trials: The pairs to test on, as paths below `test_root`, or else below `root`.
        pattern: A glob that picks files, such as `*/*.jpg`.
        class_depth: How many folders down the classes are. A folder inside a class is a recording.
        superclasses: A CSV file of class, superclass.
        zoom: 2 keeps the middle half of each side of a picture.
        crop_size: A window of `image_size`: anywhere for training, and at the centre for scoring.
        rotations: Each quarter turn of a class is a new class to train on.
        flips: So is the mirror image of each.
        fit_ink: For dark drawings on white: the frame goes around the ink, wherever and however large that is.
    """
    media = images(Framing(image_size, zoom, crop_size, rotations, flips, fit_ink), channels)
    return _folders(media, root, test_root, validation, trials, pattern, class_depth, superclasses)


def audio_folder(
    root: str | Path | None = None,
    test_root: str | Path | None = None,
    validation: str | Path | None = None,
    trials: str | Path | None = None,
    pattern: str | None = None,
    class_depth: Depth = "auto",
    superclasses: str | Path | None = None,
    crop_frames: int = 200,
    speeds: Sequence[float] = (1,),
) -> Corpus:
    """Sound files in `root/speaker/`, or in `root/speaker/recording/` with `class_depth=1`. See `image_folder`.

    Args:
        crop_frames: The length of a training crop, in frames of 10 ms.
        speeds: Each one makes a new training class of every speaker.
    """
    media = audio(crop_frames, speeds)
    return _folders(media, root, test_root, validation, trials, pattern, class_depth, superclasses)


def _folders(
    media: Media,
    root: str | Path | None,
    test_root: str | Path | None,
    validation: str | Path | None,
    trials: str | Path | None,
    pattern: str | None,
    class_depth: Depth,
    superclasses: str | Path | None,
) -> Corpus:
    if root is None and test_root is None:
        raise UserError("No data is named. Set root=FOLDER, to a folder with a subfolder for each class.")
    lists = {} if trials is None else {TEST: trials}
    if validation is not None and Path(validation).expanduser().is_file():
        lists[VALIDATION], validation = validation, None
    given = {TRAIN: ("root", root), VALIDATION: ("validation", validation), TEST: ("test_root", test_root)}
    files = {}
    for part, (option, path) in given.items():
        if path is not None:
            folder = existing_folder(option, path)
            # A trial list needs no classes, so its folder may have any shape.
            names = media.find(folder, pattern) if part in lists else find_classes(media, folder, pattern, class_depth)
            files[part] = folder, names
    _check_apart([folder for folder, _ in files.values()])
    return corpus_of(files, 1 if class_depth == "auto" else class_depth, media, superclasses, lists)


def find_classes(media: Media, root: Path, pattern: str | None, class_depth: Depth) -> list[str]:
    """The files that are in a class's folder."""
    names, noun = media.find(root, pattern), media.noun
    if not names:
        if pattern is not None:
            raise UserError(f"No {noun} in {root} matches pattern={pattern}. Try pattern=null for all of them.")
        example, other = ("jpg", "audio_folder for sound") if noun == "image" else ("wav", "folder for images")
        raise UserError(
            f"{root} holds no {noun}s. Put files such as class/name.{example} there, or use dataset={other}."
        )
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
            f"class_depth=1 for class/recording/{noun}, or class_depth=2 for superclass/class/{noun}."
        )
    depth = 1 if class_depth == "auto" else whole_number("class_depth", class_depth)
    if deepest.count("/") < depth:
        way_out = f"Use class_depth={deepest.count('/')}" if "/" in deepest else "Give each class a subfolder"
        raise UserError(f"No {noun} in {root} is {depth} folders down: the deepest is {deepest}. {way_out}.")
    strays = [name for name in names if name.count("/") < depth]
    if strays:
        warnings.warn(f"Left out {noun}s of {root} that are in no class folder: {some(strays)}.", stacklevel=2)
    return [name for name in names if name.count("/") >= depth]


def corpus_of(
    files: Files,
    class_depth: int,
    media: Media,
    superclasses: str | Path | None = None,
    lists: Mapping[int, str | Path] | None = None,
    conventional: bool = False,
) -> Corpus:
    """Label each part's files by the folders that they are in. A part with a trial list has only the files it names."""
    files, trials = _with_trials(files, lists or {}, class_depth)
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

    items = Items(media.source(list(files.values())), np.arange(len(paths)), labels, classes, parents, recordings)
    parts = np.repeat(list(files), [len(names) for _, names in files.values()])
    return Corpus(items, parts, conventional, trials)


def _with_trials(files: Files, lists: Mapping[int, str | Path], class_depth: int) -> tuple[Files, dict[int, Trials]]:
    trials, listed = {}, {}
    for part, given in lists.items():
        path = Path(given).expanduser()
        trials[part] = read_trials(path, "trials" if part == TEST else "validation")
        homes = [files[TEST]] if part == TEST and TEST in files else list(files.values())
        searched = ((root, match_files(trials[part].names.tolist(), root, names)) for root, names in homes)
        root, found = max(searched, key=lambda result: sum(map(bool, result[1])))
        listed[part] = root, one_file_each(trials[part], found, path, root)
    paths = [{root / name for name in names} for root, names in listed.values()]
    if len(paths) == 2 and (shared := sorted(paths[0] & paths[1])):
        raise UserError(
            f"The validation and the test trials share {len(shared):,} files ({some(shared)}), so the weights "
            "would be chosen on test data. Give other trials, or use validation=none."
        )

    rest = {}
    for part, (root, names) in files.items():
        if part not in listed:
            held = {_class_of(name, class_depth) for home, named in listed.values() if home == root for name in named}
            rest[part] = root, [name for name in names if _class_of(name, class_depth) not in held] if held else names
            if len(rest[part][1]) < len(names):
                log.info(f"The classes of {root} that a trial list names are used for nothing else.")
    return dict(sorted((rest | listed).items())), trials


def _class_of(name: str, class_depth: int) -> str:
    return "/".join(name.split("/")[:class_depth])


def _check_apart(folders: list[Path]) -> None:
    real = sorted(folder.resolve() for folder in folders)
    for outer, inner in pairwise(real):
        if inner.is_relative_to(outer):
            raise UserError(
                f"{inner} is, or is inside, {outer}, so the same files would be trained on and scored. "
                "Give separate folders, or only root=FOLDER to have it split."
            )
