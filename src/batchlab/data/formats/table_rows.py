"""A list of files and their labels, in whichever form it was saved. Its columns are told from its contents."""

import csv
import logging
from collections.abc import Sequence
from pathlib import Path

from batchlab.data.corpus import PART_NAMES, TEST
from batchlab.data.formats.box_columns import read_boxes
from batchlab.data.formats.entry import Entry, ListOptions
from batchlab.data.formats.identification_split import as_identification_split
from batchlab.data.formats.span_columns import channel_number, read_spans
from batchlab.data.formats.structured import JSON, PARQUET
from batchlab.data.formats.text import ANY_SUFFIX, Row, find_delimiter, heading, is_comment, read_text, rows_of
from batchlab.data.modalities.audio.decoding import AUDIO_SUFFIXES, OTHER_AUDIO_SUFFIXES
from batchlab.data.modalities.audio.spans import Span
from batchlab.data.modalities.image.decoding import IMAGE_SUFFIXES, OTHER_IMAGE_SUFFIXES
from batchlab.errors import UserError, first_few
from batchlab.labels import JUNK

log = logging.getLogger(__name__)

SUFFIXES = IMAGE_SUFFIXES + OTHER_IMAGE_SUFFIXES + AUDIO_SUFFIXES + OTHER_AUDIO_SUFFIXES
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
"""For each column, the names that it goes by. Where a table has several of them, the first counts."""
IDS = ("id", "uttid", "utteranceid", "segmentid", "key")
ROLES = {"query": (True, False), "gallery": (False, True)}
FLAGS = dict.fromkeys(("1", "1.0", "true", "yes"), True) | dict.fromkeys(("0", "0.0", "false", "no"), False)
SNIFFED_CHARACTERS, MOST_TITLE_ROWS = 100_000, 10
ADD_A_HEADER = "Give it a header in which those two columns are called path and label."
Columns = dict[str, int]


def read_table(path: Path, option: str = "path", options: ListOptions = ListOptions()) -> list[Entry]:  # noqa: B008
    text, recordings = (
        read_text(path, option, "a list or a CSV file of path, label", options.encoding),
        options.recordings,
    )
    delimiter = find_delimiter(text[:SNIFFED_CHARACTERS], _suitability)
    try:
        header, rows = _header_and_body(rows_of(text, delimiter), path)
    except csv.Error as error:
        raise UserError(f"{path} can't be read as a table ({error}). Check its quotation marks.") from error
    columns = _named(header)
    if recordings is not None:
        columns["recording"] = _column_called(header, "recordings", recordings, path)
    rows = _without_comments(rows, columns, delimiter, path)
    if path.suffix.lower() in JSON + PARQUET:  # Their header is no line of the file.
        rows = [(number - 1, cells) for number, cells in rows]
    if delimiter == " ":
        rows = _with_whole_paths(rows, columns.get("path"))
    _check_quotes(rows, columns, delimiter, path)
    _check_widths(rows, header, path, ragged=delimiter != " " and "label" in columns)
    if "label" not in columns:
        columns = _guessed(rows, columns, bool(header), path)
    elif "path" not in columns or not _is_file(_cell(rows[0][1], columns["path"])):
        columns["path"] = _column_of_files(rows[0][1], columns.get("path"), path)
    if header and heading(header[columns["label"]]) != "label":
        _check_has_no_rival(rows, header, columns, path)
        log.info(f"The labels are the column {header[columns['label']]} of {path}.")
    entries = [_entry(row, columns, path) for row in rows]
    audio = not entries[0].path.lower().endswith(IMAGE_SUFFIXES + OTHER_IMAGE_SUFFIXES)
    unread = ["" if place in columns.values() else name for place, name in enumerate(header)]
    if audio:
        entries = _with_spans(entries, unread, rows, path, options)
    elif options.boxes and (boxes := read_boxes(unread, rows, path)):
        entries = [entry._replace(box=box) for entry, box in zip(entries, boxes, strict=True)]
    words = list(map(heading, header))
    if kept := {name: words.index(heading(name)) for name in options.columns if heading(name) in words}:
        values = ({name: _cell(cells, place) for name, place in kept.items()} for _, cells in rows)
        entries = [entry._replace(columns=own) for entry, own in zip(entries, values, strict=True)]
    if "camera" in columns and not audio and (recordings is None or columns["recording"] == columns["camera"]):
        entries = _with_cameras(entries, [_cell(cells, columns["camera"]) for _, cells in rows], path)
    return entries if "label" in _named(header) else as_identification_split(entries, path)


def _with_spans(
    entries: list[Entry], header: Sequence[str], rows: Sequence[Row], path: Path, options: ListOptions
) -> list[Entry]:
    """A trial list can't name such an item by its file, so it gets the id that the table has for it."""
    spans = read_spans(header, rows, path, options.span_unit)
    if options.channels is not None:
        place = _column_called(header, "channel", options.channels, path)
        channels = (channel_number(_cell(cells, place), line, path) for line, cells in rows)
        spans = [span._replace(channel=n) for span, n in zip(spans or [Span()] * len(rows), channels, strict=True)]
    if spans is None:
        return entries
    words = list(map(heading, header))
    place = next((words.index(name) for name in IDS if name in words), len(header))
    return [
        entry._replace(span=span, id=_cell(cells, place) or None)
        for entry, span, (_, cells) in zip(entries, spans, rows, strict=True)
    ]


