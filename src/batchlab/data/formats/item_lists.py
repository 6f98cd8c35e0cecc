"""Files of items without labels, such as a corpus to search: a table, or a text on each line."""

from pathlib import Path

from batchlab.data.formats.item_tables import HEADERS
from batchlab.data.formats.pair_tables import POSITIVES, join_title
from batchlab.data.formats.records import Records, as_text, read_records
from batchlab.data.formats.text import decode_file
from batchlab.data.formats.text_tables import LABEL_HEADINGS, TEXT_HEADINGS
from batchlab.errors import UserError

HEADINGS = (*TEXT_HEADINGS[:-1], *POSITIVES, "doc", "answer", *HEADERS["path"].split(), "title")
WANTED = "a .txt file with an item on each line, or a table with a column called text"


def read_item_list(path: Path, option: str, encoding: str | None) -> tuple[Records, list[str]]:
    """Return a file's rows, and the item of each, which may be empty. Without labels, a title goes before its text."""
    if path.suffix.lower() == ".txt":
        lines = enumerate(decode_file(path, option, WANTED, encoding).split("\n"), 1)
        records = Records(path, ["text"], [(number, [line]) for number, line in lines if as_text(line)])
    else:
        records = read_records(path, option, WANTED, encoding, [*HEADINGS, *LABEL_HEADINGS])
    if (place := records.find(HEADINGS)) is None:
        raise UserError(f"{path} has no column called text. {records.describe_columns()} Name {WANTED}.")
    has_labels = records.find(LABEL_HEADINGS) is not None  # Then it is read as training read it.
    if (title := records.find(["title"])) is None or records.find(["text"]) != place or has_labels:
        return records, records.texts(place)
    return records, list(map(join_title, records.texts(title), records.texts(place)))
