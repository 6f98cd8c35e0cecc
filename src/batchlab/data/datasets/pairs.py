"""Datasets of pairs of texts, files or arrays."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from batchlab.data.corpus import PART_NAMES, TEST, TRAIN, VALIDATION, Corpus, Items
from batchlab.data.datasets.texts import skip_empty
from batchlab.data.files import FileSource
from batchlab.data.formats.item_lists import read_item_list
from batchlab.data.formats.pair_tables import KNOWN, Cell, Pair, read_pairs
from batchlab.data.formats.paths import FileFinder, is_image_name, is_item_name
from batchlab.data.formats.records import Records, read_records
from batchlab.data.judgements import Judgements
from batchlab.data.modalities.arrays import ArraySource
from batchlab.data.modalities.audio.modality import Audio
from batchlab.data.modalities.image.framing import Framing, ImageSize
from batchlab.data.modalities.image.modality import Images
from batchlab.data.modalities.text import TextSource
from batchlab.data.source import Source
from batchlab.errors import UserError, first_few, whole_number
from batchlab.labels import as_array
from batchlab.models.tokenizer import DOCUMENT, QUERY, TEXT
from batchlab.system.tensors import read_tensors

ARRAY_SUFFIXES = (".npz", ".pt", ".pth", ".safetensors")


def pairs(
    path: str | Path | None = None,
    test_path: str | Path | None = None,
    validation: str | Path | None = None,
    corpus: str | Path | None = None,
    root: str | Path | None = None,
    query: str | None = None,
    positive: str | None = None,
    max_negatives: int = 4,
    image_size: ImageSize = 64,
    channels: Literal[1, 3] = 3,
    zoom: float = 1,
    crop_size: ImageSize | None = None,
    crop_frames: int = 200,
    encoding: str | None = None,
    data: Any = None,
) -> Corpus:
    """Read tables of query, positive and perhaps negative and source, or of two items and a score.

    An item is a text, a vector, or the path of an image or an audio file.

    Args:
        path: A table, or a file of arrays with those names. `test_path` and `validation` name others.
        corpus: Further documents to search among.
        root: The folder that paths start from. By default the table's own.
        query: The column of the queries, if its name does not tell. `positive` is that of their matches.
        max_negatives: The most given negatives that a pair brings into a batch. They are drawn anew each time.
        data: A Hugging Face `Dataset` or `DatasetDict`, in place of `path`.
    """
    named = {TRAIN: ("path", path), VALIDATION: ("validation", validation), TEST: ("test_path", test_path)}
    files = {part: _read(file, option, encoding) for part, (option, file) in named.items() if file is not None}
    tables = [*files.items(), *([] if data is None else _split_tables(data))]
    if not tables:
        raise UserError("No data is named. Set path=FILE, to a table with columns called query and positive.")
    found, empty, homes = list[Pair](), list[str](), dict[Cell, Path]()
    for part, records in tables:
        found += (own := list(read_pairs(*records.split(part, files), query, positive, empty)))
        homes |= dict.fromkeys((cell for row in own for cell in row[:2]), records.path.parent)
    skipped, others = skip_empty(empty, len(found)), list[Cell]()
    if corpus is not None:
        others = _read_corpus(listed := Path(corpus).expanduser(), encoding)
        homes = dict.fromkeys(others, listed.parent) | homes
    homes = homes if root is None else dict.fromkeys(homes, Path(root).expanduser())

    images, audio = Images(Framing(image_size, zoom, crop_size), channels), Audio(crop_frames)
    source, judgements = _index_items(found, others, homes, images, audio)
    kind = source.modality.name
    if (source.modality is not images and images != Images(Framing(64), 3)) or (kind != "audio" and crop_frames != 200):
        raise UserError(f"The pairs are {kind}. Leave out the keys for other data, such as image_size or crop_frames.")
    if root is not None and not isinstance(source, FileSource):
        raise UserError(f"The pairs are {kind}, and not paths. Leave root={root} out.")
    judgements = replace(judgements, max_negatives=whole_number("max_negatives", max_negatives, minimum=0))
    return Corpus(Items.unlabelled(source, np.arange(len(source))), skipped=skipped, judgements=judgements)


def _index_items(
    found: Sequence[Pair], others: Sequence[Cell], homes: Mapping[Cell, Path], images: Images, audio: Audio
) -> tuple[Source, Judgements]:
    """Return a source of the distinct items, and the judgements by their indices in it.

    Args:
        others: The further documents.
        homes: For every item, the folder that it starts from if it is a path.
    """
    are_texts, numbers = _are_texts(list(homes)), dict[tuple[Any, int], int]()

    def number(cell: Cell, role: int, scored: bool = False) -> int:
        """A text is an item for each of its roles, as their prompts may differ."""
        return numbers.setdefault((cell, role if are_texts and not scored else TEXT), len(numbers))

    queries = [number(row.query, QUERY, row.scored) for row in found]
    documents = [number(row.document, DOCUMENT, row.scored) for row in found]
    corpus = [number(cell, DOCUMENT) for cell in others]
    cells, places = [cell for cell, _ in numbers], np.arange(len(numbers))
    source: Source
    if are_texts:
        source = TextSource(cells, np.array([role for _, role in numbers], np.int8))
    elif isinstance(cells[0], tuple):
        source = ArraySource(_stack_vectors(cells))
    else:
        source, places = _find_files(
            cells, [homes[cell] for cell in cells], images if is_image_name(cells[0]) else audio
        )

    grades, scored = np.array([row.grade for row in found], float), np.array([row.scored for row in found])
    parts, sources = np.array([row.part for row in found], np.int8), np.array([row.source for row in found], object)
    if len(np.intersect1d(parts[scored], parts[~scored])):
        raise UserError("A part has both scored pairs and pairs of a search. Give each part one kind.")
    return source, Judgements(places[queries], places[documents], grades, scored, parts, sources, places[corpus])


def _read(file: str | Path, option: str, encoding: str | None) -> Records:
    if (path := Path(file).expanduser()).suffix.lower() not in ARRAY_SUFFIXES:
        return read_records(path, option, "a table with columns called query and positive", encoding, KNOWN)
    arrays = read_tensors(path)
    if not isinstance(arrays, Mapping) or len({as_array(each).shape[:1] for each in arrays.values()}) != 1:
        raise UserError(f"{path} must hold arrays of one length. Use numpy.savez(path, query=..., positive=...).")
    return _as_records(path, {name: as_array(each).tolist() for name, each in arrays.items()})


def _as_records(path: Path, columns: Mapping[str, Sequence[Any]]) -> Records:
    return Records(path, list(map(str, columns)), list(enumerate(zip(*columns.values(), strict=True), 1)))


def _split_tables(data: Any) -> list[tuple[int, Records]]:
    splits = dict(data) if isinstance(data, Mapping) else {"train": data}
    if unknown := [name for name in splits if str(name).lower() not in PART_NAMES]:
        raise UserError(f"The splits {first_few(unknown)} are not train, validation or test. Rename or drop them.")
    return [
        (PART_NAMES[str(name).lower()] if len(splits) > 1 else TRAIN, _as_records(Path(str(name)), split.to_dict()))
        for name, split in splits.items()
    ]


def _read_corpus(path: Path, encoding: str | None) -> list[Cell]:
    if path.suffix.lower() not in (".npy", *ARRAY_SUFFIXES):
        return list(filter(None, read_item_list(path, "corpus", encoding)[1]))
    arrays = read_tensors(path)
    if (x := arrays.get("x") if isinstance(arrays, Mapping) else arrays) is None or as_array(x).ndim != 2:
        raise UserError(f"{path} must hold the documents' vectors as x. Use numpy.savez(path, x=x).")
    return list(map(tuple, as_array(x).tolist()))


def _are_texts(cells: Sequence[Cell]) -> bool:
    """Return False for vectors and for paths. A few texts may end like a file's name, but not a third of them."""
    kinds = list(map(_kind_of, cells))
    counts = Counter(kinds)
    if counts["text"] > 2 / 3 * len(cells) and not counts["vector"]:
        return True
    if len(counts) > 1:
        examples = (f"the {kind} {str(cells[kinds.index(kind)])[:60]!r}" for kind in counts)
        raise UserError(f"The pairs mix {' and '.join(examples)}. One model embeds both sides, so keep to one kind.")
    return False


