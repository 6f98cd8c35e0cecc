"""From `evaluation.groups` to what each of those columns says of each held-out item."""

import warnings
from pathlib import Path
from typing import cast

import numpy as np

from batchlab.config.validate import Config
from batchlab.data.corpus import EvaluationSet
from batchlab.data.encoded import EncodedSource
from batchlab.data.formats.metadata import read_metadata
from batchlab.data.listing import nfc
from batchlab.errors import UserError
from batchlab.labels import text_array
from batchlab.speech import RATE


def build_groups(config: Config, items: EvaluationSet) -> dict[str, np.ndarray]:
    """Each is text, but for the clips' durations, which are seconds."""
    return {name: _values(config, items, name) for name in config.evaluation.groups}


def _values(config: Config, items: EvaluationSet, name: str) -> np.ndarray:
    source, rows, path = items.source, items.rows.tolist(), config.data.metadata
    if name == "duration" and source.modality.name == "audio":
        return np.array([_seconds(cast(EncodedSource, source), row) for row in rows])
    values = None
    if path is not None:
        keys = list(map(str, items.classes[items.labels].tolist())), [nfc(source.name(row)) for row in rows]
        values = read_metadata(Path(path).expanduser(), name, keys, config.values["dataset"].get("encoding"))
    if values is None and name in source.columns:
        values = source.columns[name][items.rows].tolist()
    if values is None or not any(values):
        way_out = "Name a table that has that column: dataset.metadata=FILE." if path is None else f"Add it to {path}."
        raise UserError(f"evaluation.groups names {name}, and the {items.name} data has no such column. {way_out}")
    if unknown := values.count(""):
        warnings.warn(
            f"{unknown:,} of the {len(items):,} {items.name} items have no {name}, and are in no group.", stacklevel=2
        )
    return text_array(values)


def _seconds(source: EncodedSource, row: int) -> float:
    cached = source.cached_bytes(row)
    return (source.decode(row) if cached is None else cached).nbytes / 2 / RATE
