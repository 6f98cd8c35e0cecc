"""The layout of a folder: which files count, and where their classes are written."""

import re
import warnings
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Literal

from batchlab.data.corpus import PART_NAMES
from batchlab.data.datasets.labelling import REGEX_EXAMPLE, Labeller, are_splits, label_by_folders, label_by_regex
from batchlab.data.encoded import EncodedModality
from batchlab.data.files import find_files
from batchlab.data.listing import list_folder, lone_folder
from batchlab.data.modality import MODALITIES
from batchlab.errors import UserError, first_few, whole_number

Depth = int | Literal["auto"]
ROLE_FOLDER = re.compile(r"(?i)(image_|test_)?(query|queries|probes?|gallery)|bounding_box_(train|test)")


@dataclass(frozen=True)
class Layout:
    modality: EncodedModality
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
        return label_by_folders(self.depth) if self.label_regex is None else label_by_regex(self.label_regex)

    def unwrap(self, root: Path) -> Path:
        """Descend through lone folders around the classes, as unpacking leaves, unless an option counts levels."""
        may_descend = self.class_depth == "auto" and self.pattern is None
        while may_descend and (inner := lone_folder(root, self.modality.suffixes)):
            if inner.name.lower() in PART_NAMES or not list_folder(inner)[0]:
                break
            root = inner
        return root

    def list_files(self, root: Path) -> list[str]:
        return find_files(root, self.modality, self.pattern)

    def list_labelled(self, root: Path) -> list[str]:
        """List the files that have a class."""
        names, noun = self.list_files(root), self.modality.noun
        if not names and self.pattern is not None:
            raise UserError(f"No {noun} in {root} matches pattern={self.pattern}. Try pattern=null for all of them.")
        if not names:
            others = (each for each in MODALITIES.values() if each.name != self.modality.name)
            hints = [
                f"dataset={each.folder_dataset} for {each.name}" for each in others if issubclass(each, EncodedModality)
            ]
            raise UserError(
                f"{root} holds no {noun}s. Put files such as class/name.{self.modality.usual_suffix} there, "
                f"or use {' or '.join(hints)}."
            )
        if self.label_regex is None:
            return self._keep_files_in_classes(root, names)
        labeller = self.labeller
        if unmatched := [name for name in names if not labeller(root, name)[0]]:
            raise UserError(
                f"label_regex={self.label_regex} finds no class in {len(unmatched):,} of the {len(names):,} file names "
                f"of {root}: {first_few(unmatched)}. Change it ({REGEX_EXAMPLE}), or pick the files with pattern=GLOB."
            )
        return names

    def _keep_files_in_classes(self, root: Path, names: list[str]) -> list[str]:
        depths = [name.count("/") for name in names]
        noun, deepest = self.modality.noun, names[depths.index(max(depths))]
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
        if min(depths) < depth:
            strays = [name for name in names if name.count("/") < depth]
            warnings.warn(
                f"Left out {len(strays):,} {noun}s that are in no class folder.\n  In {root}: {first_few(strays)}",
                stacklevel=2,
            )
            names = [name for name in names if name.count("/") >= depth]
        if depth > 1:
            _check_are_classes(root, {tuple(name.split("/")[:depth]) for name in names})
        return names


def check_has_no_gallery(root: Path, names: list[str]) -> None:
    """Refuse folders of queries or a gallery in place of classes. Among many others, `gallery` is a class."""
    roles = [name for name in names if ROLE_FOLDER.fullmatch(name)]
    splits = [name for name in names if name in roles or name.lower() in PART_NAMES]
    if roles and len(splits) > 1 and (len(roles) > 1 or 2 * len(splits) >= len(names)):
        raise UserError(
            f"{root} holds {first_few(splits, 5)}, which are not classes. Queries need a gallery beside "
            "them, right inside root=FOLDER. Or list the files for dataset=table, with such a split column."
        )


def _check_are_classes(root: Path, folders: set[tuple[str, ...]]) -> None:
    for parent, inside in groupby(sorted(folders), key=lambda levels: levels[:-1]):
        names = [levels[-1] for levels in inside]
        check_has_no_gallery(root.joinpath(*parent), names)
        if are_splits(names):
            raise UserError(
                f"{first_few(names)} in {root.joinpath(*parent)} are splits and not classes. Name the folder that "
                "holds them as root=FOLDER. If each class has its own, list the files for dataset=table, with a split "
                "column."
            )
