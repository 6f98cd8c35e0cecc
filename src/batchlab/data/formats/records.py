"""Tables with a header whose cells are prose, so that quotes, line breaks and a leading # belong to the text."""

import csv
import io
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import chain, compress, islice
from pathlib import Path
from typing import Any

import numpy as np

from batchlab.data.corpus import PART_NAMES, TRAIN
from batchlab.data.formats.item_tables import HEADERS
from batchlab.data.formats.structured import format_cell, is_structured, read_values
from batchlab.data.formats.table import MOST_TITLE_ROWS, find_column, simplify_heading
from batchlab.data.formats.text import decode_file
from batchlab.data.listing import nfc
from batchlab.errors import UserError, first_few

DELIMITERS, NO_DELIMITER = ",\t;|", "\x1f"
Row = tuple[int, Sequence[Any]]


@dataclass(frozen=True)
class Records:
    """The numbered rows below a header. A cell is text or, in JSON and Parquet, may be a list."""

    path: Path
    header: Sequence[str]
    rows: Sequence[Row]

    def find(self, names: Iterable[str], option: str = "", given: str | None = None) -> int | None:
        """Return the column that an option has `given`, or else the one with the first of `names`, or None."""
        if given is None:
            return find_column(self.header, names)
        if (place := self.header.index(given) if given in self.header else find_column(self.header, [given])) is None:
            raise UserError(f"{option}={given} is no column of {self.path}. {self.describe_columns()}")
        return place

    def describe_columns(self) -> str:
        return f"Its columns are {first_few((name[:40] for name in self.header), 12)}."

    def values(self, place: int) -> list[Any]:
        return [cells[place] if place < len(cells) else None for _, cells in self.rows]

    def words(self, place: int, required: bool = False) -> list[str]:
        """Return a column of labels or ids, each on one line."""
        words = list(map(format_cell, self.values(place)))
        if required and "" in words:
            raise self.error(words.index(""), f"no {self.header[place]}. Write one")
        return words

    def texts(self, place: int) -> list[str]:
        values = self.values(place)
        if (row := next((row for row, value in enumerate(values) if isinstance(value, list | dict)), None)) is not None:
            raise self.error(row, f"several values as its {self.header[place]}. Write one text")
        return list(map(as_text, values))

    def numbers(self, place: int) -> np.ndarray:
        numbers = np.full(len(self.rows), np.nan)
        for row, word in enumerate(self.words(place)):
            with suppress(ValueError):
                numbers[row] = float({"true": "1", "false": "0"}.get(word.lower(), word.replace(",", ".")))
            if not np.isfinite(numbers[row]):
                raise self.error(row, f"{word[:40]!r} as its {self.header[place]}. Write a number")
        return numbers

    def split(self, part: int, named: Collection[int]) -> tuple["Records", np.ndarray]:
        """Return the rows that count in the table of one part, and the part of each.

        The training table may mark other parts in a column, apart from those `named` in tables of their own. Another
        part's table gives the rows that it marks as that part or, if there are none, all.
        """
        place, parts = self.find(HEADERS["split"].split()), np.full(len(self.rows), part)
        words = [] if place is None else self.words(place)
        marks = np.array([PART_NAMES.get(word.lower(), -1) for word in words], int)
        if -1 in marks:
            raise self.error(
                row := int(marks.argmin()), f"the split {words[row][:40]!r}. Write train, validation or test"
            )
        if not words or (part != TRAIN and part not in marks):
            return self, parts
        wanted = (marks == part) | ((part == TRAIN) & ~np.isin(marks, list(named)))
        return self.keep(wanted), marks[wanted]

    def keep(self, mask: np.ndarray) -> "Records":
        return replace(self, rows=list(compress(self.rows, mask)))

    def locate(self, row: int) -> str:
        return f"{self.path}:{self.rows[row][0]}"

    def error(self, row: int, fault: str) -> UserError:
        return UserError(f"Line {self.rows[row][0]} of {self.path} has {fault}, or remove the line.")


