"""Finding the files that a list names, even if it was written on another system."""

import os
import posixpath
import re
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from batchlab.data.listing import nfc
from batchlab.data.modalities.audio.decoding import AUDIO_SUFFIXES, OTHER_AUDIO_SUFFIXES
from batchlab.data.modalities.image.decoding import IMAGE_SUFFIXES, OTHER_IMAGE_SUFFIXES
from batchlab.errors import UserError, first_few

ITEM_SUFFIXES = IMAGE_SUFFIXES + OTHER_IMAGE_SUFFIXES + AUDIO_SUFFIXES + OTHER_AUDIO_SUFFIXES
MOST_LEVELS = 100


def is_item_name(name: str) -> bool:
    """Return True if the name has the suffix of an image or an audio file."""
    return name.lower().endswith(ITEM_SUFFIXES)


def is_image_name(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES + OTHER_IMAGE_SUFFIXES)


class FileFinder:
    """A look-up of paths: as written, then in any letter case, then with any suffix and any leading zeros."""

    def __init__(self) -> None:
        self._spellings, self._folder = cache(_index_spellings), cache(self._find_folder)

    def find(self, root: Path, written: str) -> str | None:
        """Return a file's whole path. A path from another machine is matched below `root` by its longest end."""
        path = normalize_path(written)
        found = self._find_file(posixpath.join(root.as_posix(), path))
        if found is None and re.match(r"/|[A-Za-z]:/", path):
            levels = path.split("/")
            # A file's own name could be anybody's, so its folder has to fit too.
            ends = ("/".join(levels[first:]) for first in range(1, len(levels) - 1))
            found = next(filter(None, (self._find_file(posixpath.join(root.as_posix(), end)) for end in ends)), None)
        return found

    def _find_file(self, path: str) -> str | None:
        parent, name = posixpath.split(path)
        if (folder := self._folder(parent)) is None:
            return None
        found = self._find_entry(folder, name, name.casefold(), _make_stem_key(name), _make_number_key(name))
        return found and posixpath.join(folder, found)

    def _find_folder(self, path: str) -> str | None:
        if os.path.isdir(path):  # noqa: PTH112
            return Path(os.path.realpath(path)).as_posix() if ".." in path.split("/") else posixpath.normpath(path)
        parent, name = posixpath.split(path)
        if parent == path or path.count("/") > MOST_LEVELS or (folder := self._folder(parent)) is None:
            return None
        found = self._find_entry(folder, name, name.casefold())
        return found and posixpath.join(folder, found)

    def _find_entry(self, folder: str, name: str, *looser: object) -> str | None:
        exact, loose = self._spellings(folder)
        candidates = next(filter(None, (loose.get(key) for key in looser)), [])
        return exact.get(nfc(name)) or (candidates[0] if len(candidates) == 1 else None)


def _index_spellings(folder: str) -> tuple[dict[str, str], dict[object, list[str]]]:
    """Index a folder's entries by their exact names, and by their names without letter case or suffix."""
    try:
        exact = {nfc(name): name for name in os.listdir(folder)}  # noqa: PTH208
    except OSError:
        return {}, {}
    loose: dict[object, list[str]] = {}
    for plain, name in exact.items():
        loose.setdefault(plain.casefold(), []).append(name)
        if is_item_name(plain):
            loose.setdefault(_make_stem_key(plain), []).append(name)
            if number := _make_number_key(plain.rpartition(".")[0]):
                loose.setdefault(number, []).append(name)
    return exact, loose


def _make_stem_key(name: str) -> tuple[str, str]:
    return (name.rpartition(".")[0] if is_item_name(name) else name).casefold(), "any suffix"


def _make_number_key(stem: str) -> tuple[str, str] | None:
    """Return the same key for `00017` and `17`, which a spreadsheet makes of it."""
    return (stem.lstrip("0"), "number") if stem.isdecimal() else None


