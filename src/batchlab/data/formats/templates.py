"""IJB's lists of templates, of their pairs, and of landmarks."""

import re
from collections.abc import Container, Sequence
from itertools import dropwhile, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import compute, csv

from batchlab.data.corpus import Trials
from batchlab.data.formats.structured import is_structured, read_structured
from batchlab.data.formats.table import MOST_HEADING_LINES, SNIFFED_LINES, find_delimiter, read_list
from batchlab.data.formats.text import is_comment_line, read_text
from batchlab.data.formats.trials import VERDICTS
from batchlab.errors import UserError, first_few, first_line
from batchlab.labels import text_array

MEMBER, PAIR = "image template medium", "template template 1"
LANDMARKS = "image x1 y1 x2 y2 x3 y3 x4 y4 x5 y5 score"
ROWS_A_BLOCK = 10_000
PADDING = " \t,;"
HEADING_WORDS = re.compile(r"^sep=|template|subject|probe|gallery|enrol|file|image|path|name", re.IGNORECASE)


def read_templates(path: Path, encoding: str | None) -> tuple[list[str], list[str], list[str]]:
    """Return each line's image, template and medium. Without a third column, each image is its own medium."""
    rows = _read_rows(path, "templates", MEMBER, (2, 3), encoding)
    return [row[0] for row in rows], [row[1] for row in rows], [row[2] if row[2:] else row[0] for row in rows]


