"""The cells of tables that are not delimited text: workbooks, Parquet and JSON."""

import json
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from batchlab.data.formats.text import check_text, decode_file
from batchlab.data.listing import nfc
from batchlab.errors import UserError, first_few, first_line

WORKBOOKS, PARQUET, JSON = (".xlsx", ".xlsm"), (".parquet", ".pq"), (".json", ".jsonl", ".ndjson")
MOST_WORKBOOK_BYTES = 2 * 10**9
Row = tuple[int, list[str]]
"""A row's line number and its cells."""


def is_structured(path: Path) -> bool:
    return path.suffix.lower() in WORKBOOKS + PARQUET + JSON


def read_structured(path: Path, option: str, wanted: str, encoding: str | None) -> Iterator[Row]:
    """Yield the rows that are not blank, with each cell as text. Parquet's and JSON's column names are row 0."""
    for number, values in read_values(path, option, wanted, encoding):
        cells = list(map(format_cell, values))
        check_text("".join(cells), path, number)
        if any(cells):
            yield number, cells


def read_values(
    path: Path, option: str, wanted: str, encoding: str | None, lists: bool = False
) -> Iterator[tuple[int, Sequence[Any]]]:
    """Yield the numbered rows as the format holds them. Parquet's columns of lists are read only with `lists`."""
    suffix = path.suffix.lower()
    if suffix in JSON:
        rows = enumerate(_read_json(decode_file(path, option, wanted, encoding)))
    else:
        rows = enumerate(_read_parquet(path, lists)) if suffix in PARQUET else enumerate(_read_sheet(path), 1)
    try:
        yield from rows
    except (UserError, MemoryError):
        raise
    except Exception as error:  # Each library has its own errors for a corrupt file, and many of them.
        cause = getattr(error, "strerror", None) or first_line(error)
        raise UserError(f"{path} can't be read as {path.suffix} ({cause}). Check it, or save it as CSV.") from error


def _read_json(text: str) -> Iterator[Sequence[Any]]:
    """Yield the keys and then each record of JSON Lines, a list of records, or SpeechBrain's records by id."""
    decoder, records, end = json.JSONDecoder(parse_float=str, parse_int=str), [], 0
    text = text.rstrip()
    while end < len(text):
        while text[end].isspace():
            end += 1
        record, end = decoder.raw_decode(text, end)
        records.append(record)
    del text
    if len(records) == 1 and isinstance(records[0], list):
        records = records[0]
    elif len(records) == 1 and isinstance(records[0], dict) and all(isinstance(v, dict) for v in records[0].values()):
        records = [_flatten_span(name, record) for name, record in records[0].items()]
    if not all(isinstance(record, dict) for record in records):
        raise ValueError('it must hold a record for each item, such as {"path": "a/1.jpg", "label": "a"}')
    keys = list(dict.fromkeys(key for record in records for key in record))
    yield keys
    records.reverse()
    while records:  # Each record is freed once it is a row.
        yield list(map(records.pop().get, keys))


def _flatten_span(name: str, record: dict[str, Any]) -> dict[str, Any]:
    """Give columns of their own to the file, start and stop that SpeechBrain puts under `wav`."""
    if not isinstance(span := record.get("wav"), dict) or "file" not in span:
        return record
    bounds = {"start_sample": span.get("start"), "stop_sample": span.get("stop")}
    return {"id": name} | record | {"wav": span["file"]} | bounds


def _read_sheet(path: Path) -> Iterator[Sequence[Any]]:
    """Yield the rows of the only sheet that has any. A formula counts as the value that it was saved with."""
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MOST_WORKBOOK_BYTES:
            raise ValueError(f"it unpacks to over {MOST_WORKBOOK_BYTES / 1e9:g} GB, which is the limit")
    book = openpyxl.load_workbook(path, read_only=True, data_only=True)
    try:
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Some programs state them wrongly, and rows would be lost.
        visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        filled = [sheet for sheet in visible if any(cell is not None for row in sheet.values for cell in row)]
        if len(filled) > 1:
            names = first_few(sheet.title for sheet in filled)
            raise UserError(f"{path} has the sheets {names}, and one is read. Save that as a file of its own.")
        for sheet in filled:
            yield from sheet.values
    finally:
        book.close()


def _read_parquet(path: Path, lists: bool) -> Iterator[Sequence[Any]]:
    """Yield the column names and then each row, without columns of bytes or records, such as pictures."""
    from pyarrow import parquet, types

    with parquet.ParquetFile(path) as file:
        kinds = {field.name: field.type for field in file.schema_arrow}
        names = [
            name
            for name, kind in kinds.items()
            if not (types.is_nested(kind) or types.is_binary(kind) or types.is_large_binary(kind))
            or (lists and hasattr(kind, "value_type"))
        ]
        yield names
        for batch in file.iter_batches(columns=names):
            yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)


def format_cell(value: Any) -> str:
    """Return a value as text on one line."""
    if isinstance(value, int):
        return str(value)
    if isinstance(value, dict):  # Hugging Face's datasets name a file this way.
        value = value.get("path")
    if value is None or isinstance(value, list) or value != value:
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return nfc(" ".join(str(value).splitlines()).strip())
