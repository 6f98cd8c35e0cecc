"""The files that a list means, though it was written on another system."""

import os
import posixpath
import re
import warnings
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from batchlab.data.listing import nfc

MOST_LEVELS = 100


class Finder:
    """Looks a path up as it is written, then in any letter case, then with any of `suffixes` for its own."""

    def __init__(self, suffixes: tuple[str, ...]) -> None:
        self._suffixes = suffixes
        self._spellings, self._folder = cache(self._spellings_in), cache(self._folder_at)

    def find(self, root: Path, written: str) -> str | None:
        """The whole path. One from another machine is looked for below `root`, by as much of its end as fits."""
        path = plain_path(written)
        found = self._at(posixpath.join(root.as_posix(), path))
        if found is None and re.match(r"/|[A-Za-z]:/", path):
            levels = path.split("/")
            # A file's own name could be anybody's, so its folder has to fit too.
            ends = ("/".join(levels[first:]) for first in range(1, len(levels) - 1))
            found = next(filter(None, (self._at(posixpath.join(root.as_posix(), end)) for end in ends)), None)
        return found

    def _at(self, path: str) -> str | None:
        parent, name = posixpath.split(path)
        if (folder := self._folder(parent)) is None:
            return None
        found = self._entry(folder, name, name.casefold(), (self._stem(name).casefold(), "any suffix"))
        return found and posixpath.join(folder, found)

    def _folder_at(self, path: str) -> str | None:
        if os.path.isdir(path):  # noqa: PTH112
            return Path(os.path.realpath(path)).as_posix() if ".." in path.split("/") else posixpath.normpath(path)
        parent, name = posixpath.split(path)
        if parent == path or path.count("/") > MOST_LEVELS or (folder := self._folder(parent)) is None:
            return None
        found = self._entry(folder, name, name.casefold())
        return found and posixpath.join(folder, found)

    def _entry(self, folder: str, name: str, *looser: object) -> str | None:
        exact, loose = self._spellings(folder)
        candidates = next(filter(None, (loose.get(key) for key in looser)), [])
        return exact.get(nfc(name)) or (candidates[0] if len(candidates) == 1 else None)

    def _spellings_in(self, folder: str) -> tuple[dict[str, str], dict[object, list[str]]]:
        try:
            exact = {nfc(name): name for name in os.listdir(folder)}  # noqa: PTH208
        except OSError:
            return {}, {}
        loose: dict[object, list[str]] = {}
        for plain, name in exact.items():
            loose.setdefault(plain.casefold(), []).append(name)
            if plain.lower().endswith(self._suffixes):
                loose.setdefault((self._stem(plain).casefold(), "any suffix"), []).append(name)
        return exact, loose

    def _stem(self, name: str) -> str:
        return name.rpartition(".")[0] if name.lower().endswith(self._suffixes) else name


def plain_path(written: str) -> str:
    path = re.sub(r"^(\$data_root|\{data_root\})/+", "", written.replace("\\", "/"))  # SpeechBrain's placeholder.
    return f"{Path.home().as_posix()}{path[1:]}" if path.startswith("~/") else path


def is_exact(root: Path, written: str, found: str) -> bool:
    """But for slashes and the form of accents, which go with the system."""
    path = posixpath.join(root.as_posix(), plain_path(written))
    return nfc(posixpath.normpath(path)) == nfc(found) or Path(path).exists()


def warn_of_loose_matches(matches: Sequence[tuple[str, str]], total: int, path: Path) -> None:
    """`matches` has each path as it is written, and the file that stands in for it."""
    if matches:
        warnings.warn(
            f"{len(matches):,} of the {total:,} paths of a list name no file as they are written, and were matched "
            f"loosely.\n  In {path}, {matches[0][0]} is read as {matches[0][1]}, for one.",
            stacklevel=2,
        )


def best_root(finder: Finder, roots: Sequence[Path], sample: Sequence[str]) -> Path:
    """The first of those that hold the most."""
    return max(roots, key=lambda root: sum(finder.find(root, written) is not None for written in sample))
