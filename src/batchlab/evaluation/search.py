"""The metrics of a search over a whole corpus, as trec_eval defines them, in bounded memory."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from batchlab.samplers.arrays import run_starts, spans

DEPTH = 10
QUERIES_AT_A_TIME, DOCUMENTS_AT_A_TIME = 1024, 8192


class Relevant(NamedTuple):
    """Each match of a query and a document, by their rows, and its gain. A document of -1 is not in the corpus."""

    queries: np.ndarray
    documents: np.ndarray
    gains: np.ndarray


def search_keys(recall_at: Sequence[int]) -> list[str]:
    return [f"ndcg_at_{DEPTH}", f"mrr_at_{DEPTH}", "precision_at_1", *(f"recall_at_{k}" for k in recall_at)]


def search_metrics(
    queries: torch.Tensor,
    documents: torch.Tensor,
    relevant: Relevant,
    recall_at: Sequence[int],
    ignored: tuple[np.ndarray, np.ndarray] = (np.zeros(0, int), np.zeros(0, int)),
) -> dict[str, np.ndarray]:
    """Return each query's metrics, from unit vectors. Every query needs a match. A tie ranks the worse document first.

    Args:
        ignored: Pairs of a query and a document that are not ranked, unless they are relevant.
    """
    scores, ahead = _rank(queries, documents, relevant, ignored, max([DEPTH, *recall_at]))
    counts = np.bincount(relevant.queries)
    among_own = spans(np.zeros_like(counts), counts)
    order = np.lexsort((relevant.gains, -scores, relevant.queries))
    owners, gains = relevant.queries[order], relevant.gains[order]
    ranks = np.where(np.isfinite(scores[order]), ahead[order] + among_own + 1, np.inf)
    best_gains = relevant.gains[np.lexsort((-relevant.gains, relevant.queries))]

    def discounted(values: np.ndarray, places: np.ndarray) -> np.ndarray:
        return np.bincount(owners, values * (places <= DEPTH) / np.log2(places + 1))

    first = ranks[run_starts(counts)]
    values = [
        discounted(gains, ranks) / discounted(best_gains, among_own + 1),
        (first <= DEPTH) / first,
        1.0 * (first == 1),
    ]
    values += [np.bincount(owners, ranks <= k) / counts for k in recall_at]
    return dict(zip(search_keys(recall_at), values, strict=True))


def _rank(
    queries: torch.Tensor,
    documents: torch.Tensor,
    relevant: Relevant,
    ignored: tuple[np.ndarray, np.ndarray],
    depth: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each match's cosine, and the number of irrelevant documents that are as near, counted up to `depth`."""
    scores, ahead = np.full(len(relevant.queries), -np.inf, np.float32), np.zeros(len(relevant.queries), int)
    for first in range(0, len(queries), QUERIES_AT_A_TIME):
        block = queries[first : first + QUERIES_AT_A_TIME]
        own, skipped = (
            np.flatnonzero((first <= each) & (each < first + len(block))) for each in (relevant[0], ignored[0])
        )
        nearest = torch.zeros(len(block), 0)
        for start in range(0, len(documents), DOCUMENTS_AT_A_TIME):
            tile = block @ documents[start : start + DOCUMENTS_AT_A_TIME].T
            cosines, end = tile.numpy(), start + tile.shape[1]
            for rows, (left, right) in ((own, relevant[:2]), (skipped, ignored)):
                inside = rows[(start <= right[rows]) & (right[rows] < end)]
                places = left[inside] - first, right[inside] - start
                if rows is own:
                    scores[inside] = cosines[places]
                cosines[places] = -np.inf
            nearest = torch.cat([nearest, tile.topk(min(depth, tile.shape[1])).values], dim=1)
            nearest = nearest.topk(min(depth, nearest.shape[1])).values
        ahead[own] = (nearest.numpy()[relevant.queries[own] - first] >= scores[own, None]).sum(axis=1)
    return scores, ahead
