"""Datasets with a folder for each class, or with the class in each file's name."""

import logging
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Literal

from batchlab.data.corpus import PART_NAMES, TEST, TRAIN, VALIDATION, Corpus, NoDataError
from batchlab.data.datasets.file_corpus import Files, Lists, build_corpus
from batchlab.data.datasets.labelling import Tags
from batchlab.data.datasets.layout import Depth, Layout, check_has_no_gallery
from batchlab.data.datasets.reid import ReidPart, find_reid_parts, mark_roles
from batchlab.data.encoded import EncodedModality
from batchlab.data.formats.archives import data_folder, is_archive
from batchlab.data.listing import holds_any, list_folder
from batchlab.data.modalities.audio.modality import Audio
from batchlab.data.modalities.image.framing import Framing, ImageSize
from batchlab.data.modalities.image.modality import Images
from batchlab.errors import UserError, first_few

log = logging.getLogger(__name__)

OPTIONS = {TRAIN: "root", VALIDATION: "validation", TEST: "test_root"}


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
    enrollment: str | Path | None = None,
) -> Corpus:
    """Read images from `root/class/`, or from `root/superclass/class/` with `class_depth=2`.

    Args:
        root: A folder or an archive. Folders in it called train, val and test, or query and gallery, are those parts.
        test_root: Test files, laid out like `root`. A folder of the same name is the same class.
        validation: Validation files, laid out like `root`, or a trial list.
        trials: The pairs to test on, as paths below `test_root`, or else below `root`.
        pattern: A glob that picks files, such as `*/*.jpg`.
        class_depth: The depth of the classes' folders. A folder inside a class is a recording.
        superclasses: A CSV file of class, superclass.
        zoom: The magnification of the centre: 2 keeps the middle half of each side of a picture.
        crop_size: A window of `image_size`: anywhere for training, and at the centre for scoring.
        rotations: Train on each rotation of a class by 90 degrees as a new class.
        flips: Train on the mirror image of each class as a new class.
        fit_ink: Fit the frame around the ink of a dark drawing on white, wherever and however large that is.
        label_regex: A regular expression that finds the class in a file's name, in place of the folders.
        encoding: The encoding of the lists. By default UTF-8, UTF-16 and Windows-1252 are told apart.
        enrollment: A list of the items of each model that the trials name.
    """
    modality = Images(Framing(image_size, zoom, crop_size, rotations, flips, fit_ink), channels)
    layout = Layout(modality, pattern, class_depth, label_regex)
    return _read_folders(layout, root, test_root, validation, trials, superclasses, encoding, enrollment)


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
    enrollment: str | Path | None = None,
) -> Corpus:
    """Read audio from `root/speaker/`, or from `root/speaker/recording/` with `class_depth=1`. See `image_folder`.

    Args:
        crop_frames: The length of a training crop, in frames of 10 ms.
        speeds: Playback speeds, each of which makes a new training class of every speaker.
    """
    modality = Audio(crop_frames, speeds)
    layout = Layout(modality, pattern, class_depth, label_regex)
    return _read_folders(layout, root, test_root, validation, trials, superclasses, encoding, enrollment)


def find_held_out(
    test_root: str | Path | None, validation: str | Path | None, trials: str | Path | None
) -> tuple[dict[int, Path], Lists]:
    """Return the folders and the trial lists that these options name, by part."""
    lists = {} if trials is None else {TEST: trials}
    if validation is not None and Path(validation).expanduser().is_file() and not is_archive(validation):
        lists[VALIDATION], validation = validation, None
    given = {VALIDATION: validation, TEST: test_root}
    return {part: data_folder(OPTIONS[part], path) for part, path in given.items() if path is not None}, lists


def list_part_files(folders: dict[int, Path], layout: Layout, lists: Lists) -> Files:
    """List each part's files. A part with a trial list needs no classes, so its folder may have any shape."""
    return {
        part: (folder, layout.list_files(folder) if part in lists else layout.list_labelled(folder))
        for part, folder in sorted(folders.items())
    }


def _read_folders(
    layout: Layout,
    root: str | Path | None,
    test_root: str | Path | None,
    validation: str | Path | None,
    trials: str | Path | None,
    superclasses: str | Path | None,
    encoding: str | None,
    enrollment: str | Path | None,
) -> Corpus:
    if root is None and test_root is None:
        raise NoDataError(
            "No data is named. Set root=FOLDER, to a folder with a subfolder for each class.", layout.modality
        )
    folders, lists = find_held_out(test_root, validation, trials)
    reid: dict[int, ReidPart] = {}
    for part, folder in list(folders.items()):
        if part in lists:
            continue
        folders[part] = layout.unwrap(folder)
        if found := find_reid_parts(folders[part], layout):
            reid[part] = found[TEST]
            del folders[part]
        elif inner := _find_split_folders(folders[part], layout.modality):
            if part not in inner:
                raise UserError(
                    f"{folder} holds {first_few(path.name for path in inner.values())}, which are splits and not "
                    f"classes. Name one: {OPTIONS[part]}={inner[max(inner)]}"
                )
            folders[part] = inner[part]
    if root is not None:
        home = layout.unwrap(data_folder("root", root))
        if found := find_reid_parts(home, layout):
            reid = {part: own for part, own in found.items() if part not in (*folders, *lists)} | reid
        else:
            if inner := _find_split_folders(home, layout.modality):
                log.info(f"{first_few(path.name for path in inner.values())} in {home} are taken for the splits.")
            folders = {part: own for part, own in (inner or {TRAIN: home}).items() if part not in reid} | folders
    _check_apart([*folders.values(), *(folder for own in reid.values() for folder in own.folders)])
    files = list_part_files(folders, layout, lists) | {part: (own.root, own.names) for part, own in reid.items()}
    labellers, usual = {own.root: own.labeller for own in reid.values()}, layout.labeller

    def label_file(home: Path, name: str) -> Tags:
        return labellers.get(home, usual)(home, name)

    tags = label_file if reid else usual
    corpus = build_corpus(files, tags, layout.modality, superclasses, lists, encoding=encoding, enrollment=enrollment)
    return mark_roles(corpus, reid.values()) if reid else corpus


def _find_split_folders(root: Path, modality: EncodedModality) -> dict[int, Path]:
    """Return the subfolders that are named as splits. A lone `train` among other folders is a class of vehicle."""
    names = sorted(list_folder(root)[0])
    check_has_no_gallery(root, names)
    parts = {PART_NAMES[name.lower()]: root / name for name in names if name.lower() in PART_NAMES}
    others = (name for name in names if root / name not in parts.values() and holds_any(root / name, modality.suffixes))
    if not parts or (other := next(others, None)) is None:
        return {part: folder for part, folder in sorted(parts.items()) if holds_any(folder, modality.suffixes)}
    # People are called Val and Dev, too.
    if TRAIN not in parts or len(parts) == 1:
        return {}
    raise UserError(
        f"{root} holds {first_few(path.name for path in parts.values())}, which look like splits, and also {other}. "
        f"Name each one: root={parts[TRAIN]} test_root=FOLDER validation=FOLDER. If they are classes, rename one."
    )


def _check_apart(folders: list[Path]) -> None:
    real = sorted(folder.resolve() for folder in folders)
    for outer, inner in pairwise(real):
        if inner.is_relative_to(outer):
            raise UserError(
                f"{inner} is, or is inside, {outer}, so the same files would be trained on and scored. "
                "Give separate folders, or only root=FOLDER to have it split."
            )
