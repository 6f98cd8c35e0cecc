"""Reading the columns of `evaluation.groups` for held-out items."""

import warnings
from pathlib import Path

import numpy as np

from batchlab.data.corpus import EvaluationSet
from batchlab.data.formats.metadata import read_metadata
from batchlab.data.listing import nfc
from batchlab.data.settings import DataSettings
from batchlab.errors import UserError
from batchlab.labels import text_array


def read_group_column(items: EvaluationSet, name: str, settings: DataSettings) -> np.ndarray:
    """Return each item's value in a column: text, or a number where the modality measures it, such as a duration."""
    source, path = items.source, settings.metadata
    if (measured := source.modality.measure(name, source, items.indices)) is not None:
        return measured
    values = None
    if path is not None:
        classes = list(map(str, items.classes[items.labels].tolist()))
        names = [nfc(source.name(index)) for index in items.indices.tolist()]
        values = read_metadata(Path(path).expanduser(), name, (classes, names), settings.encoding)
    if values is None and name in source.columns:
        values = source.columns[name][items.indices].tolist()
    if values is None or not any(values):
        way_out = "Name a table that has that column: dataset.metadata=FILE." if path is None else f"Add it to {path}."
        raise UserError(f"evaluation.groups names {name}, and the {items.name} data has no such column. {way_out}")
    if unknown := values.count(""):
        warnings.warn(
            f"{unknown:,} of the {len(items):,} {items.name} items have no {name}, and are in no group.", stacklevel=2
        )
    return text_array(values)
