"""Finding files, in an order that does not depend on the file system."""

import os
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from batchlab.errors import UserError


def existing_folder(name: str, path: str | Path) -> Path:
    folder = Path(path).expanduser()
    if not folder.is_dir():
        found = "is a file" if folder.exists() else "does not exist"
        raise UserError(f"{name}={path} {found} (looked at {folder.absolute()}). Give the path of a folder.")
    return folder.absolute()


def locate(root: Path, *names: str) -> Path | None:
    """The first of `names` in `root`, or else one folder down, where unpacking tools tend to put things."""
    for pattern in (*names, *(f"[!._]*/{name}" for name in names)):
        if found := sorted(root.glob(pattern)):
            return found[0]
    return None


def list_files(root: Path, suffixes: tuple[str, ...], pattern: str | None = None) -> list[str]:
    """The paths below `root`, sorted, with forward slashes. Hidden files and folders are passed over.

    Args:
        suffixes: In lower case; files match in any case.
        pattern: A glob on the path below `root`. One without a slash is matched against the file's name.
    """
    names = [name for name in _walk(root, "", frozenset()) if name.lower().endswith(suffixes)]
    if pattern is not None:
        globs = pattern.removeprefix("./").split("/") if "/" in pattern else ["**", pattern]
        names = [name for name in names if _matches(name.split("/"), globs)]
    return sorted(names)


def _walk(folder: Path, prefix: str, ancestors: frozenset[Path]) -> Iterator[str]:
    real = folder.resolve()
    if real in ancestors:  # A link back up the tree.
        return
    try:
        with os.scandir(folder) as scan:
            entries = [entry for entry in scan if not entry.name.startswith((".", "__MACOSX"))]
    except OSError as error:
        raise UserError(f"{folder} can't be listed ({error.strerror}). Check its permissions.") from error
    for entry in entries:
        if entry.is_dir():
            yield from _walk(Path(entry.path), f"{prefix}{entry.name}/", ancestors | {real})
        else:
            yield prefix + entry.name


def _matches(parts: Sequence[str], globs: Sequence[str]) -> bool:
    if not globs or not parts:
        return not globs and not parts
    if globs[0] == "**":
        return len(globs) == 1 or any(_matches(parts[skip:], globs[1:]) for skip in range(len(parts)))
    return fnmatchcase(parts[0], globs[0]) and _matches(parts[1:], globs[1:])
