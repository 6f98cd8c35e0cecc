"""A dataset of Hugging Face's `datasets`, with a column of images, audio, vectors or texts."""

import hashlib
import sys
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

from batchlab.data.corpus import PART_NAMES, Corpus
from batchlab.data.datasets.tensors import in_memory
from batchlab.data.datasets.texts import skip_empty
from batchlab.data.encoded import KEY_BYTES, EncodedModality, EncodedSource, Packed, unreadable
from batchlab.data.formats.item_tables import HEADERS
from batchlab.data.formats.paths import is_item_name
from batchlab.data.formats.records import as_text
from batchlab.data.formats.table import simplify_heading
from batchlab.data.formats.text_tables import LABEL_HEADINGS, TEXT_HEADINGS
from batchlab.data.modalities.audio.modality import Audio
from batchlab.data.modalities.image.framing import Framing, ImageSize
from batchlab.data.modalities.image.modality import Images
from batchlab.data.modalities.text import TextSource
from batchlab.errors import UserError, first_few, first_line, install_hint
from batchlab.labels import JUNK

ROWS_AT_A_TIME = 64


def huggingface(
    path: str | Path | None = None,
    column: str | None = None,
    label: str | None = None,
    superclass: str | None = None,
    recordings: str | None = None,
    image_size: ImageSize = 64,
    channels: Literal[1, 3] = 3,
    zoom: float = 1,
    crop_size: ImageSize | None = None,
    crop_frames: int = 200,
    speeds: Sequence[float] = (1,),
    data: Any = None,
) -> Corpus:
    """Read a Hugging Face dataset, keeping its splits. See `image_folder` and `audio_folder` for the other options.

    Args:
        path: A folder that `save_to_disk` wrote.
        column: The column of the items, if there is more than one of images, audio, vectors or texts.
        label: The column of the classes, if its name does not tell. `superclass` and `recordings` name columns too.
        data: A `Dataset` or a `DatasetDict`, in place of `path`.
    """
    table, parts = _join_splits(_load_from_disk(path) if data is None else data)
    kinds = {name: kind for name, feature in table.features.items() if (kind := _classify_feature(feature))}
    encoded, vectors = ([name for name in kinds if kinds[name] in own] for own in (("image", "audio"), ("vectors",)))
    named = [name for name in kinds if name != label and simplify_heading(name) in TEXT_HEADINGS]
    column = _choose_column(table, "column", column, encoded or vectors or named)
    if column not in kinds:
        raise UserError(f"column={column} holds no images, audio, vectors or texts. Cast it to Image() or Audio().")
    known = [name for name in table.column_names if simplify_heading(name) in (*HEADERS["label"].split(), "labels")]
    classes = [name for name, feature in table.features.items() if hasattr(feature, "int2str")]
    topics = [name for name in table.column_names if simplify_heading(name) in LABEL_HEADINGS and name != column]
    label = _choose_column(table, "label", label, known or classes or topics * (kinds[column] == "texts"))
    columns = {"label": label, "superclass": superclass, "recordings": recordings}
    labels = [name and _read_labels(table, _choose_column(table, key, name, [])) for key, name in columns.items()]

    x: Any
    if kinds[column] == "texts":
        x = list(map(as_text, table.select_columns(column).with_format("arrow")[:][column].to_pylist()))
        if all(map(is_item_name, x)):
            raise UserError(f"column={column} holds paths. Cast it to Image() or Audio().")
        filled = np.array(list(map(bool, x)))
        skipped = skip_empty([f"{column}[{row}]" for row in np.flatnonzero(~filled)], filled.sum())
        corpus = replace(in_memory(TextSource(x), labels[0], labels[1], labels[2]), parts=parts, skipped=skipped)
        return corpus.subset(filled) if skipped else corpus
    if kinds[column] == "vectors":
        x = table.select_columns(column).with_format("numpy")[:][column]
        if x.dtype == object:
            raise UserError(f"The rows of column={column} differ in length, or some are missing. Make them equal.")
    else:
        is_audio = kinds[column] == "audio"
        modality = Audio(crop_frames, speeds) if is_audio else Images(Framing(image_size, zoom, crop_size), channels)
        x = ColumnSource(table, column, modality)
    return replace(in_memory(x, labels[0], labels[1], labels[2]), parts=parts)


def is_huggingface(data: object) -> bool:
    datasets = sys.modules.get("datasets")
    kinds = ("Dataset", "DatasetDict", "IterableDataset", "IterableDatasetDict")
    return isinstance(data, tuple(getattr(datasets, name) for name in kinds if hasattr(datasets, name)))


