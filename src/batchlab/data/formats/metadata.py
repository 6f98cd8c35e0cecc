"""A table of facts about each class or file, such as VoxCeleb's vox1_meta.csv."""

from collections.abc import Sequence
from pathlib import Path

from batchlab.data.formats.table import MOST_TITLE_ROWS, find_column, read_table
from batchlab.errors import UserError, first_few


def read_metadata(
    path: Path, column: str, keys: Sequence[Sequence[str]], encoding: str | None = None
) -> list[str] | None:
    """Return each item's value in `column`, which is empty if it has no row, or None if there is no such column.

    Args:
        keys: The ways to name the items, such as by class and by file. The column that holds most of them is used.
    """

    def drop_titles(rows: list[list[str]]) -> list[list[str]]:
        for place, cells in enumerate(rows[:MOST_TITLE_ROWS]):
            if find_column(cells, [column]) is not None and sum(map(bool, cells)) > 1:
                return rows[place:]
        return []

    def count_even_rows(rows: list[list[str]], _: str) -> int:
        table = drop_titles(rows)
        return sum(len(cells) == len(table[0]) for cells in table)

    described = "a table with a header, and a row for each class or file"
    table = drop_titles(read_table(path, "dataset.metadata", described, encoding, count_even_rows).cells)
    if not table or (wanted := find_column(table[0], [column])) is None:
        return None
    header = table[0]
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
