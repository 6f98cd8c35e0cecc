"""LFW's lists, which give a photo as a person and a number."""

import re
from collections.abc import Sequence
from pathlib import Path

from batchlab.data.formats.table import DELIMITERS, MOST_HEADING_LINES, Table, read_list
from batchlab.errors import UserError

NAME, NUMBER = r"(?=\S*?[^\W\d])([^\s/\\]+)", r"(\d{1,4})(?:\.0)?"
TARGET = re.compile(f"{NAME} {NUMBER} {NUMBER}")
IMPOSTOR = re.compile(f"{NAME} {NUMBER} {NAME} {NUMBER}")
COUNTS = re.compile(f"(?:{NUMBER} )?{NUMBER}")
FORMS = "Write a target as `Name 1 4`, and an impostor as `Name 1 Other 2`."


def is_pair_list(table: Table) -> bool:
    sample = [_join_cells(cells) for _, cells in table.rows[:: max(1, len(table.rows) // 50)]]
    if 2 * sum(bool(TARGET.fullmatch(line) or IMPOSTOR.fullmatch(line)) for line in sample) <= len(sample):
        return False
    # Photos count from 1, so a 0 at the end of a line is a label.
    return not any(re.search(r"\W0(\.0)?$", _join_cells(cells)) for _, cells in table.rows)


def read_pairs(table: Table) -> tuple[list[list[str]], int | None]:
    """Return rows of label, photo, photo, and the number of folds if there are several.

    The first line of `pairs.txt` counts the folds, and each fold's pairs of one kind. That of `pairsDevTest.txt` counts
    only the pairs.
    """
    rows: list[list[str]] = []
    path, counts = table.path, None
    for place, (number, cells) in enumerate(table.rows):
        line = _join_cells(cells)
        if found := TARGET.fullmatch(line):
            rows.append(["1", _name_photo(found[1], found[2]), _name_photo(found[1], found[3])])
        elif found := IMPOSTOR.fullmatch(line):
            label = "1" if found[1] == found[3] else "0"
            rows.append([label, _name_photo(found[1], found[2]), _name_photo(found[3], found[4])])
        elif rows or place >= MOST_HEADING_LINES or re.fullmatch(rf"(?=\S*_\S){NAME} \d+", line):
            raise UserError(f"Line {number} of {path} is not a pair like the others: {line[:200]!r}. {FORMS}")
        else:
            counts = COUNTS.fullmatch(line) or counts
    if counts is None:  # Copies of pairs.txt as a table have lost that line, but not their ten runs of each kind.
        run = len(rows) // 20
        in_folds = run > 1 and [row[0] for row in rows] == (["1"] * run + ["0"] * run) * 10
        return rows, 10 if in_folds else None
    folds, each = int(counts[1] or 1), int(counts[2])
    if len(rows) != 2 * folds * each:
        raise UserError(
            f"{path} starts with `{counts[0]}`, which makes {2 * folds * each:,} pairs, but it has {len(rows):,}. "
            "Get the whole list, or remove that line."
        )
    return rows, folds if folds > 1 else None


def read_people(path: Path, encoding: str | None = None) -> set[str]:
    """Return the names in a list such as `peopleDevTrain.txt`, whose lines are a name and a number of photos."""
    lines = list(map(_join_cells, read_list(path, "people", "a list of people", encoding, lambda *_: 0).cells))
    counted = {found[1] for line in lines if (found := re.fullmatch(f"{NAME} {NUMBER}( .*)?", line))}
    people = counted or {line for line in lines if re.fullmatch(NAME, line)}
    if not people:
        raise UserError(f"{path} names nobody. Write each line as `Name 4`, with the name of a folder of LFW.")
    # Other lines may only be headings, or the counts that start each set of people.txt.
    for line in lines[MOST_HEADING_LINES:]:
        if line.partition(" ")[0] not in people and not COUNTS.fullmatch(line):
            raise UserError(f"{path} has a line that is not like the others: {line[:200]!r}. Write it as `Name 4`.")
    return people


def _join_cells(cells: Sequence[str]) -> str:
    """Join a row with single spaces. A name holds no delimiter, so any that is left in a cell counts as one too."""
    return " ".join(re.sub(f'[{DELIMITERS}"]', " ", " ".join(cells)).split())


def _name_photo(person: str, number: str) -> str:
    return f"{person}/{person}_{int(number):04d}.jpg"
