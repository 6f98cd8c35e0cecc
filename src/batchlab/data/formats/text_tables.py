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
PEEKED_BYTES = 1 << 16


def lists_texts(path: Path) -> bool:
    """Return True if a table's first rows have the heading of a text, and neither a file nor the heading of one."""
    rows: list[list[str]] = []
    with suppress(OSError, UserError):  # Its reader will name the fault.
        if is_structured(path) and path.suffix.lower() not in JSON:
            rows = [cells for _, cells in islice(read_structured(path, "", "", None), MOST_TITLE_ROWS)]
        else:
            with path.open("rb") as file:  # Headings and suffixes are ASCII, in any encoding.
                start = file.read(PEEKED_BYTES).replace(b"\0", b"").decode("ascii", "ignore")
            if path.suffix.lower() in JSON:
                rows = [re.findall(r'"([^"]*)"\s*:', start), re.findall(r':\s*"([^"]*)"', start)[:MOST_TITLE_ROWS]]
            else:
                rows = [re.split(r"[,;|\t]", line) for line in start.splitlines()[:MOST_TITLE_ROWS]]
    for number, cells in enumerate(rows):
        if set(TEXT_HEADINGS) & (headings := set(map(simplify_heading, cells))):
            below = [any(is_item_name(cell.strip("\"' ")) for cell in row) for row in rows[number + 1 :] if any(row)]
            return headings.isdisjoint(HEADERS["path"].split()) and not (below and all(below))
    return False


def read_text_table(
    path: str | Path, option: str, encoding: str | None, column: str | None = None, label: str | None = None
) -> tuple[Records, int, int | None]:
    """Return a table of texts, the column of its texts, and that of their labels if it has one."""
    known = [*TEXT_HEADINGS, *LABEL_HEADINGS, *filter(None, (column, label))]
    records = read_records(path, option, "a table of text, label", encoding, known)
    if (place := records.find(TEXT_HEADINGS, "column", column)) is None:
        raise UserError(f"{path} has no column called text. {records.describe_columns()} Rename one to text.")
    return records, place, records.find(LABEL_HEADINGS, "label", label)
