"""A table of files and their labels. Where no header names its columns, their contents tell which is which."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from batchlab.data.corpus import PART_NAMES, TEST
from batchlab.data.formats.box_columns import read_boxes
from batchlab.data.formats.entry import Entry, ListOptions
from batchlab.data.formats.identification_split import apply_identification_split
from batchlab.data.formats.paths import ITEM_SUFFIXES, is_image_name, is_item_name
from batchlab.data.formats.span_columns import parse_channel, read_spans
from batchlab.data.formats.structured import Row
from batchlab.data.formats.table import ANY_SUFFIX, MOST_TITLE_ROWS, Table, find_column, read_table, simplify_heading
from batchlab.data.formats.text import starts_like_comment
from batchlab.data.modalities.audio.spans import Span
from batchlab.errors import UserError, first_few
from batchlab.labels import JUNK

log = logging.getLogger(__name__)

HEADERS = {
    "path": "path filepath imagepath imgpath audiopath wavpath file filename image imagename imageid img audio wav "
    "audiofilepath",
    "label": "label class classname classid labelid speaker speakerid spkid spk identity person personid itemid "
    "pid vehicleid",
    "superclass": "superclass superclassname superclassid superlabel category",
    "split": "split subset partition set evaluationstatus",
    "recording": "recording sequence",
    "camera": "camera cameraid cam camid",
    "query": "isquery query",
    "gallery": "isgallery gallery",
}
"""The names that each column goes by. Where a table has several of them, the first counts."""
IDS = ("id", "uttid", "utteranceid", "segmentid", "key")
FILE_IDS = (*IDS, "idcode", "imgid", "fileid", "fname")
ROLES = {"query": (True, False), "gallery": (False, True)}
FLAGS = dict.fromkeys(("1", "1.0", "true", "yes"), True) | dict.fromkeys(("0", "0.0", "false", "no"), False)
SNIFFED_CHARACTERS = 100_000
ADD_A_HEADER = "Give it a header in which those two columns are called path and label."
Columns = dict[str, int]
"""The index of each column that a table has, by its key in `HEADERS`."""


def read_entries(path: Path, option: str = "path", options: ListOptions = ListOptions()) -> list[Entry]:  # noqa: B008
    """Return an entry for each row of a table of files."""
    wanted = "a list or a CSV file of path, label"
    table = read_table(path, option, wanted, options.encoding, _score_rows, SNIFFED_CHARACTERS)
    table = _split_off_header(_take_ids_for_paths(table))
    columns = _find_named_columns(table.header)
    if options.recordings is not None:
        columns["recording"] = _require_column(table, "recordings", options.recordings)
    table = _drop_comments(table, columns)
    if table.delimiter == " ":
        table = _rejoin_paths(table, columns.get("path"))
    _check_quotes(table, columns)
    _check_widths(table, ragged=table.delimiter != " " and "label" in columns)
    labels_are_named = "label" in columns
    columns = _complete_columns(table, columns)

    entries = [_parse_entry(row, columns, path) for row in table.rows]
    other_names = ["" if place in columns.values() else name for place, name in enumerate(table.header)]
    other_columns = replace(table, header=other_names)
    images = is_image_name(entries[0].path)
    if not images:
        entries = _add_spans(entries, other_columns, options)
    elif options.boxes and (boxes := read_boxes(other_columns)):
        entries = [entry._replace(box=box) for entry, box in zip(entries, boxes, strict=True)]
    if kept := {name: place for name in options.columns if (place := find_column(table.header, [name])) is not None}:
        values = ({name: _get_cell(cells, place) for name, place in kept.items()} for _, cells in table.rows)
        entries = [entry._replace(columns=own) for entry, own in zip(entries, values, strict=True)]
    if images and "camera" in columns and (options.recordings is None or columns["recording"] == columns["camera"]):
        entries = _add_cameras(entries, table.read_column(columns["camera"]), path)
    return entries if labels_are_named else apply_identification_split(entries, path)


def _add_spans(entries: list[Entry], table: Table, options: ListOptions) -> list[Entry]:
    """Give each entry its span, and the id by which a trial list can name it."""
    spans = read_spans(table, options.span_unit)
    if options.channels is not None:
        place = _require_column(table, "channel", options.channels)
        channels = (parse_channel(_get_cell(cells, place), line, table.path) for line, cells in table.rows)
        spans = [span._replace(channel=n) for span, n in zip(spans or [Span()] * len(entries), channels, strict=True)]
    if spans is None:
        return entries
    id_column = find_column(table.header, IDS)
    ids = [""] * len(entries) if id_column is None else table.read_column(id_column)
    return [entry._replace(span=span, id=name or None) for entry, span, name in zip(entries, spans, ids, strict=True)]


def _add_cameras(entries: list[Entry], cameras: list[str], path: Path) -> list[Entry]:
    """Make each camera a recording of its class and drop junk, as re-identification benchmarks do."""
    if len(set(cameras)) < 2:
        return entries
    if "" in cameras:
        raise UserError(
            f"Line {entries[cameras.index('')].line} of {path} has no camera. Write one, or remove the column."
        )
    log.info(f"{path} has cameras, so a match counts only if it is from another camera.")
    return [
        entry._replace(recording=f"{entry.label}/{camera}", is_camera=True)
        for entry, camera in zip(entries, cameras, strict=True)
        if entry.label.removesuffix(".0") != JUNK
    ]


def _get_cell(cells: Sequence[str], place: int) -> str:
    return cells[place] if place < len(cells) else ""


def _count_cells(cells: Sequence[str]) -> int:
    """Count a row's cells, without the empty ones at its end."""
    return max((place for place, cell in enumerate(cells, 1) if cell), default=0)


