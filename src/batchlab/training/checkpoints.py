"""A run's last two checkpoints on disk."""

import io
import pickle
import warnings
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch

from batchlab.errors import UserError
from batchlab.runs.folder import RunFolder
from batchlab.system.files import atomic_path

CHECKPOINT_FORMAT = 1
NUMPY_NUMBERS = [
    np.ndarray,
    np.dtype,
    *(value.__reduce__()[0] for value in (np.zeros(1), np.float64(0))),
    *{type(np.dtype(code)) for code in "?efd" + np.typecodes["AllInteger"]},
]
"""The types that torch must be allowed to build for the arrays of numbers in the state of a user's sampler."""


def write_checkpoint(folder: RunFolder, state: Mapping[str, Any]) -> None:
    content = io.BytesIO()  # Writing by itself, torch reports a full disk as an "unexpected pos".
    torch.save({"format": CHECKPOINT_FORMAT, **state}, content)
    with atomic_path(folder.checkpoint, keep_as=folder.previous_checkpoint) as temporary:
        temporary.write_bytes(content.getbuffer())


def read_checkpoint(folder: RunFolder) -> tuple[dict[str, Any] | None, Path | None]:
    """Return the newest valid checkpoint or None, and the path of a newer corrupt one or None."""
    corrupt = []
    for path in filter(Path.exists, (folder.checkpoint, folder.previous_checkpoint)):
        if (stored := _read(path)) is None:
            corrupt.append(path)
            continue
        if stored["format"] != CHECKPOINT_FORMAT:
            raise UserError(
                f"{path} has format {stored['format']}, and this batchlab reads {CHECKPOINT_FORMAT}. Upgrade it."
            )
        if corrupt:
            warnings.warn(
                f"The checkpoint is corrupt, so the one before it is used, of step {stored['step']}.\n  {corrupt[0]}",
                stacklevel=2,
            )
        return stored, corrupt[0] if corrupt else None
    if corrupt:
        raise UserError(
            f"No checkpoint of {folder.path} is valid. Restore one from a copy, or delete "
            f"{' and '.join(path.name for path in corrupt)} to train from the first step."
        )
    return None, None


def can_be_stored(value: Any) -> bool:
    """Return True if a checkpoint that held this value could be read again without running code."""
    content = io.BytesIO()
    try:
        torch.save(value, content)
        content.seek(0)
        _load(content)
    except (pickle.PickleError, TypeError, AttributeError):
        return False
    return True


def set_aside(corrupt: Path) -> None:
    """Rename a corrupt checkpoint, which the next save would otherwise keep in place of the valid one."""
    corrupt.replace(corrupt.with_suffix(".damaged.pt"))


def _read(path: Path) -> dict[str, Any] | None:
    content = io.BytesIO(path.read_bytes())  # A file that can't be read just now is not corrupt.
    try:
        # torch writes a checksum of each tensor, and never looks at it.
        if zipfile.ZipFile(content).testzip() is not None:
            return None
        content.seek(0)
        stored = _load(content)
    except MemoryError:
        raise
    except Exception:  # Corruption shows as errors of many kinds.
        return None
    return stored if isinstance(stored, dict) and "format" in stored else None


def _load(content: io.BytesIO) -> Any:
    with torch.serialization.safe_globals(cast(Any, NUMPY_NUMBERS)):
        return torch.load(content, map_location="cpu", weights_only=True)
