"""Which documents match which queries, in data that has pairs and no classes."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

MISSING = -1
"""The index of a judged document that the corpus lacks. It counts as relevant, and is never found."""
COLUMNS = ("queries", "documents", "grades", "scored", "parts", "sources")


@dataclass(frozen=True, eq=False)
class Judgements:
    """A row for each judged pair of a query and a document, both given by their index in one source.

    Args:
        grades: Above 0 for a match, and otherwise a given negative. In a `scored` row, any measure of similarity.
        parts: TRAIN, VALIDATION or TEST.
        sources: The name of the collection that each row is from, or "".
        corpus: Further documents to search among.
        has_ids: True if documents with the same contents are still scored apart, as a benchmark's are.
        max_negatives: The most given negatives that a pair brings into a batch.
    """

    queries: np.ndarray
    documents: np.ndarray
    grades: np.ndarray
    scored: np.ndarray
    parts: np.ndarray
    sources: np.ndarray
    corpus: np.ndarray = field(default_factory=partial(np.zeros, 0, np.int64))
    has_ids: bool = False
    max_negatives: int = 4

    def __len__(self) -> int:
        return len(self.queries)

    @property
    def is_pair(self) -> np.ndarray:
        """A mask of the rows that are a match or have a score."""
        return self.scored | (self.grades > 0)

    def take(self, rows: np.ndarray) -> "Judgements":
        return replace(self, **{name: getattr(self, name)[rows] for name in COLUMNS})
