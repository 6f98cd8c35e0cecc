"""File locks, which the operating system releases when their holder dies."""

import errno
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

_held: set[Path] = set()
"""The paths that this process has locked. A POSIX lock does not exclude its own process."""


class InUseError(Exception):
    """The error of asking for a lock that is already held."""


@contextmanager
def hold_lock(path: Path) -> Iterator[None]:
    """Hold an exclusive lock on `path` during the block, or raise InUseError.

    The empty file is left in place: deleting it would let two processes lock two files of the same name.
    """
    real = path.resolve()
    if real in _held:
        raise InUseError(path)
    with path.open("ab") as file:
        try:
            _lock(file)
        except OSError as error:
            if error.errno in (errno.EACCES, errno.EAGAIN):
                raise InUseError(path) from error
            warnings.warn(
                f"The folder can't be locked ({error.strerror}). Start no other run there.\n  {path}", stacklevel=3
            )
        _held.add(real)
        try:
            yield
        finally:
            _held.remove(real)


def is_held_elsewhere(path: Path) -> bool:
    try:
        with hold_lock(path):
            return False
    except InUseError:
        return path.resolve() not in _held


def lock_open_file(file: BinaryIO, shared: bool) -> None:
    """Lock `file` until this process and its forks close it. Raise OSError on a conflict, even within this process."""
    if sys.platform != "win32":  # Windows itself refuses to delete an open file.
        import fcntl

        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)


def _lock(file: BinaryIO) -> None:
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
    else:
        import fcntl

        # filelock uses flock, which loader workers inherit and would hold for seconds after their run is killed.
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
