"""Downloading and unpacking published datasets, into the cache."""

import gzip
import hashlib
import http.client
import logging
import shutil
import tarfile
import urllib.request
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from batchlab.data.cache import cached
from batchlab.data.listing import existing_folder, locate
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


def find_published(root: str | Path, marks: Sequence[str], archives: Sequence[str]) -> Path | None:
    """The first of `marks`, which are globs, in a dataset that is unpacked or not.

    Args:
        root: The dataset's folder, its archive, or a folder that holds either.
        archives: The names that the archive is published under.
    """
    archive: Path | None = Path(root).expanduser()
    if not Path(root).expanduser().is_file():
        folder = existing_folder("root", root)
        if found := locate(folder, *marks):
            return found
        archive = locate(folder, *archives)
    return archive and locate(unpack(archive), *marks)


def unpack(archive: Path) -> Path:
    """A folder with the files of a zip or a tar. It is named by the archive's contents, so it can't go stale."""

    def extract(folder: Path) -> None:
        log.info("Unpacking %s", archive)
        try:
            if tarfile.is_tarfile(archive):
                _extract_tar(archive, folder)
            else:
                with zipfile.ZipFile(archive) as file:
                    file.extractall(folder)  # It drops ".." and drive letters from names.
        except (zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, RuntimeError) as error:
            raise UserError(f"{archive} can't be unpacked as a zip or a tar ({error}). Get it again.") from error

    return cached(f"unpacked/{archive.stem}-{_md5(archive)[:12]}", extract)


def _extract_tar(archive: Path, folder: Path) -> None:
    """No link is made, so nothing can lead out of `folder`. A link to a file of the archive becomes a copy."""
    with tarfile.open(archive) as file:
        for member in file:
            name = PureWindowsPath(member.name)  # It knows both kinds of slash, and drives.
            if name.anchor or ".." in name.parts:
                raise tarfile.TarError(f"{member.name} lies outside it")
            try:
                content = file.extractfile(member)
            except (KeyError, RecursionError) as error:
                raise tarfile.TarError(f"{member.name} is a link to no file in it") from error
            if content is not None:
                folder.joinpath(*name.parts[:-1]).mkdir(parents=True, exist_ok=True)
                with content, folder.joinpath(*name.parts).open("wb") as copy:
                    shutil.copyfileobj(content, copy)


def _md5(path: Path) -> str:
    digest = hashlib.md5(usedforsecurity=False)
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()