def normalize_path(written: str) -> str:
    path = re.sub(r"^(\$data_root|\{data_root\})/+", "", written.replace("\\", "/"))  # SpeechBrain's placeholder.
    return f"{Path.home().as_posix()}{path[1:]}" if path.startswith("~/") else path


def is_exact(root: Path, written: str, found: str) -> bool:
    """Return True if `found` is the path as written, apart from slashes, the form of accents and a missing suffix."""
    path = posixpath.join(root.as_posix(), normalize_path(written))
    spellings = nfc(found), nfc(found if is_item_name(path) else _stem(found))
    return nfc(posixpath.normpath(path)) in spellings or Path(path).exists()


def warn_of_loose_matches(matches: Sequence[tuple[str, str]], total: int, path: Path) -> None:
    """Warn of `matches`, each a path as the list has it and the file that stands in for it."""
    if matches:
        warnings.warn(
            f"{len(matches):,} of the {total:,} paths of a list name no file as they are written, and were matched "
            f"loosely.\n  In {path}, {matches[0][0]} is read as {matches[0][1]}, for one.",
            stacklevel=2,
        )


def match_files(names: Sequence[str], root: Path, files: Sequence[str]) -> list[list[str]]:
    """Return, for each name in a trial list, the `files` below `root` that it can mean.

    A name is a path, which may be absolute, start above `root` or have another suffix. Or it is a Kaldi id: the path
    with `_` or `-` for its slashes and no suffix, or the file's own name. The first reading that finds a file counts.
    """
    spellings: list[Callable[[str], str]] = [
        lambda path: path,
        _stem,
        lambda path: _stem(path).replace("/", "_"),
        lambda path: _stem(path).replace("/", "-"),
        lambda path: _stem(path).rpartition("/")[2],
    ]
    prefix = nfc(f"{root.as_posix()}/")
    wanted = [name.replace("\\", "/").removeprefix(prefix).removeprefix("./") for name in names]
    ends = tuple(nfc("/".join(root.parts[first:])) + "/" for first in range(1, len(root.parts)))
    shorter = [
        next(name[len(end) :] for end in ends if name.startswith(end)) if name.startswith(ends) else name
        for name in wanted
    ]
    found: list[list[str]] = [[] for _ in names]
    for spell in spellings:
        if all(found):
            break
        index: dict[str, list[str]] = {}
        for file in files:
            index.setdefault(spell(nfc(file)), []).append(file)
        found = [
            known or index.get(name) or index.get(short) or index.get(_stem(name)) or index.get(_stem(short), [])
            for known, name, short in zip(found, wanted, shorter, strict=True)
        ]
    return found


def require_one_file_each(
    names: Sequence[str], found: Sequence[Sequence[str]], path: Path, root: Path, how: str = ""
) -> list[str]:
    """Return each name's only file, or refuse the list. `how` tells the user how to give another folder."""
    if missing := [name for name, files in zip(names, found, strict=True) if not files]:
        raise UserError(
            f"{len(missing):,} of the {len(found):,} files that {path} names are not in {root}: {first_few(missing)}. "
            f"Give the folder that the list's paths start from{how}, or remove their trials."
        )
    for name, files in zip(names, found, strict=True):
        if len(files) > 1:
            raise UserError(f"{name} in {path} could be any of {first_few(files)} in {root}. Write its whole path.")
    return [files[0] for files in found]


def warn_of_other_suffixes(names: Sequence[str], files: Sequence[str], path: Path) -> None:
    """Warn of the names whose suffix is not that of their file."""
    suffixed = ((name, file) for name, file in zip(names, files, strict=True) if is_item_name(name))
    changed = [(name, file) for name, file in suffixed if Path(name).suffix != Path(file).suffix]
    warn_of_loose_matches(changed, len(names), path)


def _stem(path: str) -> str:
    return re.sub(r"\.[A-Za-z]\w{1,3}$", "", path)
