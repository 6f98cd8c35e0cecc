"""Downloading published files into the cache."""

from pathlib import Path

from batchlab.data.cache.folder import cache_folder, make_cache_private
from batchlab.errors import UserError


def download(url: str, checksum: str, instead: str = "set root=FOLDER to the folder that holds it") -> Path:
    """Return the cached file from `url`, downloaded on first use. `checksum` is its MD5 or SHA-256."""
    import pooch

    name, algorithm = url.rpartition("/")[2], "md5" if len(checksum) == 32 else "sha256"
    try:
        make_cache_private()
        return Path(pooch.retrieve(url, f"{algorithm}:{checksum}", name, cache_folder() / "downloads" / checksum))
    except (OSError, ValueError) as error:
        raise UserError(
            f"{url} could not be downloaded ({error}). Try again, or get {name} yourself and {instead}."
        ) from error