def _with_cameras(entries: list[Entry], cameras: list[str], path: Path) -> list[Entry]:
    """As re-identification has it: matches from a query's own camera don't count, and junk is left out."""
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


def _is_file(cell: str) -> bool:
    return cell.lower().endswith(SUFFIXES)


def _cell(cells: Sequence[str], place: int) -> str:
    return cells[place] if place < len(cells) else ""


def _filled(cells: Sequence[str]) -> int:
    """How many there are, without the empty ones at the end."""
    return max((place for place, cell in enumerate(cells, 1) if cell), default=0)


def _suitability(rows: list[list[str]], delimiter: str) -> tuple[bool, int, bool]:
    headed = any({"path", "label"} <= _named(cells).keys() for cells in rows[:MOST_TITLE_ROWS])
    suited = sum(len(cells) > 1 and any(map(_is_file, cells)) for cells in rows)
    # Nearly any line with a file in it can be cut at its spaces, so that has to suit twice as many.
    return (False, suited, headed) if delimiter == " " else (headed, 2 * suited, headed)


def _header_and_body(rows: list[Row], path: Path) -> tuple[list[str], list[Row]]:
    """What stands above the first file is a title, but for the row that names the most columns."""
    files = [place for place, (_, cells) in enumerate(rows) if any(map(_is_file, cells))]
    above = next((place for place in files if not is_comment(rows[place][1][0])), max(files, default=len(rows)))
    while 0 < above < len(rows) and _form(rows[above - 1][1]) == _form(rows[above][1]):
        above -= 1  # Its label may start with #.
    headings = [cells[1:] if cells[0] == "#" else cells for _, cells in rows[: min(above, MOST_TITLE_ROWS)]]
    header = max(headings, key=lambda cells: len(_named(cells)), default=[])
    if {"path", "label"} <= _named(header).keys():
        above = headings.index(header) + 1
    elif above <= MOST_TITLE_ROWS and above < len(rows):
        width = _filled(rows[above][1])
        while above and _filled(cells := rows[above - 1][1]) == width and any(map(ANY_SUFFIX.search, cells)):
            above -= 1  # It is an entry, whose fault will be named.
        header = headings[above - 1] if above and _filled(headings[above - 1]) == width else []
        if _is_file(_cell(rows[above][1], _named(header).get("label", width))):
            header = []  # A title such as `Speaker list`.
    else:
        above = len(rows)
    body = [(number, cells) for number, cells in rows[above:] if cells != header]
    return header, body


def _form(cells: Sequence[str]) -> tuple[int, list[bool]]:
    return _filled(cells), [_is_file(cell) for cell in cells[: _filled(cells)]]


def _without_comments(rows: list[Row], columns: Columns, delimiter: str, path: Path) -> list[Row]:
    """A label may start with # too. Such a row has the form of an entry, and starts with its label or its folder."""
    forms = [_form(cells) for _, cells in rows if not is_comment(cells[0]) and _filled(cells) > 1]
    usual = forms[0] if forms else next((_form(cells) for _, cells in rows if any(map(_is_file, cells[1:]))), None)

    def is_entry(cells: list[str]) -> bool:
        if not is_comment(cells[0]):
            return True
        if _is_file(cells[0]):
            return any(cell.startswith("#") and cells[0].startswith(cell) for cell in cells[1:])
        if columns.keys() >= {"path", "label"} and delimiter != " ":
            return 0 in (columns["label"], columns.get("superclass")) and bool(_cell(cells, columns["path"]))
        return _form(cells) == usual and any(map(_is_file, cells))

    kept = [row for row in rows if is_entry(row[1])]
    if skipped := [number for number, cells in rows if any(map(_is_file, cells)) and not is_entry(cells)]:
        log.info(f"Taken for comments in {path}, though they name files: lines {first_few(skipped)}.")
    if not kept:
        raise UserError(
            f"{path} lists no images or audio files. Write each line as `anna/1.jpg,anna`. "
            "Names without a suffix need a header, with columns called path and label."
        )
    return kept


def _named(header: Sequence[str]) -> Columns:
    words = [heading(cell) for cell in header]
    found = {column: [name for name in names.split() if name in words] for column, names in HEADERS.items()}
    columns = {column: words.index(names[0]) for column, names in found.items() if names}
    if "label" not in columns and found["superclass"] == ["category"]:
        columns["label"] = columns.pop("superclass")
    return columns


def _column_called(header: Sequence[str], option: str, name: str, path: Path) -> int:
    words = [heading(cell) for cell in header]
    if heading(name) not in words:
        found = f"Its columns are {first_few(header, 12)}" if header else "Give it a header"
        raise UserError(f"{option}={name} is no column of {path}. {found}.")
    return list(header).index(name) if name in header else words.index(heading(name))


