"""Tables that are not delimited text: workbooks, Parquet and JSON. Each becomes the CSV that holds the same cells."""

import csv
import io
import json
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from batchlab.errors import UserError, first_few

WORKBOOKS, PARQUET, JSON = (".xlsx", ".xlsm"), (".parquet", ".pq"), (".json", ".jsonl", ".ndjson")
MOST_WORKBOOK_BYTES = 2 * 10**9
Cells = Sequence[Any]


def binary_as_csv(path: Path) -> str:
    try:
        return _as_csv(_sheet(path) if path.suffix.lower() in WORKBOOKS else _parquet(path))
    except (UserError, MemoryError):
        raise
    except Exception as error:  # Each library has its own errors for a corrupt file, and many of them.
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise UserError(
            f"{path} can't be read as {path.suffix} ({cause}). Check the path, or save it as CSV."
        ) from error


def json_as_csv(text: str, path: Path) -> str:
    """JSON Lines, a list of records, or records by their ids as SpeechBrain has them."""
    decoder, values, text = json.JSONDecoder(parse_float=str, parse_int=str), [], text.rstrip()
    try:
        end = 0
        while end < len(text):
            while text[end].isspace():
                end += 1
            value, end = decoder.raw_decode(text, end)
            values.append(value)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON ({error}). Repair it, or save it as CSV.") from error
    if len(values) == 1 and isinstance(values[0], list):
        values = values[0]
    elif len(values) == 1 and isinstance(values[0], dict) and all(isinstance(v, dict) for v in values[0].values()):
        values = [_flat(name, record) for name, record in values[0].items()]
    if not all(isinstance(record, dict) for record in values):
        raise UserError(f'{path} must hold a record for each item, such as {{"path": "a/1.jpg", "label": "a"}}.')
    keys = list(dict.fromkeys(key for record in values for key in record))
    return _as_csv([keys, *([record.get(key) for key in keys] for record in values)])


def _flat(name: str, record: dict[str, Any]) -> dict[str, Any]:
    """SpeechBrain puts a span's file, start and stop under `wav`. Those are samples."""
    if not isinstance(span := record.get("wav"), dict) or "file" not in span:
        return record
    bounds = {"start_sample": span.get("start"), "stop_sample": span.get("stop")}
    return {"id": name} | record | {"wav": span["file"]} | bounds


def _sheet(path: Path) -> Iterator[Cells]:
    """The one that has cells. A formula counts as the value that it was saved with."""
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MOST_WORKBOOK_BYTES:
            raise UserError(
                f"{path} unpacks to over {MOST_WORKBOOK_BYTES / 1e9:g} GB, which is the limit. Save it as CSV."
            )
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


def _parquet(path: Path) -> Iterator[Cells]:
    """Without columns of arrays or bytes, such as embeddings or the pictures themselves."""
    from pyarrow import parquet, types

    with parquet.ParquetFile(path) as file:
        kinds = {field.name: field.type for field in file.schema_arrow}
        names = [
            name
            for name, kind in kinds.items()
            if not (types.is_nested(kind) or types.is_binary(kind) or types.is_large_binary(kind))
        ]
        yield names
        for batch in file.iter_batches(columns=names):
            yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)


def _as_csv(rows: Iterable[Cells]) -> str:
    file = io.StringIO()
    csv.writer(file, lineterminator="\n").writerows(map(_as_text, row) for row in rows)
    return file.getvalue()


def _as_text(cell: Any) -> str:
    if isinstance(cell, Mapping):  # As Hugging Face's datasets name a file.
        cell = cell.get("path")
    if cell is None or isinstance(cell, list) or cell != cell:
        return ""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return " ".join(str(cell).splitlines())
