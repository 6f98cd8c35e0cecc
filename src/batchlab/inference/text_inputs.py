"""The texts in a file that a user gives to a trained model."""

import warnings
from pathlib import Path

from batchlab.data.formats.item_lists import WANTED, read_item_list
from batchlab.data.formats.text_tables import LABEL_HEADINGS
from batchlab.data.modalities.text import shorten
from batchlab.data.modality import NamedItem
from batchlab.errors import UserError
from batchlab.labels import JUNK


def read_texts(path: Path) -> list[NamedItem]:
    """Return the texts of a file, without its empty rows."""
    return _read(path, named=False)[1]


def read_named_texts(path: Path) -> tuple[list[str], list[NamedItem]]:
    """Return a name for each text of a file, and the texts. A name is the row's label, else its id, else the text."""
    names, items = _read(path, named=True)
    return [name for name in names if name != JUNK], [
        item for name, item in zip(names, items, strict=True) if name != JUNK
    ]


def _read(path: Path, named: bool) -> tuple[list[str], list[NamedItem]]:
    if not path.is_file():
        raise UserError(
            f"There is no file {path}. Name {WANTED}. A text itself goes after --text, or is a str in Python."
        )
    records, texts = read_item_list(path, "path", None)
    if empty := texts.count(""):
        warnings.warn(f"Left out {empty:,} rows of {path} whose text is empty.", stacklevel=2)
    column = records.find([*LABEL_HEADINGS, "name", "id"]) if named else None
    names = list(map(shorten, texts)) if column is None else records.words(column, required=True)
    kept = [(name, text) for name, text in zip(names, texts, strict=True) if text]
    return [name for name, _ in kept], [NamedItem(shorten(text), text) for _, text in kept]
