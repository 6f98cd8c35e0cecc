"""How well each item finds the others of its class."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from batchlab.errors import UserError, whole_number
from batchlab.evaluation.neighbours import neighbours
from batchlab.evaluation.resampling import Ratio
from batchlab.evaluation.vectors import unit_vectors
from batchlab.labels import Labels
from batchlab.samplers.classes import ClassIndex


def retrieval_metrics(embeddings: Any, labels: Labels, recall_at: Sequence[int] = (1, 5, 10)) -> dict[str, float]:
    """Precision@1, recall@K, R-precision and MAP@R, with every item as a query against all the others.

    Items are ranked by cosine. On a tie the item of another class comes first, so that the figures do not
    depend on the items' order and a collapsed model scores 0. An item alone in its class is no query, but
    others can wrongly retrieve it. Recall@K is the share of queries with a match among their first K.
    """
    return {name: ratio.value for name, ratio in retrieval_by_class(embeddings, labels, recall_at).items()}


def retrieval_by_class(embeddings: Any, labels: Labels, recall_at: Sequence[int]) -> dict[str, Ratio]:
    """Each metric as its sum over a class's queries, and their number."""
    index = ClassIndex.of(labels)
    order = torch.from_numpy(index.members.astype(np.int64))
    unit = unit_vectors(embeddings, len(order))[order]
    if index.sizes.max() < 2:
        raise UserError("No class has two items, so there is nothing to retrieve. Add items to the classes.")

    deepest = max((whole_number("recall_at", k) for k in recall_at), default=1)
    keys = retrieval_keys(recall_at)
    totals = torch.zeros(len(index.sizes), len(keys), dtype=torch.float64)
    classes = torch.from_numpy(index.codes)[order]
    for queries, matches, impostors in neighbours(unit, index.sizes, deepest):
        # [queries, matches]: ranks from 1, which are exact as far as any metric looks.
        places = torch.arange(1, matches.shape[1] + 1, dtype=torch.float64)
        ranks = places + torch.searchsorted(-impostors, -matches, right=True)
        relevant = torch.from_numpy(index.sizes)[classes[queries]] - 1
        found = (ranks <= relevant[:, None]).double()
        hits = [(ranks[:, 0] <= k).double() for k in (1, *recall_at)]
        scores = [*hits, found.sum(dim=1) / relevant, (found * places / ranks).sum(dim=1) / relevant]
        totals.index_add_(0, classes[queries], torch.stack(scores, dim=1))
    counts = np.where(index.sizes > 1, index.sizes, 0)
    return {key: Ratio(column, counts) for key, column in zip(keys, totals.numpy().T, strict=True)}


def retrieval_keys(recall_at: Sequence[int]) -> list[str]:
    return ["precision_at_1", *(f"recall_at_{k}" for k in recall_at), "r_precision", "map_at_r"]
