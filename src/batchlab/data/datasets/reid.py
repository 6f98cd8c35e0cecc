"""Folders of queries and a gallery, as re-identification has them: Market-1501, DukeMTMC, VeRi and their like."""

import logging
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np

from batchlab.data.corpus import TEST, TRAIN, VALIDATION, Corpus
from batchlab.data.datasets.labelling import Labeller, Tags
from batchlab.data.datasets.layout import Layout
from batchlab.data.files import FileSource
from batchlab.data.listing import list_folder
from batchlab.labels import JUNK

log = logging.getLogger(__name__)

FOLDERS = {
    "train": "train training bounding_box_train image_train",
    "validation": "val valid validation dev",
    "query": "query queries probe probes image_query test_query",
    "gallery": "gallery bounding_box_test image_gallery test_gallery image_test test",
}
"""The names that each folder goes by. Where there are several, the first counts."""
MOST_OTHER_FOLDERS = 4
"""The limit on other folders, such as gt_bbox. Beyond it, folders called query and gallery are classes."""
PERSON_AND_CAMERA = re.compile(r"(-1|\d+)_c(\d+)")


class ReidPart(NamedTuple):
    """The files of a part, as paths below `root`. The test part has two `folders`: the queries, then the gallery."""

    root: Path
    names: list[str]
    labeller: Labeller
    folders: list[Path]


def find_reid_parts(root: Path, layout: Layout) -> dict[int, ReidPart]:
    """Return the parts in `root`, or none unless it has both queries and a gallery."""
    present = {name.lower(): name for name in sorted(list_folder(root)[0])}
    found = {
        role: next((root / present[name] for name in names.split() if name in present), None)
        for role, names in FOLDERS.items()
    }
    query, gallery = found["query"], found["gallery"]
    if query is None or gallery is None or len(present) > sum(map(bool, found.values())) + MOST_OTHER_FOLDERS:
        return {}
    used = ", ".join(folder.name for folder in found.values() if folder)
    log.info(f"{used} in {root} are taken for the splits.")
    parts = {}
    for part, folder in ((TRAIN, found["train"]), (VALIDATION, found["validation"])):
        if folder is not None:
            parts[part] = ReidPart(folder, *_list_files(folder, layout), [folder])
    sides = {folder.name: _list_files(folder, layout) for folder in (query, gallery)}
    asked = {sides[query.name][1](query, name)[0] for name in sides[query.name][0]}

    def label_file(home: Path, path: str) -> Tags:
        side, _, name = path.partition("/")
        label, superclass, camera = sides[side][1](home / side, name)
        if label == "0000" and label not in asked:  # Market-1501's distractors are not one person.
            return f"{label}/{name}", superclass, camera
        return label, superclass, camera

    names = [f"{side}/{name}" for side, (own, _) in sides.items() for name in own]
    return parts | {TEST: ReidPart(root, names, label_file, [query, gallery])}


def mark_roles(corpus: Corpus, parts: Iterable[ReidPart]) -> Corpus:
    """Mark each item as a query or a gallery item. An item outside those two folders is both."""
    queries = {part.root: f"{part.folders[0].name}/" for part in parts if len(part.folders) == 2}
    roles = [
        (name.startswith(queries[root]), not name.startswith(queries[root])) if root in queries else (True, True)
        for root, names in cast(FileSource, corpus.items.source).listing()
        for name in names
    ]
    if corpus.items.recordings is None:
        log.info("The files' names give no cameras, so every match in the gallery counts.")
    return replace(corpus, items=replace(corpus.items, roles=np.array(roles)))


def _list_files(folder: Path, layout: Layout) -> tuple[list[str], Labeller]:
    """List the files that are not junk, with their labeller. A name such as 0002_c1s1_01.jpg gives the camera too."""
    names, labeller = layout.list_files(folder), _label_by_name
    if layout.label_regex is not None or not names or not all(labeller(folder, name)[0] for name in names):
        names, labeller = layout.list_labelled(folder), layout.labeller  # type: ignore[assignment]
    return [name for name in names if labeller(folder, name)[0] != JUNK], labeller


def _label_by_name(_root: Path, name: str) -> Tags:
    if (found := PERSON_AND_CAMERA.match(name.rpartition("/")[2])) is None:
        return "", None, None
    return found[1], None, f"{found[1]}/{int(found[2])}"
