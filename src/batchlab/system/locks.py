"""One process at a time in a folder. The system lets go of the lock when its holder dies."""

import errno
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

_held: set[Path] = set()
"""The system's locks don't keep a process from itself."""


class InUseError(Exception):
    pass


@contextmanager
def exclusively(path: Path) -> Iterator[None]:
    """The file stays, and stays empty. Deleting it would let two processes lock two files of one name."""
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
        with exclusively(path):
            return False
    except InUseError:
        return path.resolve() not in _held


def lock_open_file(file: BinaryIO, shared: bool) -> None:
    """Until it is closed, here and in any fork. Raises OSError where that conflicts, even with this process's own."""
    if sys.platform != "win32":  # Windows itself refuses to delete an open file.
        import fcntl

        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)


def _lock(file: BinaryIO) -> None:
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
    else:
        import fcntl

        # Not flock, as filelock has it: loader workers would inherit that, and outlive a killed run by seconds.
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
