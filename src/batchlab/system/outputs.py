"""Guards that keep a command from replacing its own inputs, or a file that it did not write."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from batchlab.errors import UserError, first_few
from batchlab.system.files import file_digest

RECEIPTS = ".batchlab-outputs"
"""The file beside a command's outputs that has a line for each: a digest of the command, its name and its contents."""
FORCE = "add --force (in Python, force=True)"


def check_destination(path: Path, suffix: str, *others: str) -> None:
    """Create an output's folder, and check its suffix, which keeps a typo from replacing another kind of file."""
    if path.suffix.lower() not in (suffix, *others) or path.is_dir():
        raise UserError(f"{path} must be the name of a {suffix} file, such as {path.stem or 'result'}{suffix}.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"{path} can't be written ({error.strerror}). Choose another folder.") from error


@contextmanager
def guard_outputs(
    command: str, paths: Sequence[Path], inputs: Iterable[Path] = (), force: bool = False
) -> Iterator[None]:
    """Guard a block that writes `paths`.

    Before the block, refuse to replace an input or, without `force`, a file that `command` did not write. After it,
    record what was written, so that the command may replace it later.
    """
    check_not_inputs(paths, inputs)
    if not force and (taken := foreign_files(command, paths)):
        raise UserError(
            f"batchlab {command} would replace {first_few(taken)}, which it did not write, or which was changed since. "
            f"Choose another name, or {FORCE}."
        )
    before = list(map(_identity, paths))
    try:
        yield
    finally:
        for path, identity in zip(paths, before, strict=True):
            if _identity(path) not in (None, identity) and (receipt := _receipt(command, path)) not in _receipts(path):
                with path.with_name(RECEIPTS).open("ab") as file:
                    file.write(receipt + b"\n")


def check_not_inputs(paths: Sequence[Path], inputs: Iterable[Path]) -> None:
    existing = {identity: path for path in paths if (identity := _identity(path))}
    for given in inputs if existing else ():
        if (identity := _identity(given)) in existing:
            raise UserError(f"{existing[identity]} is one of the inputs, and is never replaced. Choose another name.")


def foreign_files(command: str, paths: Iterable[Path]) -> list[Path]:
    """Return the non-empty files among `paths` whose contents `command` did not write."""
    filled = (path for path in paths if path.is_file() and path.stat().st_size)
    return [path for path in filled if not (known := _receipts(path)) or _receipt(command, path) not in known]


def _identity(path: Path) -> tuple[int, int] | None:
    """Return the device and inode of a file, which all its names share and an atomic write changes."""
    with suppress(OSError, ValueError):
        status = path.stat()
        return status.st_dev, status.st_ino
    return None


def _receipt(command: str, path: Path) -> bytes:
    return hashlib.sha256(os.fsencode(f"{command}/{path.name}/") + file_digest(path)).hexdigest()[:32].encode()


def _receipts(path: Path) -> list[bytes]:
    with suppress(OSError):
        return path.with_name(RECEIPTS).read_bytes().split()
    return []
