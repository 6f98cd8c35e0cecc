"""Users' lists as text, and as rows of cells."""

import csv
import io
import logging
import math
import re
from collections.abc import Callable, Container
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path
from typing import Any

import charset_normalizer

from batchlab.data.formats.structured import JSON, PARQUET, WORKBOOKS, binary_as_csv, json_as_csv
from batchlab.data.listing import nfc
from batchlab.errors import UserError

log = logging.getLogger(__name__)

MOST_HEADING_LINES = 3
LONGEST_LINE = 100_000
MOST_BYTES_A_LINE = 8 * LONGEST_LINE
MOST_NOISE = 0.2
"""charset_normalizer's usual threshold."""
NAME_THE_ENCODING = "Save it as CSV in UTF-8, or name its encoding, such as dataset.encoding=shift_jis."
DELIMITERS = "\t;,| "
ANY_SUFFIX = re.compile(r"\w\.[A-Za-z]\w{1,3}$")
Line = tuple[int, str]
"""Its number, and its text."""
Row = tuple[int, list[str]]
"""The number of its line, and its cells."""


def read_lines(path: Path, option: str, wanted: str, encoding: str | None) -> list[Line]:
    """Without blank rows and comments."""
    numbered = enumerate(read_text(path, option, wanted, encoding).split("\n"), 1)
    lines = [(number, line.strip()) for number, line in numbered if line.strip(",;\t ")]
    # A class called ##ing starts a path, and no comment.
    return [(number, line) for number, line in lines if not is_comment(line) or re.match(r"#+[^#\s]+/", line)]


def read_text(path: Path, option: str, wanted: str, encoding: str | None) -> str:
    """With composed accents, and `\\n` at the end of each line. A table of another format comes as CSV."""
    suffix = path.suffix.lower()
    text = binary_as_csv(path) if suffix in WORKBOOKS + PARQUET else _decoded(path, option, wanted, encoding)
    text = json_as_csv(text, path) if suffix in JSON else text
    if "\0" in text:
        raise UserError(f"{path} is not text. {NAME_THE_ENCODING}")
    for number, line in enumerate(text.split("\n"), 1):
        if len(line) > LONGEST_LINE:
            raise _too_long(path, number)
    return nfc(text)


def _decoded(path: Path, option: str, wanted: str, encoding: str | None) -> str:
    try:
        with path.open("rb") as file:
            start = file.read(MOST_BYTES_A_LINE)
            if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
                raise UserError(
                    f"{path} is an archive, or a workbook that is not read. Save the sheet as CSV or .xlsx."
                )
            unbroken = len(start) == MOST_BYTES_A_LINE and b"\n" not in start and b"\r" not in start
            if unbroken and path.suffix.lower() != ".json":
                raise _too_long(path, 1)
            raw = start + file.read()
    except OSError as error:
        raise UserError(f"{option}={path} can't be read ({error.strerror}). Name {wanted}.") from error
    text = _guess(raw, path) if encoding is None else _decode(raw, path, encoding)
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def find_delimiter(text: str, score: Callable[[list[list[str]], str], Any]) -> str:
    """The first of those whose rows get the highest `score(rows, delimiter)` from the list's reader."""
    scores = {}
    for delimiter in DELIMITERS:
        with suppress(csv.Error):
            scores[delimiter] = score([cells for _, cells in rows_of(text, delimiter)], delimiter)
    return max(scores, key=scores.__getitem__)


def rows_of(text: str, delimiter: str) -> list[Row]:
    """Without blank rows. A quoted cell may have several lines. Raises `csv.Error`."""
    if delimiter == " " or '"' not in text:
        rows = [(number, _split(line, delimiter)) for number, line in enumerate(text.split("\n"), 1)]
    else:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    if "'" in text or '"' in text:
        columns = [set(column) for column in zip_longest(*(cells for _, cells in rows))]
        rows = [(number, list(map(unquoted, cells, columns))) for number, cells in rows]
    return [(number, cells) for number, cells in rows if any(cells)]


def cells_of(line: str, delimiter: str) -> list[str]:
    """A space stands for any run of white space."""
    cells = _split(line, delimiter)
    return list(map(unquoted, cells)) if "'" in line or '"' in line else cells


def unquoted(cell: str, column: Container[str | None] = ()) -> str:
    """Some programs put single quotes around text. They stay where they are all that tells two labels apart."""
    if len(cell) < 2 or cell[0] != cell[-1] or cell[0] not in "'\"":
        return cell
    bare = cell[1:-1].strip()
    return cell if bare and bare in column and not ANY_SUFFIX.search(bare) else bare


def is_comment(line: str) -> bool:
    return line == "#" or line.startswith(("# ", "##"))


def heading(cell: str) -> str:
    """The same for `Class ID` and `class_id`."""
    return re.sub(r"[\W_]", "", cell).lower()


def _split(line: str, delimiter: str) -> list[str]:
    if '"' not in line:
        return line.split() if delimiter == " " else [cell.strip() for cell in line.split(delimiter)]
    if delimiter == " ":
        return [quoted.strip() or bare for quoted, bare in re.findall(r'"([^"]*)"(?!\S)|(\S+)', line)]
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]


def _guess(raw: bytes, path: Path) -> str:
    # A list is no prose, so the library's own ranking would take some UTF-8 for Windows-1252 or UTF-16: a list of
    # Greek or Arabic letters, for one. Its measure of noise judges only Windows-1252, which most bytes pass for.
    candidates = ["utf_16", "utf_16_le", "utf_16_be"] if b"\0" in raw else ["utf_8", "cp1252"]
    readings = charset_normalizer.from_bytes(raw, cp_isolation=candidates, threshold=math.inf)
    reading = min(readings, key=lambda reading: reading.encoding == "cp1252", default=None)
    if reading is None or (reading.encoding == "cp1252" and reading.chaos >= MOST_NOISE):
        raise UserError(f"{path} does not look like UTF-8, UTF-16 or Windows-1252. {NAME_THE_ENCODING}")
    if reading.encoding == "cp1252":
        log.info(f"{path} is read as Windows-1252. If its names look wrong, set dataset.encoding.")
    return str(reading)


def _decode(raw: bytes, path: Path, encoding: str) -> str:
    try:
        return raw.decode(encoding)
    except (LookupError, ValueError) as error:
        raise UserError(f"{path} can't be read with encoding={encoding} ({error}). {NAME_THE_ENCODING}") from error


def _too_long(path: Path, line: int) -> UserError:
    return UserError(
        f"Line {line} of {path} has more than {LONGEST_LINE:,} characters, which is the limit. "
        "Give each entry a line of its own."
    )
