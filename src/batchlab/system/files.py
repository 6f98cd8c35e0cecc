"""Atomic writes, which never leave half a file behind, and digests of files."""

import csv
import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path


@contextmanager
def atomic_path(path: Path, keep_as: Path | None = None, private: bool = False) -> Iterator[Path]:
    """Yield a temporary path to write to. If the block succeeds, sync the file to disk and rename it to `path`.

    Args:
        keep_as: A new name for the file that was at `path`, to keep it.
        private: Make a new file readable only by its owner, as biometric data should be. An existing file keeps its
            permissions.
    """
    temporary = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        if private:
            temporary.touch(0o600)
        yield temporary
        with temporary.open("r+b") as file:
            os.fsync(file.fileno())
        if private and path.exists():
            shutil.copymode(path, temporary)
        if keep_as is not None and path.exists():
            path.replace(keep_as)
        temporary.replace(path)
        _sync_folder(path.parent)
    finally:
        temporary.unlink(missing_ok=True)


def remove_temporary_files(paths: Iterable[Path]) -> None:
    """Delete the temporary files that a killed `atomic_path` left for `paths`, whose names may be globs."""
    patterns = [(path.parent, f".{path.name}.[0-9]*.part") for path in paths]
    for folder in {folder for folder, _ in patterns}:
        for temporary in folder.glob(".*.part"):
            if any(parent == folder and temporary.match(pattern) for parent, pattern in patterns):
                temporary.unlink()


def _sync_folder(folder: Path) -> None:
    with suppress(OSError):  # Windows and some network file systems can't sync a folder.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def write_atomically(path: Path, content: str | bytes, private: bool = False) -> None:
    """Write bytes, or text as UTF-8, to `path` atomically."""
    with atomic_path(path, private=private) as temporary:
        temporary.write_bytes(content.encode() if isinstance(content, str) else content)


def write_table(path: Path, columns: Iterable[str], rows: Iterable[Iterable[str]]) -> None:
    with (
        atomic_path(path) as temporary,
        temporary.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file,
    ):
        csv.writer(file, lineterminator="\n").writerows(chain([columns], rows))


def file_digest(path: Path, algorithm: str = "sha256") -> bytes:
    digest = hashlib.new(algorithm, usedforsecurity=False)
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.digest()


def escape_formula(cell: str) -> str:
    """Prefix an apostrophe to a cell that a spreadsheet would run as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
