"""The table that every list is read into, whichever format and delimiter it was saved with."""

import csv
import io
import re
from collections.abc import Callable, Container, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

from batchlab.data.formats.structured import Row, is_structured, read_structured
from batchlab.data.formats.text import is_comment_line, read_text, split_lines
from batchlab.errors import UserError

DELIMITERS = "\t;,| "
ANY_SUFFIX = re.compile(r"\w\.[A-Za-z]\w{1,3}$")
SNIFFED_LINES = 50
MOST_TITLE_ROWS, MOST_HEADING_LINES = 10, 3
"""The rows that may stand above a table's body, and above a list that has no named columns."""
Score = Callable[[list[list[str]], str], Any]
"""A reader's rating of the rows that a delimiter gives, called with both. The highest wins."""


@dataclass(frozen=True)
class Table:
    """The rows of a file that are not blank. A reader that finds the `header` among them moves it out of `rows`."""

    path: Path
    rows: list[Row]
    delimiter: str = ""
    """The delimiter of a text file. A space stands for any run of white space."""
    header: Sequence[str] = ()

    @property
    def cells(self) -> list[list[str]]:
        return [cells for _, cells in self.rows]

    def read_column(self, place: int) -> list[str]:
        """Return a column's cells, which are empty where a row is too short."""
        return [cells[place] if place < len(cells) else "" for _, cells in self.rows]

    def read_numbers(self, place: int) -> list[float | None]:
        """Return a column's numbers, with None for an empty cell."""
        column = self.read_column(place)
        # 1,500 could be a thousand and a half, so commas are decimal only in a column with one that can't be.
        if any(re.fullmatch(r"\d+,\d+", cell) and not re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell) for cell in column):
            column = [cell.replace(",", ".") for cell in column]
        for (line, _), cell in zip(self.rows, column, strict=True):
            if cell and not re.fullmatch(r"[+-]?(\d{1,12}\.?\d*|\.\d+)([eE][+-]?0?\d)?", cell):
                raise UserError(
                    f"Line {line} of {self.path} has {cell[:200]!r} as its {self.header[place]}. Write a plain number, "
                    "such as 61.5 or 984000."
                )
        return [float(cell) if cell else None for cell in column]

    def quote_row(self, cells: Sequence[str]) -> str:
        """Return a row as an error message shows it."""
        return repr((self.delimiter or ",").join(cells)[:200])


def read_table(
    path: Path, option: str, wanted: str, encoding: str | None, score: Score, sniffed: int | None = None
) -> Table:
    """Read a table whose quoted cells may span lines. Its first `sniffed` characters decide the delimiter."""
    content = _read_content(path, option, wanted, encoding)
    if not isinstance(content, str):
        return Table(path, content)
    delimiter = find_delimiter(content[:sniffed], score)
    try:
        return Table(path, _split_rows(content, delimiter), delimiter)
    except csv.Error as error:
        raise UserError(f"{path} can't be read as a table ({error}). Check its quotation marks.") from error


def read_list(path: Path, option: str, wanted: str, encoding: str | None, score: Score) -> Table:
    """Read a table without its comments, line by line, so that an open quotation mark swallows no other row."""
    content = _read_content(path, option, wanted, encoding)
    if not isinstance(content, str):
        return Table(path, [(number, cells) for number, cells in content if not is_comment_line(cells[0])])
    rows: list[Any] = split_lines(content)
    delimiter = find_delimiter("\n".join(line for _, line in rows[-SNIFFED_LINES:]), score)
    for place, (number, line) in enumerate(rows):  # In place, so that a long list is not in memory twice.
        cells = _split_line(line, delimiter)
        rows[place] = number, list(map(unquote, cells)) if "'" in line or '"' in line else cells
    return Table(path, rows, delimiter)


def find_delimiter(text: str, score: Score) -> str:
    """Return the first of the delimiters with the highest score."""
    scores = {}
    for delimiter in DELIMITERS:
        with suppress(csv.Error):
            scores[delimiter] = score([cells for _, cells in _split_rows(text, delimiter)], delimiter)
    return max(scores, key=scores.__getitem__)


def find_column(header: Sequence[str], names: Iterable[str]) -> int | None:
    """Return the index of the column with the first of `names` that the header has, in any spelling."""
    words = list(map(simplify_heading, header))
    return next((words.index(name) for name in map(simplify_heading, names) if name in words), None)


def simplify_heading(cell: str) -> str:
    """Return the same word for `Class ID` and `class_id`."""
    return re.sub(r"[\W_]", "", cell).lower()


def unquote(cell: str, column: Container[str | None] = ()) -> str:
    """Strip the quotes around a cell, unless they are all that tells it from another label in its column."""
    if len(cell) < 2 or cell[0] != cell[-1] or cell[0] not in "'\"":
        return cell
    bare = cell[1:-1].strip()
    return cell if bare and bare in column and not ANY_SUFFIX.search(bare) else bare


def _read_content(path: Path, option: str, wanted: str, encoding: str | None) -> str | list[Row]:
    """Return the file's rows if its format has cells, or else the text that has yet to be split."""
    if not is_structured(path):
        return read_text(path, option, wanted, encoding)
    rows = list(read_structured(path, option, wanted, encoding))
    if not any(any(cells[1:]) for _, cells in rows):  # A spreadsheet opens many lists with all of a line in column A.
        return "\n".join(cells[0] for _, cells in rows)
    return _unquote_rows(rows) if any(cell.startswith(("'", '"')) for _, cells in rows for cell in cells) else rows


def _split_rows(text: str, delimiter: str) -> list[Row]:
    if delimiter == " " or '"' not in text:
        rows = [(number, _split_line(line, delimiter)) for number, line in enumerate(text.split("\n"), 1)]
    else:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    if "'" in text or '"' in text:
        rows = _unquote_rows(rows)
    return [row for row in rows if any(row[1])]


def _unquote_rows(rows: list[Row]) -> list[Row]:
    columns = [set(column) for column in zip_longest(*(cells for _, cells in rows))]
    return [(number, list(map(unquote, cells, columns))) for number, cells in rows]


def _split_line(line: str, delimiter: str) -> list[str]:
    if '"' not in line:
        return line.split() if delimiter == " " else [cell.strip() for cell in line.split(delimiter)]
    if delimiter == " ":
        return [quoted.strip() or bare for quoted, bare in re.findall(r'"([^"]*)"(?!\S)|(\S+)', line)]
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
