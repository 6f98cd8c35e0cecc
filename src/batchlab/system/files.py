"""Writing files atomically, so that a kill never leaves half of one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from batchlab.errors import UserError


@contextmanager
def replacing(path: Path, keep_as: Path | None = None) -> Iterator[Path]:
    """A temporary path to write to. It becomes `path` only if the block ends well, and then survives a power cut.

    Args:
        keep_as: The new name of the file that was at `path`.
    """
    draft = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        if keep_as is not None and path.exists():
            path.replace(keep_as)
        draft.replace(path)
        _sync_names(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def remove_drafts(folder: Path) -> None:
    """What `replacing` left when it was killed."""
    for draft in folder.glob(".*.[0-9]*.part"):
        draft.unlink()


def _sync_names(folder: Path) -> None:
    with suppress(OSError):  # Windows and some network file systems can't.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def write_whole(path: Path, content: str | bytes) -> None:
    """Text is written as UTF-8."""
    with replacing(path) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)


def check_destination(path: Path, suffix: str) -> None:
    """Before the work that it is for. The suffix keeps a slip of the hand from replacing a file of another kind."""
    if path.suffix.lower() != suffix or path.is_dir():
        raise UserError(f"{path} must be the name of a {suffix} file, such as {path.stem or 'result'}{suffix}.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"{path} can't be written ({error.strerror}). Choose another folder.") from error


def as_text(cell: str) -> str:
    """A spreadsheet would run some text as a formula. The apostrophe makes it text."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
