"""Users' lists as text, in whichever encoding they were saved."""

import codecs
import re
import unicodedata
from pathlib import Path

from batchlab.errors import UserError

MOST_HEADING_LINES = 3
Line = tuple[int, str]
"""Its number, and its text."""


def read_lines(path: Path, option: str, wanted: str) -> list[Line]:
    """Without blank rows and comments."""
    numbered = enumerate(re.split(r"\r\n?|\n", read_text(path, option, wanted)), 1)
    lines = [(number, line.strip()) for number, line in numbered if line.strip(",;\t ")]
    return [(number, line) for number, line in lines if not re.match(r"#( |#|$)", line)]


def read_text(path: Path, option: str, wanted: str) -> str:
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise UserError(f"{option}={path} can't be read ({error.strerror}). Name {wanted}.") from error
    if raw.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise UserError(f"{path} is a workbook or an archive. Save the sheet as CSV.")
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = raw.decode("utf-16", "replace")
    elif b"\0" in raw[:2]:
        text = raw.decode("utf-16-be" if raw[0] == 0 else "utf-16-le", "replace")
    else:
        try:
            text = raw.decode("utf-8-sig")
        except UnicodeDecodeError:
            text = raw.decode("cp1252", "replace")
    return unicodedata.normalize("NFC", text)
