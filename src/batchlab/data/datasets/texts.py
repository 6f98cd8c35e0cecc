"""Datasets of texts with classes."""

import logging
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from batchlab.data.corpus import Corpus
from batchlab.data.datasets.tensors import in_memory
from batchlab.data.formats.item_tables import HEADERS
from batchlab.data.formats.superclasses import read_superclasses
from batchlab.data.formats.text_tables import read_text_table
from batchlab.data.modalities.text import TextSource
from batchlab.errors import UserError, first_few
from batchlab.labels import text_array

log = logging.getLogger(__name__)


def text_table(
    paths: Mapping[int, tuple[str, str | Path]],
    column: str | None,
    label: str | None,
    superclasses: str | Path | None,
    recordings: str | None,
    encoding: str | None,
    group_columns: Sequence[str],
) -> Corpus:
    """Read tables of texts and labels.

    Args:
        paths: The option and the file of each part. That of TRAIN may mark the other parts in a column.
    """
    columns, empty = defaultdict[str, list[Any]](list), list[str]()
    for part, (option, path) in paths.items():
        records, texts, labels = read_text_table(path, option, encoding, column, label)
        if labels is None or labels == texts:
            raise UserError(f"Which column of {path} has the classes? {records.describe_columns()} Set label=COLUMN.")
        if (names := [records.header[texts], records.header[labels]]) != ["text", "label"]:
            log.info(f"The texts of {path} are its column {names[0]}, and the labels are {names[1]}.")
        records, parts = records.split(part, paths)
        cells = records.texts(texts)
        filled = np.array(list(map(bool, cells)), bool)
        empty += map(records.locate, np.flatnonzero(~filled).tolist())
        records = records.keep(filled)
        columns["text"] += filter(None, cells)
        columns["part"] += parts[filled].tolist()
        places = {
            "label": labels,
            "superclass": records.find(HEADERS["superclass"].split()),
            "recording": records.find(["recording"], "recordings", recordings),
        }
        for name, place in places.items():
            if place is not None and (name == "label" or place != labels):
                columns[name] += records.words(place, required=True)
        for name in group_columns:
            place = records.find([name])
            columns[f"group {name}"] += [""] * len(records.rows) if place is None else records.words(place)

    skipped, count = skip_empty(empty, len(columns["text"])), len(columns["text"])
    if lacking := [name for name in ("superclass", "recording") if 0 < len(columns[name]) < count]:
        raise UserError(f"Only some of the tables have a column of each text's {lacking[0]}. Add it to all.")
    if superclasses is not None:
        classes = sorted(set(columns["label"]))
        parents = dict(zip(classes, read_superclasses(Path(superclasses).expanduser(), classes, encoding), strict=True))
        columns["superclass"] = [parents[name] for name in columns["label"]]
    source = TextSource(columns["text"])
    source.columns = {name: text_array(columns[f"group {name}"]) for name in group_columns}
    corpus = in_memory(source, columns["label"], columns["superclass"] or None, columns["recording"] or None)
    parts = np.array(columns["part"])
    return replace(corpus, parts=parts if parts.any() else None, skipped=skipped)


def skip_empty(places: Sequence[str], left: int) -> dict[str, str]:
    """Warn of the rows that are left out for an empty cell, and return them as a corpus's `skipped`."""
    if not left:
        raise UserError("No row has all its items. Check the columns, and fill them.")
    if places:
        warnings.warn(f"Left out {len(places):,} rows whose item is empty.\n  {first_few(places)}", stacklevel=2)
    return dict.fromkeys(places, "empty")
