"""How well each item finds the others of its class."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from batchlab.errors import UserError, whole_number
from batchlab.evaluation.neighbours import rankings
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
    totals, classes = np.zeros((len(index.sizes), len(keys))), index.codes[index.members]
    for queries, hits in rankings(unit, index.sizes, deepest):
        relevant, ranks = index.sizes[classes[queries]] - 1, np.arange(1, hits.shape[1] + 1)
        found = hits & (ranks <= relevant[:, None])
        precisions = np.einsum("qr,qr,r->q", found, found.cumsum(axis=1, dtype=np.int32), 1 / ranks)
        recalls = [hits[:, :k].any(axis=1) for k in (1, *recall_at)]
        np.add.at(
            totals, classes[queries], np.column_stack([*recalls, found.sum(axis=1) / relevant, precisions / relevant])
        )
    counts = np.where(index.sizes > 1, index.sizes, 0)
    return {key: Ratio(column, counts) for key, column in zip(keys, totals.T, strict=True)}


def retrieval_keys(recall_at: Sequence[int]) -> list[str]:
    return ["precision_at_1", *(f"recall_at_{k}" for k in recall_at), "r_precision", "map_at_r"]