def _score_rows(rows: list[list[str]], delimiter: str) -> tuple[bool, int, bool]:
    suited, top = sum(len(cells) > 1 and any(map(is_item_name, cells)) for cells in rows), rows[:MOST_TITLE_ROWS]
    headed = any(map(_names_path_and_label, top)) or (not suited and any(map(_rename_id_column, top)))
    # Nearly any line with a file in it can be cut at its spaces, so that has to suit twice as many.
    return (False, suited, headed) if delimiter == " " else (headed, 2 * suited, headed)


def _take_ids_for_paths(table: Table) -> Table:
    """In a table that names no file, as Kaggle's `id,label`, make the ids the paths. They lack only their suffixes."""
    headed = any(_names_path_and_label(cells) for _, cells in table.rows[:MOST_TITLE_ROWS])
    if headed or any(is_item_name(cell) for _, cells in table.rows for cell in cells):
        return table
    for place, (number, cells) in enumerate(table.rows[:MOST_TITLE_ROWS]):
        if header := _rename_id_column(cells):
            return replace(table, rows=[(number, header), *(row for row in table.rows[place:] if row[1] != cells)])
    return table


def _rename_id_column(cells: list[str]) -> list[str] | None:
    """Return a header with its column of ids called path, and a lone other column called label."""
    named, place = _find_named_columns(cells), find_column(cells, FILE_IDS)
    if (place := named.get("path", place)) is None:
        return None
    others = [other for other, cell in enumerate(cells) if cell and other not in (place, *named.values())]
    if "label" not in named and len(others) != 1:
        return None
    names = {place: "path"} | ({} if "label" in named else {others[0]: "label"})
    return [names.get(other, cell) for other, cell in enumerate(cells)]


def _split_off_header(table: Table) -> Table:
    """Drop the rows above the first file. The one that names the most columns becomes the header."""
    rows = table.rows
    files = [place for place, (_, cells) in enumerate(rows) if any(map(is_item_name, cells))]
    uncommented = (place for place in files if not starts_like_comment(rows[place][1][0]))
    above = next(uncommented, max(files, default=len(rows)))
    while 0 < above < len(rows) and _describe_form(rows[above - 1][1]) == _describe_form(rows[above][1]):
        above -= 1  # This row is an entry whose label starts with #.
    headings = [cells[1:] if cells[0] == "#" else cells for _, cells in rows[: min(above, MOST_TITLE_ROWS)]]
    header = max(headings, key=lambda cells: len(_find_named_columns(cells)), default=[])
    if _names_path_and_label(header):
        above = headings.index(header) + 1
    elif above <= MOST_TITLE_ROWS and above < len(rows):
        width = _count_cells(rows[above][1])
        while above and _count_cells(cells := rows[above - 1][1]) == width and any(map(ANY_SUFFIX.search, cells)):
            above -= 1  # This row is a faulty entry, which a later check names.
        header = headings[above - 1] if above and _count_cells(headings[above - 1]) == width else []
        if is_item_name(_get_cell(rows[above][1], _find_named_columns(header).get("label", width))):
            header = []  # A title such as `Speaker list`.
    else:
        above = len(rows)
    return replace(table, header=header, rows=[row for row in rows[above:] if row[1] != header])


