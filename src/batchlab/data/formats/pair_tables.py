"""Tables of pairs: a query with its positives and negatives, or two items with a score."""

import logging
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from batchlab.data.formats.records import Records, as_text
from batchlab.data.formats.table import simplify_heading
from batchlab.errors import UserError

log = logging.getLogger(__name__)

STEMS = (
    "sentence",
    "text",
    "question",
    "sent",
    "image",
    "img",
    "path",
    "file",
    "audio",
    "wav",
    "item",
    "title",
    "name",
)
QUERIES = ("query", "queries", "anchor", "question", "claim", "q", "left", "prompt", "input", "src")
POSITIVES = ("positive", "positives", "pos", "positivepassages", "positivedoc", "positivedocument", "positivetext")
DOCUMENTS = ("document", "doc", "passage", "answer", "context", "response", "right", "target", "output", "tgt", "text")
NEGATIVE = re.compile(r"(hard)?neg(atives?)?(passages?|doc(ument)?s?|text)?\d*")
SCORES = ("score", "similarity", "similarityscore", "relatednessscore", "relevance")
FLAGS = ("label", "labels", "isduplicate", "duplicate", "ismatch", "match", "same")
SOURCES = ("source", "dataset")
FIRSTS, SECONDS = ([f"{stem}{mark}" for stem in STEMS for mark in marks] for marks in ("1a", "2b"))
KNOWN = (*QUERIES, *POSITIVES, *DOCUMENTS, *FIRSTS, *SECONDS, *SCORES, "negative")
Cell = str | tuple[float, ...]
"""A text or a path, or a vector."""


class Pair(NamedTuple):
    query: Cell
    document: Cell
    grade: float
    scored: bool
    part: int
    source: str


class PairColumns(NamedTuple):
    query: int
    positive: int
    negatives: list[int]
    score: int | None


def read_pairs(
    records: Records, parts: np.ndarray, query: str | None, positive: str | None, empty: list[str]
) -> Iterator[Pair]:
    """Yield a table's judgements, given each row's part. Add to `empty` the place of each row that lacks an item."""
    columns, count, source = _find_columns(records, query, positive), len(records.rows), records.find(SOURCES)
    sources = [""] * count if source is None or source in columns[:2] else records.words(source, required=True)
    scores = None if columns.score is None else records.numbers(columns.score).tolist()
    sides = [records.values(place) for place in (columns.query, columns.positive, *columns.negatives)]
    for row, (own, *cells) in enumerate(zip(parts.tolist(), *sides, strict=True)):
        queries, positives, *negatives = map(_items_in, cells)
        if not (queries and positives):
            empty.append(records.locate(row))
        elif len(queries) > 1 or (scores and len(positives) > 1):
            raise records.error(row, "several items where one belongs. Give each a row")
        else:
            for document in positives:
                yield Pair(queries[0], document, scores[row] if scores else 1, bool(scores), own, sources[row])
            for document in (each for column in negatives for each in column):
                yield Pair(queries[0], document, 0, False, own, sources[row])


def join_title(title: str, text: str) -> str:
    """Return a document as BEIR embeds it."""
    return f"{title} {text}".strip()


def _items_in(value: Any) -> list[Cell]:
    if isinstance(value, dict) and "text" in value:
        value = join_title(as_text(value.get("title")), as_text(value["text"]))
    if not isinstance(value, list):
        return [text] if (text := as_text(value)) else []
    if value and isinstance(value[0], int | float):
        return [tuple(value)]
    return [item for each in value for item in _items_in(each)]


def _find_columns(records: Records, query: str | None, positive: str | None) -> PairColumns:
    first = records.find([*FIRSTS, *QUERIES], "query", query)
    second = records.find([*POSITIVES, *SECONDS, *DOCUMENTS], "positive", positive)
    if first is None or second is None or first == second:
        raise UserError(
            f"Which columns of {records.path} hold the pairs? {records.describe_columns()} Give it a header with "
            "query and positive, or name them: query=COLUMN positive=COLUMN."
        )
    words, header = list(map(simplify_heading, records.header)), records.header
    negatives = [place for place, word in enumerate(words) if NEGATIVE.fullmatch(word) and place not in (first, second)]
    score = None if negatives else _find_score(records, names_positives=words[second] in POSITIVES)
    used = [header[place] for place in (first, second, *negatives, *([] if score is None else [score]))]
    if used[:2] != ["query", "positive"]:
        log.info(
            f"The {'pairs' if score is None else 'scored pairs'} of {records.path} are its columns {', '.join(used)}."
        )
    return PairColumns(first, second, negatives, score)


def _find_score(records: Records, names_positives: bool) -> int | None:
    """Return the column of scores. One called label counts only if it says yes or no, since it may name classes.

    Args:
        names_positives: The header calls the documents positives. Only a column that denies a match counts then.
    """
    score = records.find(SCORES)
    if (place := records.find(FLAGS) if score is None else score) is None:
        return None
    values = {word.lower().removesuffix(".0") for word in records.words(place)}
    is_flag = values <= {"0", "1", "true", "false"}
    if names_positives or values <= {"1", "true"}:
        return place if is_flag and values & {"0", "false"} else None
    if score is None and not is_flag:
        raise UserError(
            f"The column {records.header[place]} of {records.path} has other values than 0 and 1. If higher means more "
            "alike, call it score. If every row is a match, remove it."
        )
    return place
