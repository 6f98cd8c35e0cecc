"""A run's last two checkpoints on disk."""

import io
import warnings
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from batchlab.errors import UserError
from batchlab.runs.folder import RunFolder
from batchlab.system.files import replacing

CHECKPOINT_FORMAT = 1


def write_checkpoint(folder: RunFolder, state: Mapping[str, Any]) -> None:
    content = io.BytesIO()  # Writing by itself, torch reports a full disk as an "unexpected pos".
    torch.save({"format": CHECKPOINT_FORMAT, **state}, content)
    with replacing(folder.checkpoint, keep_as=folder.previous_checkpoint) as draft:
        draft.write_bytes(content.getbuffer())


def read_checkpoint(folder: RunFolder) -> tuple[dict[str, Any] | None, Path | None]:
    """The newest sound one if there is any, and the path of a newer one that is damaged."""
    spoilt = []
    for path in filter(Path.exists, (folder.checkpoint, folder.previous_checkpoint)):
        if (stored := _read(path)) is None:
            spoilt.append(path)
            continue
        if stored["format"] != CHECKPOINT_FORMAT:
            raise UserError(
                f"{path} has format {stored['format']}, and this batchlab reads {CHECKPOINT_FORMAT}. Upgrade it."
            )
        if spoilt:
            warnings.warn(
                f"{spoilt[0]} is damaged, so the one before it is used, of step {stored['step']}.", stacklevel=2
            )
        return stored, spoilt[0] if spoilt else None
    if spoilt:
        raise UserError(
            f"No checkpoint of {folder.path} is sound. Restore one from a copy, or delete "
            f"{' and '.join(path.name for path in spoilt)} to train from the first step."
        )
    return None, None


def set_aside(spoilt: Path) -> None:
    """Or the next save would keep it in place of the sound one."""
    spoilt.replace(spoilt.with_suffix(".damaged.pt"))


def _read(path: Path) -> dict[str, Any] | None:
    content = io.BytesIO(path.read_bytes())  # A file that can't be read just now is not damaged.
    try:
        # torch writes a checksum of each tensor, and never looks at it.
        if zipfile.ZipFile(content).testzip() is not None:
            return None
        content.seek(0)
        stored = torch.load(content, map_location="cpu", weights_only=True)
    except MemoryError:
        raise
    except Exception:  # Damage shows as errors of many kinds.
        return None
    return stored if isinstance(stored, dict) and "format" in stored else None
