"""The parts of data that has pairs: those to train on, and a held-out search or list of scores."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from batchlab.data.corpus import EvaluationSet, Items, Relation
from batchlab.data.judgements import MISSING, Judgements
from batchlab.labels import encode
from batchlab.seeding import Purpose, stream

POSITIVE, IGNORED, NEGATIVE = 1, 0, -1


@dataclass(frozen=True, eq=False, kw_only=True)
class PairItems(Items):
    """Training pairs. A sampler draws pairs: `indices` are their queries, and each distinct query is a class.

    Args:
        pairs: The judgement of each pair, and `negatives` those of the given negatives, sorted by query.
        copies: For each item of the source, a number that it shares with its copies.
    """

    pairs: Judgements
    negatives: Judgements
    copies: np.ndarray

    @classmethod
    def of(cls, items: Items, rows: Judgements, copies: np.ndarray) -> "PairItems":
        pairs, negatives = rows.take(rows.is_pair), rows.take(~rows.is_pair)
        negatives = negatives.take(negatives.queries.argsort(kind="stable"))
        queries, labels = encode(pairs.queries)
        return cls(items.source, pairs.queries, labels, queries, pairs=pairs, negatives=negatives, copies=copies)

    @property
    def relation(self) -> Relation:
        return "scores" if self.pairs.scored[0] else "pairs"

    @property
    def members(self) -> Items:
        return Items.unlabelled(
            self.source, np.unique(np.r_[self.indices, self.pairs.documents, self.negatives.documents])
        )

    def batch(self, chosen: np.ndarray, seed: int, step: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the queries, then their positives, then given negatives, with the labels that their loss gets.

        Scored pairs have their scores as labels. Otherwise the labels are [queries, documents]: POSITIVE for a query's
        own positive, IGNORED for its other known positives, its own copies and repeated documents, and else NEGATIVE.
        """
        queries, documents = self.indices[chosen], self.pairs.documents[chosen]
        if self.relation == "scores":
            return np.r_[queries, documents], self.pairs.grades[chosen].astype(np.float32)
        documents = np.r_[documents, self._draw_negatives(np.unique(queries), stream(seed, Purpose.NEGATIVES, step))]
        asking, asked = self.copies[queries], self.copies[documents]
        ignored = self._matches[asking][:, asked].toarray() | (asking[:, None] == asked)
        ignored[:, np.setdiff1d(np.arange(len(asked)), np.unique(asked, return_index=True)[1])] = True
        labels = np.where(ignored, IGNORED, NEGATIVE).astype(np.int8)
        np.fill_diagonal(labels, POSITIVE)
        return np.r_[queries, documents], labels

    def summary(self) -> str:
        if self.relation == "scores":
            return f"{len(self):,} scored pairs"
        negatives = f", {len(self.negatives):,} given negatives" * bool(self.negatives)
        return f"{len(self):,} pairs, {len(self.classes):,} queries{negatives}"

    @cached_property
    def _matches(self) -> Any:
        """A sparse matrix of the groups of copies that are known to match, in either direction."""
        from scipy.sparse import csr_array

        sides, size = (self.copies[self.indices], self.copies[self.pairs.documents]), self.copies.max() + 1
        return csr_array((np.ones(2 * len(self), bool), (np.r_[sides], np.r_[sides[::-1]])), (size, size))

    def _draw_negatives(self, queries: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        starts, ends = (self.negatives.queries.searchsorted(queries, side) for side in ("left", "right"))
        spans = zip(starts[ends > starts], ends[ends > starts], strict=True)
        drawn = [start + rng.permutation(end - start)[: self.pairs.max_negatives] for start, end in spans]
        return self.negatives.documents[np.concatenate([np.zeros(0, int), *drawn])]


@dataclass(frozen=True, eq=False, kw_only=True)
class PairSet(EvaluationSet):
    """Held-out queries and documents. Every index in `judged` is a place in this set.

    Args:
        judged: The matches or the scored pairs. Its `corpus` is all the documents to search among.
        copies: For each item, a number that it shares with its copies.
    """

    judged: Judgements
    copies: np.ndarray

    @classmethod
    def among(cls, items: Items, name: str, rows: Judgements, copies: np.ndarray) -> "PairSet":
        """Return the set of these judgements, which searches among their documents and their `corpus`."""
        documents = np.setdiff1d(np.r_[rows.documents, rows.corpus], MISSING)
        indices, rows = np.union1d(rows.queries, documents), rows.take(rows.is_pair)
        found = np.where(rows.documents == MISSING, MISSING, indices.searchsorted(rows.documents))
        queries, corpus = indices.searchsorted(rows.queries), indices.searchsorted(documents)
        judged = replace(rows, queries=queries, documents=found, corpus=corpus)
        return cls(**vars(Items.unlabelled(items.source, indices)), name=name, judged=judged, copies=copies[indices])

    @property
    def relation(self) -> Relation:
        return "scores" if self.judged.scored[0] else "pairs"

    def count(self) -> dict[str, int]:
        return {"items": len(self), "classes": len(np.unique(self.judged.queries))}

    def summary(self) -> str:
        if self.relation == "scores":
            return f"{len(self.judged):,} scored pairs"
        return f"{self.count()['classes']:,} queries among {len(self.judged.corpus):,} documents"