class ColumnSource(EncodedSource):
    """A column whose cells hold a file's bytes or its path. batchlab decodes them as it does any file."""

    def __init__(self, table: Any, column: str, modality: EncodedModality) -> None:
        self.modality, self._column = modality, column
        self._table = table.select_columns(column).with_format("arrow")
        self.roots = [Path("huggingface", self.fingerprint(np.arange(len(table))).hex())]

    def __len__(self) -> int:
        return len(self._table)

    def name(self, index: int) -> str:
        return self._name_entry(index, self._read_entries(index, index + 1)[0])

    def content(self, index: int) -> Packed:
        entry = self._read_entries(index, index + 1)[0]
        name = self._name_entry(index, entry)
        try:
            return Packed(_read_bytes(entry), name, Path((entry.get("path") or "").partition("::")[0]).suffix)
        except OSError as error:
            raise unreadable(Packed(b"", name), "a file", first_line(error)) from error

    def keys(self, indices: np.ndarray) -> np.ndarray:
        return self._keys[indices]

    def fingerprint(self, indices: np.ndarray) -> bytes:
        return hashlib.sha256(self._keys[indices].tobytes()).digest()

    @cached_property
    def _keys(self) -> np.ndarray:
        """A digest of each item's bytes. An unreadable item has zeros, and decoding reports it."""
        keys = np.zeros(len(self), f"S{KEY_BYTES}")
        for first in range(0, len(self), ROWS_AT_A_TIME):
            for index, entry in enumerate(self._read_entries(first, first + ROWS_AT_A_TIME), first):
                with suppress(OSError):
                    keys[index] = hashlib.blake2b(_read_bytes(entry), digest_size=KEY_BYTES).digest()
        return keys

    def _name_entry(self, index: int, entry: Mapping[str, Any]) -> str:
        return f"{self._column}[{index}]" + (f" ({Path(path).name})" if (path := entry.get("path")) else "")

    def _read_entries(self, start: int, stop: int) -> list[Mapping[str, Any]]:
        return [entry or {} for entry in self._table[start:stop][self._column].to_pylist()]


def _read_bytes(entry: Mapping[str, Any]) -> bytes:
    if entry.get("bytes") is not None:
        return bytes(entry["bytes"])
    if not entry.get("path"):
        raise OSError("it is missing")
    # Only local files and members of local archives are read, so a dataset can't cause a network request.
    member, chained, archive = entry["path"].partition("::")
    if chained and member.startswith("zip://"):
        try:
            with zipfile.ZipFile(archive) as file:
                return file.read(member.removeprefix("zip://"))
        except (zipfile.BadZipFile, KeyError) as error:
            raise OSError(first_line(error)) from error
    return Path(entry["path"]).read_bytes()


def _load_from_disk(path: str | Path | None) -> Any:
    if path is None:
        raise UserError("No data is named. Set path=FOLDER, or in Python pass the dataset: batchlab.train(data=...).")
    try:
        from datasets import load_from_disk
    except ImportError as error:
        raise UserError(f"This data needs datasets. {install_hint('huggingface')}") from error
    try:
        return load_from_disk(str(Path(path).expanduser().absolute()))
    except (OSError, ValueError, KeyError) as error:
        raise UserError(f"path={path} can't be read ({first_line(error)}). Name a folder of save_to_disk.") from error


def _join_splits(data: Any) -> tuple[Any, np.ndarray | None]:
    """Join the splits into one dataset, and return it with each item's part if there were several."""
    from datasets import Dataset, concatenate_datasets

    splits = dict(data) if isinstance(data, Mapping) else {"train": data}
    if not all(isinstance(split, Dataset) for split in splits.values()):
        raise UserError("A sampler needs every label at the start. Load the dataset without streaming.")
    if not sum(map(len, splits.values())):
        raise UserError("The dataset has no rows. Give it some.")
    if len(splits) == 1:
        return next(iter(splits.values())), None
    if unknown := [name for name in splits if str(name).lower() not in PART_NAMES]:
        raise UserError(
            f"The splits {first_few(unknown)} are not train, validation or test. Rename them, or drop them."
        )
    parts = np.repeat([PART_NAMES[str(name).lower()] for name in splits], list(map(len, splits.values())))
    try:
        return concatenate_datasets(list(splits.values())), parts
    except ValueError as error:
        raise UserError(f"The splits have different features ({first_line(error)}). Cast them to the same.") from error


def _classify_feature(feature: Any) -> str | None:
    name, inner = type(feature).__name__, getattr(feature, "feature", None)
    if name in ("Image", "Audio"):
        return name.lower()
    if name == "Value" and feature.dtype.endswith("string"):
        return "texts"
    return "vectors" if str(getattr(inner, "dtype", "")).startswith(("float", "int")) else None


def _choose_column(table: Any, option: str, given: str | None, candidates: Sequence[str]) -> str:
    if given is None and len(candidates) == 1:
        return candidates[0]
    if given is not None and given in table.column_names:
        return given
    content = "items" if option == "column" else "classes"
    fault = f"There is no column {given}." if given else f"It is not clear which column has the {content}."
    example = next(iter(candidates), "COLUMN")
    raise UserError(f"{fault} The dataset has {first_few(table.column_names, 12)}. Name one: {option}={example}.")


def _read_labels(table: Any, column: str) -> np.ndarray:
    """Return a column's labels. A `ClassLabel` gives its names, or -1 where a label is withheld."""
    values, feature = table.select_columns(column).with_format("arrow")[:][column].to_pylist(), table.features[column]
    names = getattr(feature, "names", None)
    if missing := [row for row, value in enumerate(values) if value is None]:
        raise UserError(
            f"{len(missing):,} rows have no {column}: {first_few(missing)}. Filter them out, or drop their split."
        )
    return np.array(values if names is None else [names[value] if value >= 0 else JUNK for value in values])