def _kind_of(cell: Cell) -> str:
    if not isinstance(cell, str):
        return "vector"
    return "text" if not is_item_name(cell) else "image" if is_image_name(cell) else "audio file"


def _stack_vectors(cells: Sequence[tuple[float, ...]]) -> np.ndarray:
    if len(lengths := set(map(len, cells))) > 1:
        raise UserError(f"The vectors have the lengths {first_few(sorted(lengths))}. Make them equal.")
    return np.array(cells, np.float32)


def _find_files(
    cells: Sequence[str], folders: Sequence[Path], modality: Images | Audio
) -> tuple[FileSource, np.ndarray]:
    """Return a source of the files, and each cell's index in it."""
    finder, by_folder = FileFinder(), dict[Path, dict[int, str]]()
    for place, (cell, folder) in enumerate(zip(cells, map(Path.absolute, folders), strict=True)):
        if (found := finder.find(folder, cell)) is None:
            raise UserError(f"{cell} is not in {folder}. Correct the path, or set root=FOLDER.")
        name = Path(found).relative_to(folder).as_posix() if Path(found).is_relative_to(folder) else found
        by_folder.setdefault(folder, {})[place] = name
    listing = [(folder, list(names.values())) for folder, names in by_folder.items()]
    return FileSource(listing, modality), np.argsort([place for names in by_folder.values() for place in names])
