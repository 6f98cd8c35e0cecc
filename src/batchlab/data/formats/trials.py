"""Trial lists: the pairs of files to score, in any of their usual forms."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from batchlab.data.corpus import Trials
from batchlab.data.formats.lfw_lists import is_pair_list, read_pairs
from batchlab.data.formats.table import MOST_HEADING_LINES, SNIFFED_LINES, Table, read_list
from batchlab.errors import UserError
from batchlab.labels import text_array

VERDICTS = {
    **dict.fromkeys(("1", "1.0", "target", "tgt", "true"), True),
    **dict.fromkeys(("0", "0.0", "nontarget", "non-target", "imp", "false"), False),
}
FORMS = "Write each line as `1 a.wav b.wav` (or 0), as `a b target` (or nontarget), or as `a.wav b.wav`."


def read_trials(path: Path, option: str = "trials", encoding: str | None = None) -> Trials:
    """Read voxceleb_trainer's and face_trainer's `label a b`, Kaldi's `a b label`, `a b`, and LFW's pair lists."""
    table = read_list(path, option, "a trial list", encoding, lambda *split: _find_best_form(*split)[:2])
    if not table.rows:
        raise UserError(f"{path} holds no trials. {FORMS}")
    label: int | None
    if is_pair_list(table):
        (rows, folds), label = read_pairs(table), 0
    else:
        (rows, label), folds = _parse_trials(table), None

    columns = list(zip(*rows, strict=True))
    targets = None
    if label is not None:
        targets = np.array([VERDICTS[word.lower()] for word in columns.pop(label)])
        if targets.all() or not targets.any():
            raise UserError(
                f"{targets.sum():,} of the {len(targets):,} trials of {path} are targets. Error rates need both "
                "kinds: add the other, or remove the labels to get scores alone."
            )
    names = sorted({*columns[0], *columns[1]})
    numbers = {name: number for number, name in enumerate(names)}
    left, right = (np.array([numbers[name] for name in column]) for column in columns)
    return Trials(text_array(names), left, right, targets, folds)


def _parse_trials(table: Table) -> tuple[list[list[str]], int | None]:
    """Return each trial's cells, and the index of the label's column."""
    rows = [_drop_remarks(cells, table.delimiter) for _, cells in table.rows]
    label = _find_best_form(rows[-SNIFFED_LINES:], table.delimiter)[2]
    first = 0
    while first < min(MOST_HEADING_LINES, len(rows) - 1) and _is_heading(rows[first], rows[first + 1 :], label):
        first += 1
    for place in range(first, len(rows)):
        if not _fits(rows[place], label):
            number, cells = table.rows[place]
            raise UserError(
                f"Line {number} of {table.path} is not a trial like the others: {table.quote_row(cells)}. {FORMS}"
            )
    return rows[first:], label


def _find_best_form(rows: list[list[str]], delimiter: str) -> tuple[int, int, int | None]:
    """Return the number of rows that fit the best form, its precedence on a tie, and its label's column."""
    rows = [_drop_remarks(cells, delimiter) for cells in rows]
    return max((sum(_fits(row, label) for row in rows), rank, label) for rank, label in enumerate((None, 2, 0)))


def _drop_remarks(cells: list[str], delimiter: str) -> list[str]:
    """Drop empty cells, and those after the third unless they follow a space and so may be part of a name."""
    if len(cells) <= 3 and all(cells):
        return cells
    return list(filter(None, cells))[: None if delimiter == " " else 3]


def _fits(row: Sequence[str], label: int | None) -> bool:
    return len(row) == 2 if label is None else len(row) == 3 and row[label].lower() in VERDICTS


def _is_heading(row: Sequence[str], later: Sequence[Sequence[str]], label: int | None) -> bool:
    """Return True for a title or a header: a row with no path, no long number, and no name of a later trial."""
    if any(re.search(r"[/\\][^\s/\\]*\.|\.[A-Za-z]\w+$|^\S*\d{3}", cell) for cell in row):
        return False
    # Where names are plain words, nothing tells a header of two from a trial.
    if _fits(row, label) and (label is not None or not re.search(r"[/\\.\d]", "".join(later[-1]))):
        return False
    return {cell for trial in later for cell in trial}.isdisjoint(row)
