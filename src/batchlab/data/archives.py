"""Downloading and unpacking published datasets, into the cache."""

import hashlib
import http.client
import logging
import shutil
import urllib.request
import zipfile
import zlib
from pathlib import Path

from batchlab.data.cache import cached
from batchlab.errors import UserError

log = logging.getLogger(__name__)
TIMEOUT_SECONDS = 30


def download(url: str, md5: str) -> Path:
    """The file at `url`, fetched once. One that fails its checksum is never kept."""
    name = url.rpartition("/")[2]
    way_out = f"Try again, or get {name} yourself and set root=FOLDER to the folder that holds it."

    def fetch(folder: Path) -> None:
        log.info("Downloading %s", url)
        try:
            with (
                urllib.request.urlopen(url, timeout=TIMEOUT_SECONDS) as reply,
                (folder / name).open("wb") as file,
            ):
                shutil.copyfileobj(reply, file)
        except (OSError, http.client.HTTPException) as error:
            raise UserError(f"{url} could not be downloaded ({error}). {way_out}") from error
        if (found := _md5(folder / name)) != md5:
            raise UserError(f"{url} arrived with the MD5 checksum {found}, not {md5}. {way_out}")

    return cached(f"downloads/{md5}", fetch) / name


def unpack(archive: Path) -> Path:
    """A folder with the zip's contents. It is named by the zip's own contents, so it can't go stale."""

    def extract(folder: Path) -> None:
        log.info("Unpacking %s", archive)
        try:
            with zipfile.ZipFile(archive) as file:
                file.extractall(folder)  # It drops ".." and drive letters from names.
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise UserError(f"{archive} can't be unpacked as a zip file ({error}). Get it again.") from error

    return cached(f"unpacked/{archive.stem}-{_md5(archive)[:12]}", extract)


def _md5(path: Path) -> str:
    digest = hashlib.md5(usedforsecurity=False)
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()
