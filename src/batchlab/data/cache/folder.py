"""The folder where batchlab keeps what it can make again. It never writes beside the data."""

import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from batchlab.errors import UserError


def cache_folder() -> Path:
    if chosen := os.environ.get("BATCHLAB_CACHE"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "batchlab"


def cached(name: str, build: Callable[[Path], None]) -> Path:
    """The cache's folder `name`, which `build` fills on first use.

    It appears by one rename, so neither a kill nor a second builder can leave it half made.
    """
    folder = cache_folder() / name
    if folder.is_dir():
        return folder
    temporary = None
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        temporary = Path(tempfile.mkdtemp(prefix=f".{folder.name}.", dir=folder.parent))
        (temporary / "new").mkdir()  # mkdtemp's own folder is private to its user, and a cache may be shared.
        build(temporary / "new")
        (temporary / "new").rename(folder)
    except OSError as error:
        if not folder.is_dir():
            raise UserError(
                f"{folder} can't be written ({error.strerror}). Make room, or set the environment variable "
                "BATCHLAB_CACHE to another folder."
            ) from error
    finally:
        if temporary is not None:
            shutil.rmtree(temporary, ignore_errors=True)
    return folder
