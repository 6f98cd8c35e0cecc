"""Downloading and unpacking datasets, into the cache."""

import gzip
import hashlib
import http.client
import logging
import lzma
import posixpath
import shutil
import tarfile
import urllib.request
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import IO, Any

from batchlab.data.audio.decoding import AUDIO_SUFFIXES
from batchlab.data.cache.folder import cached
from batchlab.data.image.decoding import IMAGE_SUFFIXES
from batchlab.data.listing import CLUTTER, contents_of, existing_folder, locate, lone_folder
from batchlab.errors import UserError

log = logging.getLogger(__name__)
TIMEOUT_SECONDS = 30
ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz", ".tbz2", ".txz", ".tar.gz", ".tar.bz2", ".tar.xz")
MOST_BYTES, MOST_GROWTH = 10**10, 100
"""An archive may unpack to so many bytes, or to so many times its own size if that is more."""
DAMAGE = (zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError)
NOTE_SUFFIXES = (".txt", ".md", ".csv", ".json", ".log", ".pdf", ".py", ".sh")
UTF8_FLAG = 0x800
Member = tuple[str, int, IO[bytes]]
"""A file's name, size and contents."""


def is_archive(path: str | Path) -> bool:
    return str(path).lower().endswith(ARCHIVE_SUFFIXES) and Path(path).expanduser().is_file()


def data_folder(option: str, path: str | Path) -> Path:
    """The folder at `path`, or that of the files of an archive, inside any lone folders that wrap them."""
    if not is_archive(path):
        return existing_folder(option, path)
    folder = top = unpack(Path(path).expanduser())
    while inner := lone_folder(folder, IMAGE_SUFFIXES + AUDIO_SUFFIXES):
        if folder != top and not contents_of(inner)[0]:  # That is the only class, not a wrapper.
            break
        folder = inner
    return folder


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
                with tarfile.open(archive) as tar:
                    _extract(archive, _in_tar(tar), folder)
            else:
                with zipfile.ZipFile(archive) as zipped:
                    _check_size(archive, sum(member.file_size for member in zipped.infolist()))
                    _extract(archive, _in_zip(zipped), folder)
        except (*DAMAGE, UnicodeError, FileExistsError, IsADirectoryError, NotADirectoryError) as error:
            raise UserError(
                f"{archive} can't be unpacked as a zip or a tar ({error}). Get it again, or unpack it yourself."
            ) from error

    return cached(f"unpacked/{archive.stem}-{_md5(archive)[:12]}", extract)


def _extract(archive: Path, members: Iterator[Member], folder: Path) -> None:
    """No link is made, so nothing can lead out of `folder`."""
    total = 0
    for name, size, content in members:
        path = PureWindowsPath(name)  # It knows both kinds of slash, and drives.
        if path.anchor or ".." in path.parts:
            raise RuntimeError(f"{name} lies outside it")
        _check_size(archive, total := total + size)
        folder.joinpath(*path.parts[:-1]).mkdir(parents=True, exist_ok=True)
        with content, folder.joinpath(*path.parts).open("wb") as copy:
            shutil.copyfileobj(content, copy)


def _in_tar(tar: tarfile.TarFile) -> Iterator[Member]:
    """A link to a file of the archive becomes a copy. One that adds no data is passed over."""
    for member in tar:
        try:
            content: Any = tar.extractfile(member)
        except (KeyError, RecursionError) as error:
            if member.name.lower().endswith(NOTE_SUFFIXES) or any(
                name.startswith(CLUTTER) for name in PureWindowsPath(member.name).parts
            ):
                continue
            raise RuntimeError(f"{member.name} is a link to no file in it") from error
        if content is not None:
            yield member.name, content.raw.size, content
        elif member.issym() and not _leads_beside_or_above(member):
            raise RuntimeError(f"{member.name} is a link to a folder")


def _leads_beside_or_above(link: tarfile.TarInfo) -> bool:
    """Listing a folder would pass over such a link too."""
    levels = posixpath.normpath(link.linkname).split("/")
    return len(levels) == 1 or set(levels) == {".."}


def _in_zip(zipped: zipfile.ZipFile) -> Iterator[Member]:
    for member in zipped.infolist():
        name = member.filename
        if not member.flag_bits & UTF8_FLAG:
            with suppress(UnicodeError):  # macOS writes UTF-8 without saying so.
                name = name.encode("cp437").decode()
        if not name.endswith(("/", "\\")):
            yield name, member.file_size, zipped.open(member)


def _check_size(archive: Path, unpacked: int) -> None:
    if unpacked > MOST_BYTES and unpacked > MOST_GROWTH * archive.stat().st_size:
        raise UserError(
            f"{archive} unpacks to more than {MOST_BYTES / 1e9:g} GB and more than {MOST_GROWTH} times its size, "
            "which is the limit. If it is sound, unpack it yourself and name the folder."
        )


def _md5(path: Path) -> str:
    digest = hashlib.md5(usedforsecurity=False)
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()