def _describe_form(cells: Sequence[str]) -> tuple[int, list[bool]]:
    return _count_cells(cells), [is_item_name(cell) for cell in cells[: _count_cells(cells)]]


def _drop_comments(table: Table, columns: Columns) -> Table:
    """Drop the comments, but keep a row that has an entry's form and starts with a label or folder such as `#1`."""
    rows, path = table.rows, table.path
    plain = (cells for _, cells in rows if not starts_like_comment(cells[0]) and _count_cells(cells) > 1)
    labelled = (cells for _, cells in rows if any(map(is_item_name, cells[1:])))
    usual = _describe_form(next(chain(plain, labelled), []))

    def is_entry(cells: list[str]) -> bool:
        if not starts_like_comment(cells[0]):
            return True
        if is_item_name(cells[0]):
            return any(cell.startswith("#") and cells[0].startswith(cell) for cell in cells[1:])
        if columns.keys() >= {"path", "label"} and table.delimiter != " ":
            return 0 in (columns["label"], columns.get("superclass")) and bool(_get_cell(cells, columns["path"]))
        return _describe_form(cells) == usual and any(map(is_item_name, cells))

    kept = [row for row in rows if is_entry(row[1])]
    if skipped := [number for number, cells in rows if not is_entry(cells) and any(map(is_item_name, cells))]:
        log.info(f"Taken for comments in {path}, though they name files: lines {first_few(skipped)}.")
    if not kept:
        raise UserError(
            f"{path} lists no images or audio files. Write each line as `anna/1.jpg,anna`. "
            "Names without a suffix need a header, with columns called id and label. "
            "Texts need columns called text and label, or dataset.column=NAME."
        )
    return replace(table, rows=kept)


def _find_named_columns(header: Sequence[str]) -> Columns:
    words = list(map(simplify_heading, header))
    found = {column: [name for name in names.split() if name in words] for column, names in HEADERS.items()}
    columns = {column: words.index(names[0]) for column, names in found.items() if names}
    if "label" not in columns and found["superclass"] == ["category"]:
        columns["label"] = columns.pop("superclass")
    return columns


def _names_path_and_label(header: Sequence[str]) -> bool:
    return {"path", "label"} <= _find_named_columns(header).keys()


def _require_column(table: Table, option: str, name: str) -> int:
    place = table.header.index(name) if name in table.header else find_column(table.header, [name])
    if place is None:
        found = f"Its columns are {first_few(table.header, 12)}" if table.header else "Give it a header"
        raise UserError(f"{option}={name} is no column of {table.path}. {found}.")
    return place


def _rejoin_paths(table: Table, first: int | None) -> Table:
    """Rejoin paths that were split at their spaces. Each starts in the same column and ends at its suffix."""
    ends = [next((place for place, cell in enumerate(cells) if is_item_name(cell)), None) for _, cells in table.rows]
    first = min((end for end in ends if end is not None), default=0) if first is None else first
    rows = []
    for (number, cells), end in zip(table.rows, ends, strict=True):
        if end and end > first:
            cells = [*cells[:first], " ".join(cells[first : end + 1]), *cells[end + 1 :]]
        rows.append((number, cells))
    return replace(table, rows=rows)


def _check_quotes(table: Table, columns: Columns) -> None:
    """Refuse a quoted cell that has swallowed the entries below it. A remark may span lines."""
    for number, cells in table.rows:
        for place, cell in enumerate(cells):
            if "\n" in cell and (
                place in columns.values()
                or any(suffix in cell.lower() for suffix in ITEM_SUFFIXES)
                or all(line.count(table.delimiter) >= max(1, len(cells) - 1) for line in cell.split("\n")[1:])
            ):
                raise UserError(
                    f"A quotation mark before line {number} of {table.path} is not closed on its line. Close it there, "
                    "or remove it."
                )


