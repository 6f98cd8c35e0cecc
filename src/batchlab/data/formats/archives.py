"""Unpacking zips and tars into the cache."""

import gzip
import logging
import lzma
import posixpath
import shutil
import sys
import zipfile
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Any

from batchlab.data.cache.folder import ensure_cached
from batchlab.data.listing import CLUTTER, existing_folder, list_folder, locate, lone_folder
from batchlab.data.modalities.audio.decoding import AUDIO_SUFFIXES
from batchlab.data.modalities.image.decoding import IMAGE_SUFFIXES
from batchlab.errors import UserError
from batchlab.system.files import file_digest

if sys.version_info >= (3, 11, 4):
    import tarfile
else:  # Its safe filter came later, and Debian 12 has 3.11.2.
    from backports import tarfile  # type: ignore[no-redef]

log = logging.getLogger(__name__)

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz", ".tbz2", ".txz", ".tar.gz", ".tar.bz2", ".tar.xz")
MOST_BYTES, MOST_GROWTH = 10**10, 100
"""The limits of an unpacked archive: so many bytes, or so many times its own size if that is more."""
CORRUPTION = (
    zipfile.BadZipFile,
    tarfile.TarError,
    gzip.BadGzipFile,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    RuntimeError,
)
NOTE_SUFFIXES = (".txt", ".md", ".csv", ".json", ".log", ".pdf", ".py", ".sh")
UTF8_FLAG = 0x800


def is_archive(path: str | Path) -> bool:
    return str(path).lower().endswith(ARCHIVE_SUFFIXES) and Path(path).expanduser().is_file()


def data_folder(option: str, path: str | Path) -> Path:
    """Return the folder at `path`, or an archive's unpacked files, inside any lone folders that wrap them."""
    if not is_archive(path):
        return existing_folder(option, path)
    folder = top = unpack(Path(path).expanduser())
    while inner := lone_folder(folder, IMAGE_SUFFIXES + AUDIO_SUFFIXES):
        if folder != top and not list_folder(inner)[0]:  # That is the only class, not a wrapper.
            break
        folder = inner
    return folder


def find_published(root: str | Path | None, title: str, url: str, marks: Sequence[str], *archives: str) -> Path:
    """Return the first path in a public dataset that matches a glob of `marks`, unpacking the dataset if need be.

    Args:
        root: The dataset's folder, its archive, or a folder that holds either.
        archives: The names that the archive is published under.
    """
    way_out = f"Get it from {url} and set root=FOLDER to the folder that holds it."
    if root is None:
        raise UserError(f"{title} is not downloaded for you. {way_out}")
    archive: Path | None = Path(root).expanduser()
    if not Path(root).expanduser().is_file():
        folder = existing_folder("root", root)
        if found := locate(folder, *marks):
            return found
        archive = locate(folder, *archives)
    if archive and (found := locate(unpack(archive), *marks)):
        return found
    raise UserError(f"root={root} holds neither {marks[0]} nor {archives[0]}. {way_out}")


def unpack(archive: Path) -> Path:
    """Return a cached folder with the files of a zip or a tar. Its name has their digest, so it can't go stale."""

    # pooch's Unzip and Untar are not used: they limit no size, and misread the names in zips from macOS and Windows.
    def extract(folder: Path) -> None:
        log.info("Unpacking %s", archive)
        try:
            (_extract_tar if tarfile.is_tarfile(archive) else _extract_zip)(archive, folder)
        except (*CORRUPTION, UnicodeError, FileExistsError, IsADirectoryError, NotADirectoryError) as error:
            raise UserError(
                f"{archive} can't be unpacked as a zip or a tar ({error}). Get it again, or unpack it yourself."
            ) from error

    return ensure_cached(f"unpacked/{archive.stem}-{file_digest(archive, 'md5').hex()[:12]}", extract)


def _extract_tar(archive: Path, folder: Path) -> None:
    """Extract a tar with its links as copies. Before mid-2025, a link could defeat Python's safe filter."""
    total = 0

    def check_member(member: tarfile.TarInfo, destination: str) -> tarfile.TarInfo | None:
        nonlocal total
        if (content := _open_member(tar, member)) is None:
            return None
        _check_size(archive, total := total + content.raw.size)
        own: dict[str, Any] = {"name": _require_inside(member.name), "mode": None, "mtime": None}
        safe = tarfile.data_filter(member.replace(**own, deep=False), destination)
        if not (safe.issym() or safe.islnk()):
            return safe
        (folder / safe.name).parent.mkdir(parents=True, exist_ok=True)
        with (folder / safe.name).open("wb") as copy:
            shutil.copyfileobj(content, copy)
        return None

    with tarfile.open(archive) as tar:
        tar.extractall(folder, filter=check_member)


def _extract_zip(archive: Path, folder: Path) -> None:
    with zipfile.ZipFile(archive) as zipped:
        _check_size(archive, sum(member.file_size for member in zipped.infolist()))
        files = [member for member in zipped.infolist() if not member.filename.endswith(("/", "\\"))]
        for member in files:
            if not member.flag_bits & UTF8_FLAG:
                with suppress(UnicodeError):  # macOS writes UTF-8 without saying so.
                    member.filename = member.filename.encode("cp437").decode()
            member.filename = _require_inside(member.filename)
        zipped.extractall(folder, files)


def _require_inside(name: str) -> str:
    """Return the name with forward slashes. Refuse one that leads outside, which zipfile would silently change."""
    path = PureWindowsPath(name)
    if path.anchor or ".." in path.parts:
        raise RuntimeError(f"{name} lies outside it")
    return path.as_posix()


def _open_member(tar: tarfile.TarFile, member: tarfile.TarInfo) -> Any:
    """Open a file of the tar, or the file that a link leads to. Return None for a member that adds no data."""
    try:
        content = tar.extractfile(member)
    except (KeyError, RecursionError) as error:
        levels = PureWindowsPath(member.name).parts
        if member.name.lower().endswith(NOTE_SUFFIXES) or any(name.startswith(CLUTTER) for name in levels):
            return None
        raise RuntimeError(f"{member.name} is a link to no file in it") from error
    if content is None and member.issym() and not _leads_beside_or_above(member):
        raise RuntimeError(f"{member.name} is a link to a folder")
    return content


def _leads_beside_or_above(link: tarfile.TarInfo) -> bool:
    """Return True for a link to a sibling or a parent folder, which listing a folder would skip too."""
    levels = posixpath.normpath(link.linkname).split("/")
    return len(levels) == 1 or set(levels) == {".."}


def _check_size(archive: Path, unpacked: int) -> None:
    if unpacked > MOST_BYTES and unpacked > MOST_GROWTH * archive.stat().st_size:
        raise UserError(
            f"{archive} unpacks to more than {MOST_BYTES / 1e9:g} GB and more than {MOST_GROWTH} times its size, "
            "which is the limit. If you trust it, unpack it yourself and name the folder."
        )
