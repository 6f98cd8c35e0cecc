"""Reading files of tensors without running their code, and writing files whole or not at all."""

import os
import pickle
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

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


def read_tensors(path: Path) -> Any:
    """The contents of a `.npz` or `.safetensors` file, or of one that `torch.save` wrote."""
    import numpy as np
    import safetensors.torch
    import torch

    if not path.is_file():
        raise UserError(f"There is no file {path.absolute()}. Give a .npz, .pt or .safetensors file.")
    suffix = path.suffix.lower()
    try:
        if suffix == ".safetensors":
            return safetensors.torch.load_file(path)
        if suffix in (".npz", ".npy"):
            content = np.load(path, allow_pickle=False)
            if isinstance(content, np.ndarray):
                return content
            with content:
                return dict(content)
        return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # Each library has its own errors for a damaged file, and many of them.
        if isinstance(error, pickle.UnpicklingError) or "allow_pickle" in str(error):
            raise UserError(
                f"{path} is not a file of plain tensors. If it holds Python objects, they are not loaded, as "
                "that could run code: save only tensors (torch.as_tensor) or arrays (labels.astype(str))."
            ) from error
        cause = str(error).partition("\n")[0] or type(error).__name__
        raise UserError(f"{path} can't be read ({cause}). Save it again, as .npz, .pt or .safetensors.") from error
