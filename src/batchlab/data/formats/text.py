"""Users' text files, as text and as numbered lines."""

import logging
import math
import re
from contextlib import suppress
from pathlib import Path

import charset_normalizer

from batchlab.data.listing import nfc
from batchlab.errors import UserError

log = logging.getLogger(__name__)

LONGEST_LINE = 100_000
MOST_BYTES_A_LINE = 8 * LONGEST_LINE
MOST_NOISE = 0.2
"""The default threshold of charset_normalizer."""
UTF_16 = ["utf_16", "utf_16_le", "utf_16_be"]
NAME_THE_ENCODING = "Save it as CSV in UTF-8, or name its encoding, such as dataset.encoding=shift_jis."
Line = tuple[int, str]
"""A line's number and its text."""


def read_text(path: Path, option: str, wanted: str, encoding: str | None) -> str:
    """Return a file's text with composed accents. If it can't be read, the error asks for `option` to name `wanted`."""
    text = decode_file(path, option, wanted, encoding)
    check_text(text, path)
    return nfc(text)


def decode_file(path: Path, option: str, wanted: str, encoding: str | None) -> str:
    """Return a file's text with Unix line endings and no byte-order mark."""
    try:
        with path.open("rb") as file:
            start = file.read(MOST_BYTES_A_LINE)
            if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
                raise UserError(
                    f"{path} is an archive, or a workbook that is not read. Save the sheet as CSV or .xlsx."
                )
            unbroken = len(start) == MOST_BYTES_A_LINE and b"\n" not in start and b"\r" not in start
            if unbroken and path.suffix.lower() != ".json":
                check_text(start.decode("latin-1"), path)
            raw = start + file.read()
    except OSError as error:
        raise UserError(f"{option}={path} can't be read ({error.strerror}). Name {wanted}.") from error
    try:
        text = raw.decode(encoding) if encoding is not None else _decode_unknown(raw, path)
    except (LookupError, UnicodeError) as error:
        raise UserError(f"{path} can't be read with encoding={encoding} ({error}). {NAME_THE_ENCODING}") from error
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def check_text(text: str, path: Path, first_line: int = 1) -> None:
    """Refuse text that has an overlong line or a zero byte."""
    for number, line in enumerate(text.split("\n"), first_line):
        if len(line) > LONGEST_LINE:
            raise UserError(
                f"Line {number} of {path} has more than {LONGEST_LINE:,} characters, which is the limit. "
                "Give each entry a line of its own."
            )
    if "\0" in text:
        raise UserError(f"{path} is not text. {NAME_THE_ENCODING}")


def split_lines(text: str) -> list[Line]:
    """Return the numbered lines that are neither blank nor comments."""
    lines = ((number, line.strip()) for number, line in enumerate(text.split("\n"), 1) if line.strip(",;\t "))
    return [(number, line) for number, line in lines if not is_comment_line(line)]


def is_comment_line(line: str) -> bool:
    """Return True for a comment. A line that starts with a path such as `##ing/1.png` is not one."""
    return starts_like_comment(line) and not re.match(r"#+[^#\s]+/", line)


def starts_like_comment(text: str) -> bool:
    return text == "#" or text.startswith(("# ", "##"))


def _decode_unknown(raw: bytes, path: Path) -> str:
    # charset_normalizer judges by how much a reading looks like prose, which a list does not. On its own it reads some
    # UTF-8 lists of Greek or Cyrillic labels as another encoding, and gives up early on some lists of accented names.
    # So valid UTF-8 is taken as it is, and the noise is measured to the end.
    if b"\0" not in raw:
        with suppress(UnicodeDecodeError):
            return raw.decode()
    candidates = UTF_16 if b"\0" in raw else ["cp1252"]
    match = charset_normalizer.from_bytes(raw, cp_isolation=candidates, threshold=math.inf).best()
    if match is None or (match.encoding == "cp1252" and match.chaos >= MOST_NOISE):
        raise UserError(f"{path} does not look like UTF-8, UTF-16 or Windows-1252. {NAME_THE_ENCODING}")
    if match.encoding == "cp1252":
        log.info(f"{path} is read as Windows-1252. If its names look wrong, set dataset.encoding.")
    return str(match)