def _check_widths(table: Table, ragged: bool) -> None:
    """Refuse a row with too many or too few cells. A `ragged` table may leave out empty cells at a row's end."""
    width = len(table.header) if ragged else _count_cells(table.header or table.rows[0][1])
    for number, cells in table.rows:
        count = _count_cells(cells)
        if count > width or (count < width and not ragged):
            raise UserError(
                f"Line {number} of {table.path} has {count} cells, and the first has {width}: {str(cells)[:200]}. "
                "Fill in what it lacks, or put quotation marks around a cell with a comma or a space in it."
            )


def _complete_columns(table: Table, named: Columns) -> Columns:
    """Add the columns of the paths and the labels where the header does not name them."""
    columns, first = dict(named), table.rows[0][1]
    files = [place for place, cell in enumerate(first) if is_item_name(cell)]
    if len(files) == 1:
        columns["path"] = files[0]
    elif "path" not in columns:  # A column that is named as the paths may leave out their suffixes.
        raise UserError(
            f"{table.path} starts with {str(first)[:200]}, which is not one file and its label. {ADD_A_HEADER}"
        )
    if "label" not in columns:
        columns |= _guess_other_columns(table, columns)
    if table.header and simplify_heading(table.header[columns["label"]]) != "label":
        _check_labels_are_unambiguous(table, columns)
        log.info(f"The labels are the column {table.header[columns['label']]} of {table.path}.")
    return columns


def _guess_other_columns(table: Table, known: Columns) -> Columns:
    """Take the column beside the paths and the splits for the label and, without a header, a second as superclass."""
    first, guessed = table.rows[0][1], {}
    others = [place for place, cell in enumerate(first) if cell and place not in known.values()]
    for place in others:
        if "split" not in known and {cell.lower() for cell in table.read_column(place)} <= PART_NAMES.keys() | ROLES:
            guessed["split"] = place
            others.remove(place)
            break
    if len(others) == 2 and not table.header:
        pairs = {(cells[others[0]], cells[others[1]]) for _, cells in table.rows}
        if len(pairs) == len(dict(pairs)) < len(table.rows):
            guessed["superclass"] = others.pop()
    if len(others) != 1:
        raise UserError(
            f"Which columns of {table.path} hold the files and their labels? It starts with {str(first)[:200]}. "
            + ADD_A_HEADER
        )
    return guessed | {"label": others[0]}


def _check_labels_are_unambiguous(table: Table, columns: Columns) -> None:
    """Refuse a table in which another column could be the labels and groups the files differently."""
    chosen, labels = table.header[columns["label"]], table.read_column(columns["label"])
    for place, name in enumerate(table.header):
        could_be_labels = simplify_heading(chosen) == "category" or simplify_heading(name) in HEADERS["label"].split()
        if could_be_labels and place not in columns.values():
            values = table.read_column(place)
            groups, together = len(set(values)), len(set(zip(labels, values, strict=True)))
            if 1 < groups < len(labels) and not groups == together == len(set(labels)):
                raise UserError(
                    f"Which column of {table.path} holds the labels, {chosen} or {name}? Call that one label."
                )


def _parse_entry(row: Row, columns: Columns, path: Path) -> Entry:
    number, cells = row
    found = {column: _get_cell(cells, place) for column, place in columns.items()}

    def make_error(column: str, wanted: str) -> UserError:
        value = f"the {column} {found[column][:200]!r}" if found.get(column) else f"no {column}"
        return UserError(f"Line {number} of {path} has {value}. Write {wanted}, or remove the line.")

    for column in ("path", "label"):
        if not found[column]:
            raise make_error(column, "one")
    part = roles = None
    if "split" in found:
        roles = ROLES.get(word := found["split"].lower())
        if (part := TEST if roles else PART_NAMES.get(word)) is None:
            raise make_error("split", "train, validation or test")
    if found.get("query") or found.get("gallery"):
        query, gallery = (FLAGS.get(found.get(column, "").lower() or "0") for column in ("query", "gallery"))
        if query is None or gallery is None:
            raise make_error("query" if query is None else "gallery", "true or false")
        roles = query, gallery
    superclass, recording = (found.get(column) or None for column in ("superclass", "recording"))
    return Entry(number, found["path"], found["label"], superclass, part, recording, roles)