def read_landmarks(path: Path, images: Sequence[str], encoding: str | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the images' [images, 5, 2] points and detector scores, which are 1 if the list has none."""
    rows = {image: values for image, *values in _read_rows(path, "landmarks", LANDMARKS, (11, 12), encoding)}
    if missing := [image for image in images if image not in rows]:
        raise UserError(f"{path} has no line for {first_few(missing)}. Add one, or take it out of its template.")
    try:
        values = np.array([[*rows[image], "1"][:11] for image in images], float)
        if not np.isfinite(values).all() or values[:, 10].min() < 0:
            raise ValueError("a value is not finite, or a score is below 0")
    except ValueError as error:
        raise UserError(f"{path} is not lines of `{LANDMARKS}` ({error}). Correct it.") from error
    return values[:, :10].reshape(-1, 5, 2), values[:, 10]


def read_template_pairs(path: Path, templates: Sequence[str], encoding: str | None) -> Trials:
    """Read pairs of templates. IJB-C has 15 million, so they are kept in Arrow and not as Python objects."""
    try:
        cells = (_read_structured_pairs if is_structured(path) else _read_text_pairs)(path, set(templates), encoding)
        if (widths := compute.unique(compute.list_value_length(cells)).to_pylist()) not in ([2], [3]):
            raise ValueError(f"its lines have {' or '.join(map(str, widths)) or 0} cells")
    except UserError:
        raise
    except ValueError as error:
        raise UserError(f"{path} is not lines of `{PAIR}` (or 0): {first_line(error)}. Correct it.") from error

    def look_up(column: int, known: Sequence[str], wanted: str) -> np.ndarray:
        values = compute.utf8_trim(compute.list_element(cells, column), ' "')
        found = compute.index_in(compute.utf8_lower(values) if column == 2 else values, pa.array(known))
        if found.null_count:
            unknown = compute.unique(values.filter(found.is_null())).to_pylist()
            raise UserError(
                f"{path} has {first_few(unknown)} in place of {wanted}. Write each line as `{PAIR}` (or 0)."
            )
        return np.array(found.to_numpy())

    left, right = (look_up(column, templates, "a known template") for column in (0, 1))
    targets = np.array(list(VERDICTS.values()))[look_up(2, list(VERDICTS), "1 or 0")] if widths == [3] else None
    if targets is not None and (targets.all() or not targets.any()):
        raise UserError(f"The pairs of {path} are all of one kind. Add the other, or remove the labels to get scores.")
    return Trials(text_array(templates), left, right, targets)


def _read_text_pairs(path: Path, templates: Container[str], encoding: str | None) -> pa.ChunkedArray:
    text = read_text(path, "trials", "a list of pairs of templates", encoding)
    for _ in range(MOST_HEADING_LINES):
        text = text.lstrip()
        if not _is_heading(text[: text.find("\n")], templates):
            break
        text = text.partition("\n")[2]
    sample = "\n".join(line.strip(PADDING) for line in text[:10_000].splitlines()[:SNIFFED_LINES])
    delimiter = find_delimiter(sample, lambda rows, _: sum(len(cells) in (2, 3) for cells in rows))
    whole = csv.ParseOptions(delimiter="\x1f", quote_char=False), csv.ConvertOptions(column_types={"line": pa.string()})
    lines = csv.read_csv(pa.py_buffer(text.encode()), csv.ReadOptions(column_names=["line"]), *whole)["line"]
    lines = compute.utf8_trim(lines, PADDING)
    lines = lines.filter(compute.and_(compute.not_equal(lines, ""), compute.invert(compute.starts_with(lines, "# "))))
    return compute.utf8_split_whitespace(lines) if delimiter == " " else compute.split_pattern(lines, delimiter)


def _read_structured_pairs(path: Path, templates: Container[str], encoding: str | None) -> pa.ChunkedArray:
    numbered = read_structured(path, "trials", "a list of pairs of templates", encoding)
    rows = (list(filter(None, cells)) for _, cells in numbered if not is_comment_line(cells[0]))
    pairs = dropwhile(lambda cells: _is_heading(" ".join(cells), templates), rows)
    blocks = iter(lambda: list(islice(pairs, ROWS_A_BLOCK)), [])
    return pa.chunked_array(map(pa.array, blocks), pa.list_(pa.string()))


def _check_column_order(header: list[str], form: str, path: Path) -> None:
    """Refuse a header that has the columns of `form` in another order, since they are read by position."""
    wanted = form.replace("medium", "medi").split()
    places = [place for cell in header for place, word in enumerate(wanted) if cell.lower().startswith(word)]
    if 1 < len(header) <= len(wanted) and places != sorted(places):
        raise UserError(f"{path} has the columns {', '.join(header)}. Put them in the order `{form}`.")


def _read_rows(path: Path, option: str, form: str, widths: tuple[int, int], encoding: str | None) -> list[list[str]]:
    def count_entries(rows: list[list[str]], _: str) -> int:
        return sum(len(_drop_padding(cells)) in widths and not _is_heading(" ".join(cells)) for cells in rows)

    table = read_list(path, option, f"a list of `{form}`", encoding, count_entries)
    rows = table.rows
    for _ in range(MOST_HEADING_LINES):
        if rows and _is_heading(" ".join(rows[0][1])):
            _check_column_order(rows.pop(0)[1], form, path)
    if not rows:
        raise UserError(f"{path} is empty. Write each line as `{form}`.")
    width = len(_drop_padding(rows[0][1]))
    for number, cells in rows:
        if len(_drop_padding(cells)) != width or width not in widths or not all(cells):
            raise UserError(f"Line {number} of {path} is {table.quote_row(cells)}. Write each line as `{form}`.")
    return table.cells


def _drop_padding(cells: list[str]) -> list[str]:
    """Remove the separators that a spreadsheet leaves at the end of a row, in place."""
    while cells:
        if last := cells.pop().rstrip(PADDING):
            cells.append(last)
            break
    return cells


def _is_heading(line: str, templates: Container[str] = ()) -> bool:
    """Return True for a line that names columns, and no file, number or template."""
    cells = re.split(r"""[\s,;|"']+""", line)
    return bool(HEADING_WORDS.search(line)) and not any(
        cell in templates or re.search(r"^\d|\d\d|[./\\]", cell) for cell in cells
    )
