"""Finding files, in an order that does not depend on the file system."""

import logging
import os
import unicodedata
from collections import deque
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from batchlab.errors import UserError

log = logging.getLogger(__name__)

CLUTTER = (".", "__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found")
"""The beginnings of the names that systems and tools leave among people's files."""


def nfc(name: str) -> str:
    """Return a name with its accents composed, as people's lists have them. macOS stores them decomposed."""
    return unicodedata.normalize("NFC", name)


def existing_folder(name: str, path: str | Path) -> Path:
    folder = Path(path).expanduser()
    if not folder.is_dir():
        found = "is a file" if folder.exists() else "does not exist"
        raise UserError(f"{name}={path} {found} (looked at {folder.absolute()}). Give the path of a folder.")
    return folder.absolute()


def locate(root: Path, *names: str) -> Path | None:
    """Return the first of `names` in `root`, or else one folder down, where unpacking tools tend to put things."""
    for pattern in (*names, *(f"[!._]*/{name}" for name in names)):
        if found := sorted(root.glob(pattern)):
            return found[0]
    return None


def list_files(root: Path, suffixes: tuple[str, ...], pattern: str | None = None) -> list[str]:
    """Return the paths below `root`, sorted, with forward slashes. Hidden files and folders are passed over.

    Args:
        suffixes: In lower case; files match in any case.
        pattern: A glob on the path below `root`. One without a slash is matched against the file's name.
    """
    names = [name for name in _walk(root) if name.lower().endswith(suffixes)]
    if pattern is not None:
        globs = nfc(pattern).removeprefix("./").split("/") if "/" in pattern else ["**", nfc(pattern)]
        names = [name for name in names if _matches(nfc(name).split("/"), globs)]
    return sorted(names, key=nfc)


def holds_any(root: Path, suffixes: tuple[str, ...]) -> bool:
    return any(name.lower().endswith(suffixes) for name in _walk(root))


def list_folder(folder: Path) -> tuple[list[str], list[str]]:
    """Return the names of the folders and of the files in a folder, without clutter. A broken link is a file."""
    folders, files = _entries(folder)
    return [entry.name for entry in folders], files


def _entries(folder: str | Path) -> tuple[list[os.DirEntry[str]], list[str]]:
    folders, files = [], []
    try:
        with os.scandir(folder) as scan:
            for entry in scan:
                if (name := entry.name).startswith(CLUTTER):
                    continue
                if entry.is_file(follow_symlinks=False):
                    files.append(name)
                elif os.path.isdir(entry.path) if entry.is_symlink() else entry.is_dir():  # noqa: PTH112
                    folders.append(entry)
                elif entry.is_symlink():
                    files.append(name)
    except OSError as error:
        raise UserError(f"{Path(folder)} can't be listed ({error.strerror}). Check its permissions.") from error
    return folders, files


def lone_folder(folder: Path, suffixes: tuple[str, ...]) -> Path | None:
    """Return the only folder inside `folder`, if no file with one of the `suffixes` lies beside it."""
    inner, files = list_folder(folder)
    return folder / inner[0] if len(inner) == 1 and not any(name.lower().endswith(suffixes) for name in files) else None


def _walk(root: Path) -> Iterator[str]:
    """Yield the files below `root`. A folder that links lead to is listed once, where it is nearest the root."""
    top = os.path.realpath(root)  # As text, since making a Path takes longer than listing a small folder.
    waiting, seen = deque([("", top)]), {top}
    while waiting:
        prefix, real = waiting.popleft()
        folders, files = _entries(f"{root}{os.sep}{prefix}")
        yield from [prefix + name for name in files]
        for linked, name in sorted((entry.is_symlink(), entry.name) for entry in folders):
            target = os.path.join(real, name)  # noqa: PTH118
            target = os.path.realpath(target) if linked else target
            if target in seen or (linked and any(Path(inner).is_relative_to(target) for inner in (real, top))):
                log.info(f"{root / prefix / name} leads back to files that are listed already, and is passed over.")
            else:
                seen.add(target)
                waiting.append((f"{prefix}{name}/", target))


def _matches(parts: Sequence[str], globs: Sequence[str]) -> bool:
    if not globs or not parts:
        return not globs and not parts
    if globs[0] == "**":
        return len(globs) == 1 or any(_matches(parts[skip:], globs[1:]) for skip in range(len(parts)))
    return fnmatchcase(parts[0], globs[0]) and _matches(parts[1:], globs[1:])
