"""Datasets with a folder for each class, or with the class in each file's name."""

import logging
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from pathlib import Path
from typing import Literal

from batchlab.data.audio.kind import Audio
from batchlab.data.corpus import PART_NAMES, TEST, TRAIN, VALIDATION, Corpus
from batchlab.data.datasets.file_corpus import Files, Lists, corpus_of
from batchlab.data.datasets.labelling import REGEX_EXAMPLE, Labeller, are_splits, by_folders, by_regex
from batchlab.data.encoded import Media
from batchlab.data.files import find_files
from batchlab.data.formats.archives import data_folder, is_archive
from batchlab.data.image.framing import Framing, ImageSize
from batchlab.data.image.kind import Images
from batchlab.data.listing import contents_of, holds_any, lone_folder
from batchlab.errors import UserError, first_few, whole_number

log = logging.getLogger(__name__)

Depth = int | Literal["auto"]
OPTIONS = {TRAIN: "root", VALIDATION: "validation", TEST: "test_root"}
ROLE_FOLDER = re.compile(r"(?i)(image_|test_)?(query|queries|probes?|gallery)|bounding_box_(train|test)")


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
    label_regex: str | None = None,
    encoding: str | None = None,
) -> Corpus:
    """Images in `root/class/`, or in `root/superclass/class/` with `class_depth=2`.

    Args:
        root: A folder or an archive. Folders in it called train, val and test are those parts.
        test_root: Test files, laid out like `root`. A folder of the same name is the same class.
        validation: Such a folder for validation, or a trial list.
        trials: The pairs to test on, as paths below `test_root`, or else below `root`.
        pattern: A glob that picks files, such as `*/*.jpg`.
        class_depth: How many folders down the classes are. A folder inside a class is a recording.
        superclasses: A CSV file of class, superclass.
        zoom: 2 keeps the middle half of each side of a picture.
        crop_size: A window of `image_size`: anywhere for training, and at the centre for scoring.
        rotations: Each rotation of a class by 90 degrees is a new class to train on.
        flips: So is the mirror image of each.
        fit_ink: For dark drawings on white: the frame goes around the ink, wherever and however large that is.
        label_regex: Finds the class in a file's name, in place of the folders.
        encoding: That of the lists. By default UTF-8, UTF-16 and Windows-1252 are told apart.
    """
    media = Images(Framing(image_size, zoom, crop_size, rotations, flips, fit_ink), channels)
    layout = Layout(media, pattern, class_depth, label_regex)
    return _folders(layout, root, test_root, validation, trials, superclasses, encoding)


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
    label_regex: str | None = None,
    encoding: str | None = None,
) -> Corpus:
    """Audio files in `root/speaker/`, or in `root/speaker/recording/` with `class_depth=1`. See `image_folder`.

    Args:
        crop_frames: The length of a training crop, in frames of 10 ms.
        speeds: Each one makes a new training class of every speaker.
    """
    media = Audio(crop_frames, speeds)
    layout = Layout(media, pattern, class_depth, label_regex)
    return _folders(layout, root, test_root, validation, trials, superclasses, encoding)


@dataclass(frozen=True)
class Layout:
    """Which files of a folder count, and where their classes are written."""

    media: Media
    pattern: str | None = None
    class_depth: Depth = "auto"
    label_regex: str | None = None

    def __post_init__(self) -> None:
        if self.label_regex is not None and self.class_depth != "auto":
            raise UserError("label_regex=... takes the class from the file's name. Use class_depth=auto with it.")

    @property
    def depth(self) -> int:
        return 1 if self.class_depth == "auto" else whole_number("class_depth", self.class_depth)

    @property
    def labeller(self) -> Labeller:
        return by_folders(self.depth) if self.label_regex is None else by_regex(self.label_regex)

    def unwrapped(self, root: Path) -> Path:
        """Inside any lone folder around the classes, such as unpacking leaves, unless an option counts the levels."""
        while self.class_depth == "auto" and self.pattern is None and (inner := lone_folder(root, self.media.suffixes)):
            if inner.name.lower() in PART_NAMES or not contents_of(inner)[0]:
                break
            root = inner
        return root

    def labelled(self, root: Path) -> list[str]:
        """The files that have a class."""
        names, noun = find_files(root, self.media, self.pattern), self.media.noun
        if not names and self.pattern is not None:
            raise UserError(f"No {noun} in {root} matches pattern={self.pattern}. Try pattern=null for all of them.")
        if not names:
            other = "audio_folder for audio" if self.media.name == "images" else "folder for images"
            raise UserError(
                f"{root} holds no {noun}s. Put files such as class/name.{self.media.usual_suffix} there, "
                f"or use dataset={other}."
            )
        if self.label_regex is None:
            return self._in_class_folders(root, names)
        labeller = self.labeller
        if unmatched := [name for name in names if not labeller(root, name)[0]]:
            raise UserError(
                f"label_regex={self.label_regex} finds no class in {len(unmatched):,} of the {len(names):,} file names "
                f"of {root}: {first_few(unmatched)}. Change it ({REGEX_EXAMPLE}), or pick the files with pattern=GLOB."
            )
        return names

    def _in_class_folders(self, root: Path, names: list[str]) -> list[str]:
        noun, deepest = self.media.noun, max(names, key=lambda name: name.count("/"))
        if "/" not in deepest:
            raise UserError(
                f"The {noun}s of {root} are in no class folders: {first_few(names)}. Give each class a subfolder, or "
                f"take it from the name ({REGEX_EXAMPLE}), or list the files for dataset=table."
            )
        if self.class_depth == "auto" and deepest.count("/") > 1:
            raise UserError(
                f"{root} has nested folders, such as {deepest}, so the class could be at either level. Set "
                f"class_depth=1 for class/recording/{noun}, or class_depth=2 for superclass/class/{noun}."
            )
        if deepest.count("/") < (depth := self.depth):
            raise UserError(
                f"No {noun} in {root} is {depth} folders down: the deepest is {deepest}. "
                f"Use class_depth={deepest.count('/')}."
            )
        if strays := [name for name in names if name.count("/") < depth]:
            warnings.warn(f"Left out {noun}s of {root} that are in no class folder: {first_few(strays)}.", stacklevel=2)
        names = [name for name in names if name.count("/") >= depth]
        if depth > 1:
            _check_are_classes(root, {tuple(name.split("/")[:depth]) for name in names})
        return names