def as_text(value: Any) -> str:
    return nfc(value.replace("\r\n", "\n").strip()) if isinstance(value, str) else format_cell(value)


def read_records(given: str | Path, option: str, wanted: str, encoding: str | None, known: Iterable[str]) -> Records:
    """Read a table whose header is the one among its first rows that has the most `known` names."""
    path, names = Path(given).expanduser(), set(map(simplify_heading, known))
    if is_structured(path):
        found = (row for row in read_values(path, option, wanted, encoding, lists=True) if not _is_blank(row[1]))
        first = list(islice(found, MOST_TITLE_ROWS))
        place = max(range(len(first)), key=lambda row: _count_known(first[row][1], names), default=0)
        header, rows = (
            [format_cell(cell) for _, cells in first[place:][:1] for cell in cells],
            [*first[place + 1 :], *found],
        )
    else:
        header, rows = _split_text(decode_file(path, option, wanted, encoding), names, path)
    rows = [row for row in rows if list(row[1]) != header]  # Joined files repeat their header.
    if not rows:
        raise UserError(f"{path} has no rows below a header. Name {wanted}, in UTF-8.")
    return Records(path, header, rows)


def _count_known(cells: Sequence[Any], names: Collection[str]) -> int:
    return sum(isinstance(cell, str) and simplify_heading(cell[:100]) in names for cell in cells)


def _is_blank(cells: Sequence[Any]) -> bool:
    return all(cell is None or (isinstance(cell, str) and not cell.strip()) for cell in cells)


def _split_text(text: str, names: Collection[str], path: Path) -> tuple[list[str], list[Row]]:
    if "\0" in text:
        raise UserError(f"{path} is not text. Save it as CSV in UTF-8.")
    lines = io.StringIO(text)
    first = list(islice(lines, MOST_TITLE_ROWS))
    readings = [
        (number, delimiter, [cell.strip().strip("\"'").strip() for cell in line.split(delimiter)])
        for number, line in enumerate(first, 1)
        for delimiter in DELIMITERS
        if line.strip()
    ]
    if not readings:
        return [], []
    above, delimiter, header = max(readings, key=lambda each: (_count_known(each[2], names), -each[0], len(each[2])))
    body, delimiter = list(chain(first[above:], lines)), delimiter if len(header) > 1 else NO_DELIMITER

    # Many programs write tabs between cells and never quote. Their quotes may pair up across rows by chance.
    plain = [(number, line.rstrip("\n").split(delimiter)) for number, line in enumerate(body, above + 1)]
    plain = [row for row in plain if not _is_blank(row[1])]
    is_even = all(len(cells) == len(header) for _, cells in plain)
    try:
        rows = _split_quoted(body, above, delimiter, path) if '"' in text else plain
    except UserError:
        if not is_even:
            raise
        rows = plain
    if is_even and delimiter == "\t" and len(rows) < len(plain):
        rows = plain
    for number, cells in rows:
        if not _is_blank(cells[len(header) :]):
            raise UserError(
                f"Line {number} of {path} has {len(cells)} cells, and the header has {len(header)}. Put quotation "
                f"marks around a cell with {delimiter!r} in it."
            )
    return header, list(rows)


def _split_quoted(lines: Sequence[str], above: int, delimiter: str, path: Path) -> list[tuple[int, list[str]]]:
    reader, rows, start = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True), [], above + 1
    try:
        with _any_cell_length():
            for cells in reader:
                rows += [] if _is_blank(cells) else [(start, cells)]
                start = above + reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"Line {start} of {path} has a quotation mark that is not closed at the end of a cell. Inside a quoted "
            'cell, write it twice: "she said ""no""".'
        ) from error
    return rows


@contextmanager
def _any_cell_length() -> Iterator[None]:
    before = csv.field_size_limit(2**31 - 1)
    try:
        yield
    finally:
        csv.field_size_limit(before)
