"""Telling a table of texts from a list of files, and finding its columns."""

import re
from contextlib import suppress
from itertools import islice
from pathlib import Path

from batchlab.data.formats.item_tables import HEADERS
from batchlab.data.formats.paths import is_item_name
from batchlab.data.formats.records import Records, read_records
from batchlab.data.formats.structured import JSON, is_structured, read_structured
from batchlab.data.formats.table import MOST_TITLE_ROWS, simplify_heading
from batchlab.errors import UserError

TEXT_HEADINGS = (
    "text", "texts", "sentence", "utterance", "content", "body", "message", "review", "tweet", "comment", "document",
    "passage", "question", "query", "description", "headline", "title",
)  # fmt: skip
LABEL_HEADINGS = (*HEADERS["label"].split(), "labels", "intent", "topic", "author", "category")
PEEKED_BYTES, PEEKED_ROWS = 1 << 16, 3 * MOST_TITLE_ROWS


def lists_texts(path: Path) -> bool:
    """Return True if a table's first rows have the heading of a text, and neither that of files nor mostly files."""
    rows = _peek(path)
    words, files = [set(map(simplify_heading, cells)) for cells in rows], set(HEADERS["path"].split())
    header = next((number for number, own in enumerate(words) if own.intersection(TEXT_HEADINGS)), None)
    if header is None or any(own & files and own.intersection(TEXT_HEADINGS + LABEL_HEADINGS) for own in words):
        return False
    below = [" ".join(cells).replace('"', " ").replace("'", " ").split() for cells in rows[header + 1 :] if any(cells)]
    return sum(any(map(is_item_name, row)) for row in below) <= len(below) / 2


def _peek(path: Path) -> list[list[str]]:
    """Return roughly the cells of a table's first rows, without reading it all."""
    with suppress(OSError, UserError):  # Its reader will name the fault.
        if is_structured(path) and path.suffix.lower() not in JSON:
            return [cells for _, cells in islice(read_structured(path, "", "", None), PEEKED_ROWS)]
        with path.open("rb") as file:  # Headings and suffixes are ASCII, in any encoding.
            start = file.read(PEEKED_BYTES).replace(b"\0", b"").decode("ascii", "ignore")
        if path.suffix.lower() not in JSON:
            return [re.split(r"[,;|\t]", line) for line in start.splitlines()[:PEEKED_ROWS]]
        records = start.split("}")[:PEEKED_ROWS]
        return [re.findall(r'"([^"]*)"\s*:', start), *(re.findall(r':\s*"([^"]*)"', record) for record in records)]
    return []


def read_text_table(
    path: str | Path, option: str, encoding: str | None, column: str | None = None, label: str | None = None
) -> tuple[Records, int, int | None]:
    """Return a table of texts, the column of its texts, and that of their labels if it has one."""
    known = [*TEXT_HEADINGS, *LABEL_HEADINGS, *filter(None, (column, label))]
    records = read_records(path, option, "a table of text, label", encoding, known)
    if (place := records.find(TEXT_HEADINGS, "column", column)) is None:
        raise UserError(f"{path} has no column called text. {records.describe_columns()} Rename one to text.")
    return records, place, records.find(LABEL_HEADINGS, "label", label)
