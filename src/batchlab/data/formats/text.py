"""Users' lists as text, in whichever encoding they were saved."""

import codecs
import csv
import io
import re
import unicodedata
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from batchlab.data.listing import composed
from batchlab.errors import UserError, some

MOST_HEADING_LINES = 3
LONGEST_LINE = 100_000
DELIMITERS = "\t;,| "
Line = tuple[int, str]
"""Its number, and its text."""
Row = tuple[int, list[str]]
"""The number of its line, and its cells."""


def read_lines(path: Path, option: str, wanted: str) -> list[Line]:
    """Without blank rows and comments."""
    numbered = enumerate(read_text(path, option, wanted).split("\n"), 1)
    lines = [(number, line.strip()) for number, line in numbered if line.strip(",;\t ")]
    return [(number, line) for number, line in lines if not is_comment(line)]


def read_text(path: Path, option: str, wanted: str) -> str:
    """With composed accents, and `\\n` at the end of each line."""
    try:
        with path.open("rb") as file:
            start = file.read(8 * LONGEST_LINE)
            if b"\n" not in start and b"\r" not in start:
                _checked(path, start)  # Refused without reading it all.
            return composed(_checked(path, start + file.read()))
    except OSError as error:
        raise UserError(f"{option}={path} can't be read ({error.strerror}). Name {wanted}.") from error


def rows_of(text: str, delimiter: str) -> list[Row]:
    """Without blank rows. A space stands for any run of white space. Raises `csv.Error`."""
    rows: Iterable[Row]
    if delimiter == " ":
        rows = enumerate((re.findall(r'"[^"]*"(?!\S)|\S+', line) for line in text.split("\n")), 1)
    else:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        rows = ((reader.line_num, cells) for cells in reader)
    unquoted = ((number, [_unquoted(cell.strip()) for cell in cells]) for number, cells in rows)
    return [(number, cells) for number, cells in unquoted if any(cells)]


def best_rows(text: str, fits: Callable[[list[str]], bool]) -> list[list[str]]:
    """The cells of each row, by the delimiter with which most rows fit."""
    readings: list[list[list[str]]] = []
    for delimiter in DELIMITERS:
        with suppress(csv.Error):
            readings.append([cells for _, cells in rows_of(text, delimiter)])
    return max(readings, key=lambda rows: sum(map(fits, rows)))


def is_comment(line: str) -> bool:
    return line == "#" or line.startswith(("# ", "##"))


def heading(cell: str) -> str:
    """The same for `Class ID` and `class_id`."""
    return re.sub(r"[\W_]", "", cell).lower()


def warn_of_near_twins(names: Iterable[str], path: Path, plural: str) -> None:
    spellings: dict[str, str] = {}
    twins = []
    for name in dict.fromkeys(names):
        plain = " ".join(unicodedata.normalize("NFKC", name).casefold().rstrip(".").split())
        if (first := spellings.setdefault(plain, name)) != name:
            twins.append(f"both {first} and {name}")
    if twins:
        warnings.warn(f"{path} has {some(twins)}, which count as different {plural}.", stacklevel=2)


def _unquoted(cell: str) -> str:
    return cell[1:-1].strip() if len(cell) > 1 and cell[0] == cell[-1] and cell[0] in "'\"" else cell


def _checked(path: Path, raw: bytes) -> str:
    if raw.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise UserError(f"{path} is a workbook or an archive. Save the sheet as CSV.")
    text = _decoded(raw).replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text:
        raise UserError(f"{path} is not text. Save it as CSV, in UTF-8.")
    for number, line in enumerate(text.split("\n"), 1):
        if len(line) > LONGEST_LINE:
            raise UserError(
                f"Line {number} of {path} has more than {LONGEST_LINE:,} characters, which is the limit. "
                "Give each entry a line of its own."
            )
    return text


def _decoded(raw: bytes) -> str:
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return raw.decode("utf-16", "replace")
    if b"\0" in raw[:2]:
        return raw.decode("utf-16-be" if raw[0] == 0 else "utf-16-le", "replace")
    try:
        return raw.decode("utf-8-sig")
    except UnicodeDecodeError:
        return raw.decode("cp1252", "replace")
