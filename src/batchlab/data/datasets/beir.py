"""Datasets in BEIR's layout: a corpus, queries, and relevance judgements."""

import warnings
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from batchlab.data.corpus import PART_NAMES, Corpus, Items
from batchlab.data.formats.archives import is_archive, unpack
from batchlab.data.formats.item_lists import read_item_list
from batchlab.data.formats.records import Records, read_records
from batchlab.data.judgements import MISSING, Judgements
from batchlab.data.listing import existing_folder, locate
from batchlab.data.modalities.text import TextSource
from batchlab.errors import UserError, first_few, whole_number
from batchlab.models.tokenizer import DOCUMENT, QUERY

QRELS = (("queryid", "qid"), ("corpusid", "docid", "documentid"), ("score", "relevance"))


def beir(root: str | Path | None = None, max_negatives: int = 4, encoding: str | None = None) -> Corpus:
    """Read corpus.jsonl, queries.jsonl, and train.tsv, dev.tsv and test.tsv in qrels/, as far as those are there.

    Args:
        root: The folder, or its archive.
        max_negatives: The most documents with a score of 0 that a pair brings into a batch.
    """
    if root is None:
        raise UserError("No data is named. Set root=FOLDER, to a folder or a zip with corpus.jsonl in it.")
    top = unpack(Path(root).expanduser()) if is_archive(root) else existing_folder("root", root)
    if (corpus := locate(top, "corpus.jsonl")) is None:
        raise UserError(f"root={root} has no corpus.jsonl. Name a folder with that, queries.jsonl and qrels/.")
    files = [file for file in sorted(corpus.parent.glob("qrels/*.tsv")) if file.stem.lower() in PART_NAMES]
    if not files:
        raise UserError(f"root={root} has no qrels/train.tsv, dev.tsv or test.tsv. Add the judgements.")
    documents, queries = (_read_by_id(corpus.with_name(name), encoding) for name in (corpus.name, "queries.jsonl"))
    places, asked = {name: place for place, name in enumerate(documents)}, dict[str, int]()

    columns = []
    for file in files:
        query_ids, document_ids, grades = _read_qrels(file, encoding)
        if unknown := [name for name in dict.fromkeys(query_ids) if not queries.get(name)]:
            raise UserError(f"{file} has queries that queries.jsonl has no text for: {first_few(unknown)}. Add them.")
        found = np.array([places.get(name, MISSING) for name in document_ids])
        _check_missing([name for name in document_ids if name not in places], len(found), file)
        own = [asked.setdefault(name, len(places) + len(asked)) for name in query_ids]
        columns.append((own, found, grades, np.full(len(found), PART_NAMES[file.stem.lower()], np.int8)))
    left, right, grades, parts = map(np.concatenate, zip(*columns, strict=True))

    roles = np.repeat(np.array([DOCUMENT, QUERY], np.int8), [len(places), len(asked)])
    source, limit = (
        TextSource([*documents.values(), *map(queries.__getitem__, asked)], roles),
        whole_number("max_negatives", max_negatives, 0),
    )
    scored, sources = np.zeros(len(left), bool), np.full(len(left), "", object)
    judgements = Judgements(left, right, grades, scored, parts, sources, np.arange(len(places)), True, limit)
    return Corpus(Items.unlabelled(source, np.arange(len(source))), judgements=judgements)


def _read_by_id(path: Path, encoding: str | None) -> dict[str, str]:
    records, texts = read_item_list(path, "root", encoding)
    ids = records.words(_require(records, ["_id"]), required=True)
    if len(by_id := dict(zip(ids, texts, strict=True))) < len(set(zip(ids, texts, strict=True))):
        twice = (name for name, count in Counter(ids).items() if count > 1)
        raise UserError(f"{path} gives one id to several texts: {first_few(twice)}. Give each its own.")
    return by_id


def _read_qrels(path: Path, encoding: str | None) -> tuple[list[str], list[str], np.ndarray]:
    records = read_records(path, "root", "judgements", encoding, [name for names in QRELS for name in names])
    query, document, score = (_require(records, names) for names in QRELS)
    return records.words(query, required=True), records.words(document, required=True), records.numbers(score)


def _require(records: Records, names: Sequence[str]) -> int:
    if (place := records.find(names)) is None:
        wanted = "_id and text" if names == ["_id"] else "query-id, corpus-id and score"
        raise UserError(f"{records.path} needs the columns {wanted}. {records.describe_columns()}")
    return place


def _check_missing(ids: Sequence[str], total: int, path: Path) -> None:
    if 2 * len(ids) > total:
        raise UserError(f"The corpus lacks most documents of {path}, such as {first_few(ids)}. Check its ids.")
    if ids:
        warnings.warn(
            f"{len(ids):,} judgements of {path.name} name a document that the corpus lacks. None is trained on, and "
            f"each counts as never found, as in trec_eval.\n  {first_few(ids)}",
            stacklevel=2,
        )
