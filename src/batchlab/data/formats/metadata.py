"""A table that says more of each class or file, such as VoxCeleb's vox1_meta.csv."""

import csv
from collections.abc import Sequence
from pathlib import Path

from batchlab.data.formats.text import find_delimiter, heading, read_text, rows_of
from batchlab.errors import UserError, first_few

MOST_TITLE_ROWS = 10


def read_metadata(
    path: Path, column: str, keys: Sequence[Sequence[str]], encoding: str | None = None
) -> list[str] | None:
    """Each item's value, which is empty if the table has no row for it. None if it has no such column.

    Args:
        keys: The ways to name the items, such as by class and by file. The column that knows most of them is used.
    """
    text = read_text(path, "dataset.metadata", "a table with a header, and a row for each class or file", encoding)

    def from_header(rows: list[list[str]]) -> list[list[str]]:
        places = (place for place, cells in enumerate(rows[:MOST_TITLE_ROWS]) if heading(column) in map(heading, cells))
        return rows[next((place for place in places if len(list(filter(None, rows[place]))) > 1), len(rows)) :]

    def evenness(rows: list[list[str]], _: str) -> int:
        return sum(len(cells) == len(table[0]) for cells in table) if (table := from_header(rows)) else 0

    try:
        if not (table := from_header([cells for _, cells in rows_of(text, find_delimiter(text, evenness))])):
            return None
    except csv.Error as error:
        raise UserError(f"{path} can't be read as a table ({error}). Check its quotation marks.") from error
    header, wanted = table[0], list(map(heading, table[0])).index(heading(column))
    rows = [[cell.replace("\\", "/") for cell in cells] + [""] * len(header) for cells in table[1:]]
    known = {place: {cells[place] for cells in rows} for place in range(len(header)) if place != wanted}
    choices = [(sum(name in known[place] for name in names), place, names) for names in keys for place in known]
    count, place, names = max(choices, key=lambda choice: choice[0])
    if not count:
        raise UserError(
            f"No column of {path} names the classes or files, such as {first_few(dict.fromkeys(names))}. Add one."
        )
    values: dict[str, str] = {}
    for name, value in ((cells[place], cells[wanted]) for cells in rows if cells[place]):
        if values.setdefault(name, value) != value:
            raise UserError(f"{path} gives {name} both {values[name]} and {value} as its {column}. Keep one row.")
    return [values.get(name, "") for name in names]