def _with_whole_paths(rows: list[Row], first: int | None) -> list[Row]:
    """Between spaces, a path starts in the same column in every row, and goes on until its suffix."""
    ends = [next((place for place, cell in enumerate(cells) if _is_file(cell)), None) for _, cells in rows]
    first = min((end for end in ends if end is not None), default=0) if first is None else first
    return [
        (
            number,
            [*cells[:first], " ".join(cells[first : end + 1]), *cells[end + 1 :]] if end and end > first else cells,
        )
        for (number, cells), end in zip(rows, ends, strict=True)
    ]


def _check_quotes(rows: list[Row], columns: Columns, delimiter: str, path: Path) -> None:
    """A remark may have several lines. A cell that has swallowed the entries below it may not."""
    for number, cells in rows:
        for place, cell in enumerate(cells):
            if "\n" in cell and (
                place in columns.values()
                or any(suffix in cell.lower() for suffix in SUFFIXES)
                or all(line.count(delimiter) >= max(1, len(cells) - 1) for line in cell.split("\n")[1:])
            ):
                raise UserError(
                    f"A quotation mark before line {number} of {path} is not closed on its line. Close it there, or "
                    "remove it."
                )


def _check_widths(rows: list[Row], header: Sequence[str], path: Path, ragged: bool) -> None:
    """A `ragged` table may leave out empty cells at the end of a row."""
    width = len(header) if ragged else _filled(header or rows[0][1])
    for number, cells in rows:
        if _filled(cells) > width or (_filled(cells) < width and not ragged):
            raise UserError(
                f"Line {number} of {path} has {_filled(cells)} cells, and the first has {width}: {str(cells)[:200]}. "
                "Fill in what it lacks, or put quotation marks around a cell with a comma or a space in it."
            )


def _check_has_no_rival(rows: list[Row], header: Sequence[str], columns: Columns, path: Path) -> None:
    """Another column that groups the files differently, and has as good a claim to be the labels."""
    chosen = header[columns["label"]]
    labels = [_cell(cells, columns["label"]) for _, cells in rows]
    for place, name in enumerate(header):
        if place not in columns.values() and (
            heading(chosen) == "category" or heading(name) in HEADERS["label"].split()
        ):
            values = [_cell(cells, place) for _, cells in rows]
            groups, together = len(set(values)), len(set(zip(labels, values, strict=True)))
            if 1 < groups < len(rows) and not groups == together == len(set(labels)):
                raise UserError(f"Which column of {path} holds the labels, {chosen} or {name}? Call that one label.")


def _column_of_files(cells: Sequence[str], named: int | None, path: Path) -> int:
    """A column that is named as the paths may leave out their suffixes."""
    found = [place for place, cell in enumerate(cells) if _is_file(cell)]
    if len(found) == 1:
        return found[0]
    if named is None:
        raise UserError(f"{path} starts with {str(cells)[:200]}, which is not one file and its label. {ADD_A_HEADER}")
    return named


def _guessed(rows: list[Row], named: Columns, headed: bool, path: Path) -> Columns:
    """The column beside the paths and the splits is the label. With no header, a second is its superclass."""
    columns = named | {"path": _column_of_files(rows[0][1], named.get("path"), path)}
    others = [place for place, cell in enumerate(rows[0][1]) if cell and place not in columns.values()]
    for place in others[:]:
        if "split" not in columns and all(cells[place].lower() in PART_NAMES.keys() | ROLES for _, cells in rows):
            columns["split"] = others.pop(others.index(place))
    if len(others) == 2 and not headed:
        pairs = {(cells[others[0]], cells[others[1]]) for _, cells in rows}
        if len(pairs) == len(dict(pairs)) < len(rows):
            columns["superclass"] = others.pop()
    if len(others) != 1:
        raise UserError(
            f"Which columns of {path} hold the files and their labels? It starts with {str(rows[0][1])[:200]}. "
            + ADD_A_HEADER
        )
    return columns | {"label": others[0]}


def _entry(row: Row, columns: Columns, path: Path) -> Entry:
    number, cells = row
    found = {column: _cell(cells, place) for column, place in columns.items()}

    def fault(column: str, wanted: str) -> UserError:
        value = f"the {column} {found[column][:200]!r}" if found.get(column) else f"no {column}"
        return UserError(f"Line {number} of {path} has {value}. Write {wanted}, or remove the line.")

    for column in ("path", "label"):
        if not found[column]:
            raise fault(column, "one")
    part = roles = None
    if "split" in found:
        roles = ROLES.get(word := found["split"].lower())
        if (part := TEST if roles else PART_NAMES.get(word)) is None:
            raise fault("split", "train, validation or test")
    if found.get("query") or found.get("gallery"):
        query, gallery = (FLAGS.get(found.get(column, "").lower() or "0") for column in ("query", "gallery"))
        if query is None or gallery is None:
            raise fault("query" if query is None else "gallery", "true or false")
        roles = query, gallery
    superclass, recording = (found.get(column) or None for column in ("superclass", "recording"))
    return Entry(number, found["path"], found["label"], superclass, part, recording, roles)
