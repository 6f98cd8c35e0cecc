"""Retrieval metrics, which measure how well each query finds the other items of its class."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from batchlab.errors import UserError, whole_number
from batchlab.evaluation.neighbours import TILE_SCORES, Rankings, hits_among, matches_apart, rankings
from batchlab.evaluation.resampling import Ratio
from batchlab.evaluation.vectors import unit_vectors
from batchlab.labels import JUNK, Labels, encode, label_array
from batchlab.samplers.arrays import run_starts
from batchlab.samplers.classes import ClassIndex


def retrieval_metrics(embeddings: Any, labels: Labels, recall_at: Sequence[int] = (1, 5, 10)) -> dict[str, float]:
    """Measure retrieval by cosine, with every item as a query against all the others.

    On a tie the item of another class ranks first, so the metrics do not depend on the items' order and a collapsed
    model scores 0. An item that is alone in its class is not a query, but others can wrongly retrieve it.

    Args:
        embeddings: The items' embeddings, [items, dimensions].
        labels: The class of each item.
        recall_at: The values of K. Recall@K is the share of queries with a match among their first K results.

    Returns:
        `precision_at_1`, `recall_at_K` for each K, `r_precision` and `map_at_r`.
    """
    return {name: ratio.value for name, ratio in retrieval_by_class(embeddings, labels, recall_at).items()}


def reid_metrics(
    queries: Any,
    query_labels: Labels,
    gallery: Any,
    gallery_labels: Labels,
    query_cameras: Labels = None,
    gallery_cameras: Labels = None,
    recall_at: Sequence[int] = (1, 5, 10),
) -> dict[str, float]:
    """Measure retrieval of queries against a gallery, by the rules of re-identification.

    A query's ranking leaves out its matches from its own camera, and junk items, whose label is -1. A query with no
    match left is not counted.

    Returns:
        `map`, and the metrics of `retrieval_metrics`. Recall@K is rank K of the CMC curve.
    """

    def join(name: str, first: Labels, second: Labels) -> np.ndarray:
        sides = [label_array(side, name) for side in (first, second)]
        if list(map(len, sides)) != [len(queries), len(gallery)]:
            raise UserError(
                f"There are {len(queries):,} queries and {len(gallery):,} gallery items. Give each its {name}."
            )
        return np.concatenate([side.astype(str) for side in sides])

    labels = join("label", query_labels, gallery_labels)
    cameras = None
    if query_cameras is not None or gallery_cameras is not None:
        cameras = encode(join("camera", query_cameras, gallery_cameras))[1]
    is_query = np.arange(len(labels)) < len(queries)
    roles, codes = np.column_stack([is_query, ~is_query]) & (labels != JUNK)[:, None], encode(labels)[1]
    if not matches_in_gallery(codes, roles, cameras).any():
        raise UserError("No query has a match in the gallery, outside its own camera. Check the labels.")
    unit = torch.cat([unit_vectors(side, len(side)) for side in (queries, gallery)])
    return {
        key: ratio.value for key, ratio in gallery_retrieval_by_class(unit, codes, roles, cameras, recall_at).items()
    }


def retrieval_by_class(
    embeddings: Any, labels: Labels, recall_at: Sequence[int], recordings: np.ndarray | None = None
) -> dict[str, Ratio]:
    """Return each retrieval metric as sums by class. A query's matches from its own recording are left out."""
    index = ClassIndex.of(labels)
    order = torch.from_numpy(index.members.astype(np.int64))
    unit = unit_vectors(embeddings, len(order))[order]
    if index.sizes.max() < 2:
        raise UserError("No class has two items, so there is nothing to retrieve. Add items to the classes.")

    classes = index.codes[index.members]
    own = np.arange(len(classes)) if recordings is None else recordings[index.members]
    relevant = index.sizes[classes] - 1 if recordings is None else matches_apart(classes, own)
    deepest = max((whole_number("recall_at", k) for k in recall_at), default=1)
    return _sum_by_class(rankings(unit, index.sizes, own, relevant, deepest), classes, relevant, recall_at)


def gallery_retrieval_by_class(
    unit: torch.Tensor, labels: np.ndarray, roles: np.ndarray, recordings: np.ndarray | None, recall_at: Sequence[int]
) -> dict[str, Ratio]:
    """Return each retrieval metric, and `map`, as sums by class, for queries against a whole gallery.

    A query's ranking leaves out the query itself, and its matches from its own recording.

    Args:
        roles: An [items, 2] mask of the queries and of the gallery's items.
    """
    own = np.arange(len(labels)) if recordings is None else recordings
    relevant, gallery = matches_in_gallery(labels, roles, recordings), np.flatnonzero(roles[:, 1])
    known, recall_at = unit[gallery].T, [whole_number("recall_at", k) for k in recall_at]

    def rank() -> Rankings:
        all_queries, height = np.flatnonzero(relevant), max(1, TILE_SCORES // len(gallery))
        for queries in np.split(all_queries, range(height, len(all_queries), height)):
            matches, beside = (column[queries, None] == column[gallery] for column in (labels, own))
            yield queries, hits_among((unit[queries] @ known).numpy(), matches, matches & beside, len(gallery))

    return _sum_by_class(rank(), labels, relevant, recall_at, whole=True)


def matches_in_gallery(labels: np.ndarray, roles: np.ndarray, recordings: np.ndarray | None) -> np.ndarray:
    """Return the number of matches that each query has in the gallery, and 0 for other items."""
    own = np.arange(len(labels)) if recordings is None else recordings
    groups = np.unique(np.column_stack([labels, own]), axis=0, return_inverse=True)[1].ravel()
    of_class, of_group = (np.bincount(codes, weights=roles[:, 1]).astype(int)[codes] for codes in (labels, groups))
    return (of_class - of_group) * roles[:, 0]


def _sum_by_class(
    ranked: Rankings, classes: np.ndarray, relevant: np.ndarray, recall_at: Sequence[int], whole: bool = False
) -> dict[str, Ratio]:
    keys = retrieval_keys(recall_at) + ["map"] * whole
    totals = np.zeros((classes.max() + 1, len(keys)))
    for queries, hits in ranked:
        wanted = relevant[queries]
        ranks = np.arange(1, (wanted.max() if whole else hits.shape[1]) + 1)
        found = hits[:, : len(ranks)] & (ranks <= wanted[:, None])
        precisions = np.einsum("qr,qr,r->q", found, found.cumsum(axis=1, dtype=np.int32), 1 / ranks)
        columns = [*(hits[:, :k].any(axis=1) for k in (1, *recall_at)), found.sum(axis=1) / wanted, precisions / wanted]
        if whole:
            rows, places = hits.nonzero()
            so_far = np.arange(1, len(rows) + 1) - run_starts(wanted)[rows]
            columns.append(np.bincount(rows, so_far / (places + 1), len(wanted)) / wanted)
        np.add.at(totals, classes[queries], np.column_stack(columns))
    counts = np.bincount(classes[relevant > 0], minlength=len(totals))
    return {key: Ratio(column, counts) for key, column in zip(keys, totals.T, strict=True)}


def retrieval_keys(recall_at: Sequence[int]) -> list[str]:
    return ["precision_at_1", *(f"recall_at_{k}" for k in recall_at), "r_precision", "map_at_r"]
