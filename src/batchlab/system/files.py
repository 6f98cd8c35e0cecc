"""Writing files atomically, so that a kill never leaves half of one."""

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
    """A temporary path to write to. It becomes `path` only if the block ends well, and then survives a power cut.

    Args:
        keep_as: The new name of the file that was at `path`.
        private: A new file is its owner's alone, as biometric data should be. An old one keeps its permissions.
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
        _sync_names(path.parent)
    finally:
        temporary.unlink(missing_ok=True)


def remove_temporary_files(paths: Iterable[Path]) -> None:
    """Delete what `atomic_path` left of these files when it was killed. Their names may be globs."""
    for path in paths:
        for temporary in path.parent.glob(f".{path.name}.[0-9]*.part"):
            temporary.unlink()


def _sync_names(folder: Path) -> None:
    with suppress(OSError):  # Windows and some network file systems can't.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def write_atomically(path: Path, content: str | bytes, private: bool = False) -> None:
    """Text is written as UTF-8."""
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


def as_text(cell: str) -> str:
    """A spreadsheet would run some text as a formula. The apostrophe makes it text."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
