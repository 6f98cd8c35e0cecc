"""What a file's path says of it: its class, and perhaps its superclass and its recording."""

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
"""From a root folder and a path below it."""
REGEX_EXAMPLE = "\"label_regex='^(.+)_[0-9]+'\" reads anna from anna_01.jpg"


def are_splits(names: Iterable[str]) -> bool:
    """Whether these folders are train/ and others of its kind, and nothing else."""
    parts = {PART_NAMES.get(name.lower()) for name in names}
    return TRAIN in parts and None not in parts and len(parts) > 1


def by_folders(depth: int) -> Labeller:
    def of_path(name: str) -> Tags:
        levels = nfc(name).split("/")
        recording = "/".join(levels[: depth + 1]) if len(levels) > depth + 1 else None
        return "/".join(levels[:depth]), "/".join(levels[: depth - 1]) or None, recording

    @lru_cache(maxsize=1)  # A folder's files come together.
    def of_folder(folder: str) -> Tags | None:
        return of_path(f"{folder}/") if folder and folder.count("/") + 1 >= depth else None

    def tags(_root: Path, name: str) -> Tags:
        return of_folder(name.rpartition("/")[0]) or of_path(name)

    return tags


def by_regex(regex: str) -> Labeller:
    """The class is empty where the file's name does not match."""
    try:
        compiled = re.compile(nfc(regex))
    except re.error as error:
        raise UserError(f"label_regex={regex} is not a regular expression ({error}). {REGEX_EXAMPLE}.") from error
    others = [compiled.groupindex.get(name) for name in ("superclass", "recording")]
    group = compiled.groupindex.get("label") or next((n for n in range(1, compiled.groups + 1) if n not in others), 0)

    def tags(_root: Path, name: str) -> Tags:
        if (found := compiled.search(nfc(name).rpartition("/")[2])) is None:
            return "", None, None
        label, superclass = found[group] or "", found.groupdict().get("superclass")
        return (
            f"{superclass}/{label}" if label and superclass else label,
            superclass,
            found.groupdict().get("recording"),
        )

    return tags
