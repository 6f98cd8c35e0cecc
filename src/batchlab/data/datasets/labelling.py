"""Reading a file's class, superclass and recording from its path."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from pathlib import Path

from batchlab.data.corpus import PART_NAMES, TRAIN
from batchlab.data.listing import nfc
from batchlab.errors import UserError

Tags = tuple[str, str | None, str | None]
"""A class, a superclass and a recording."""
Labeller = Callable[[Path, str], Tags]
"""A function that gives a file's tags, from a root folder and the path below it."""
REGEX_EXAMPLE = "\"label_regex='^(.+)_[0-9]+'\" reads anna from anna_01.jpg"


def are_splits(names: Iterable[str]) -> bool:
    """Return True if all these folders are named as splits, with `train` and at least one other among them."""
    parts = {PART_NAMES.get(name.lower()) for name in names}
    return TRAIN in parts and None not in parts and len(parts) > 1


def label_by_folders(depth: int) -> Labeller:
    def label_path(name: str) -> Tags:
        levels = nfc(name).split("/")
        recording = "/".join(levels[: depth + 1]) if len(levels) > depth + 1 else None
        return "/".join(levels[:depth]), "/".join(levels[: depth - 1]) or None, recording

    @lru_cache(maxsize=1)  # A folder's files come together.
    def label_folder(folder: str) -> Tags | None:
        return label_path(f"{folder}/") if folder and folder.count("/") + 1 >= depth else None

    def label_file(_root: Path, name: str) -> Tags:
        return label_folder(name.rpartition("/")[0]) or label_path(name)

    return label_file


def label_by_regex(regex: str) -> Labeller:
    """Return a labeller that searches a file's name. It gives an empty class if the name does not match."""
    try:
        compiled = re.compile(nfc(regex))
    except re.error as error:
        raise UserError(f"label_regex={regex} is not a regular expression ({error}). {REGEX_EXAMPLE}.") from error
    others = [compiled.groupindex.get(name) for name in ("superclass", "recording")]
    group = compiled.groupindex.get("label") or next((n for n in range(1, compiled.groups + 1) if n not in others), 0)

    def label_file(_root: Path, name: str) -> Tags:
        if (found := compiled.search(nfc(name).rpartition("/")[2])) is None:
            return "", None, None
        label, groups = found[group] or "", found.groupdict()
        superclass = groups.get("superclass")
        return f"{superclass}/{label}" if label and superclass else label, superclass, groups.get("recording")

    return label_file