def held_out(
    test_root: str | Path | None, validation: str | Path | None, trials: str | Path | None
) -> tuple[dict[int, Path], Lists]:
    """The folders and the trial lists that these options name, by part."""
    lists = {} if trials is None else {TEST: trials}
    if validation is not None and Path(validation).expanduser().is_file() and not is_archive(validation):
        lists[VALIDATION], validation = validation, None
    given = {VALIDATION: validation, TEST: test_root}
    return {part: data_folder(OPTIONS[part], path) for part, path in given.items() if path is not None}, lists


def files_in(folders: dict[int, Path], layout: Layout, lists: Lists) -> Files:
    """A trial list needs no classes, so its folder may have any shape."""
    return {
        part: (folder, find_files(folder, layout.media, layout.pattern) if part in lists else layout.labelled(folder))
        for part, folder in sorted(folders.items())
    }


def _folders(
    layout: Layout,
    root: str | Path | None,
    test_root: str | Path | None,
    validation: str | Path | None,
    trials: str | Path | None,
    superclasses: str | Path | None,
    encoding: str | None,
) -> Corpus:
    if root is None and test_root is None:
        raise UserError("No data is named. Set root=FOLDER, to a folder with a subfolder for each class.")
    folders, lists = held_out(test_root, validation, trials)
    for part, folder in folders.items():
        if part in lists:
            continue
        folders[part] = layout.unwrapped(folder)
        if inner := _parts_in(folders[part], layout.media):
            if part not in inner:
                raise UserError(
                    f"{folder} holds {first_few(path.name for path in inner.values())}, which are splits and not "
                    f"classes. Name one: {OPTIONS[part]}={inner[max(inner)]}"
                )
            folders[part] = inner[part]
    if root is not None:
        home = layout.unwrapped(data_folder("root", root))
        if inner := _parts_in(home, layout.media):
            log.info(f"{first_few(path.name for path in inner.values())} in {home} are taken for the splits.")
        folders = (inner or {TRAIN: home}) | folders
    _check_apart(list(folders.values()))
    return corpus_of(
        files_in(folders, layout, lists), layout.labeller, layout.media, superclasses, lists, encoding=encoding
    )


def _parts_in(root: Path, media: Media) -> dict[int, Path]:
    """Its folders with the names of splits. One such among other folders is a class: a train is also a vehicle."""
    names = sorted(contents_of(root)[0])
    _check_has_no_gallery(root, names)
    parts = {PART_NAMES[name.lower()]: root / name for name in names if name.lower() in PART_NAMES}
    others = (name for name in names if root / name not in parts.values() and holds_any(root / name, media.suffixes))
    if not parts or (other := next(others, None)) is None:
        return {part: folder for part, folder in sorted(parts.items()) if holds_any(folder, media.suffixes)}
    # People are called Val and Dev, too.
    if TRAIN not in parts or len(parts) == 1:
        return {}
    raise UserError(
        f"{root} holds {first_few(path.name for path in parts.values())}, which look like splits, and also {other}. "
        f"Name each one: root={parts[TRAIN]} test_root=FOLDER validation=FOLDER. If they are classes, rename one."
    )


def _check_has_no_gallery(root: Path, names: list[str]) -> None:
    """Among many other folders, one called gallery is a class."""
    roles = [name for name in names if ROLE_FOLDER.fullmatch(name)]
    splits = [name for name in names if name in roles or name.lower() in PART_NAMES]
    if roles and len(splits) > 1 and (len(roles) > 1 or 2 * len(splits) >= len(names)):
        raise UserError(
            f"{root} holds {first_few(splits, 5)}, which are not classes, and folders of queries and a gallery are not "
            "read. List the files for dataset=table, with a split column of train, query and gallery."
        )


def _check_are_classes(root: Path, folders: set[tuple[str, ...]]) -> None:
    for parent, inside in groupby(sorted(folders), key=lambda levels: levels[:-1]):
        names = [levels[-1] for levels in inside]
        _check_has_no_gallery(root.joinpath(*parent), names)
        if are_splits(names):
            raise UserError(
                f"{first_few(names)} in {root.joinpath(*parent)} are splits and not classes. Name the folder that "
                "holds them as root=FOLDER. If each class has its own, list the files for dataset=table, with a split "
                "column."
            )


def _check_apart(folders: list[Path]) -> None:
    real = sorted(folder.resolve() for folder in folders)
    for outer, inner in pairwise(real):
        if inner.is_relative_to(outer):
            raise UserError(
                f"{inner} is, or is inside, {outer}, so the same files would be trained on and scored. "
                "Give separate folders, or only root=FOLDER to have it split."
            )
