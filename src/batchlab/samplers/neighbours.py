"""Where classes lie under the model, and batches regrouped so that near ones meet."""

import numpy as np

from batchlab.samplers.arrays import stable_order, starts_of

UNIT = 1024
"""The length of a centroid. They are whole numbers whose dot products float32 holds exactly, so every rank and
every machine finds the same neighbours, whatever order its BLAS adds in."""


def move_centroids(centroids: np.ndarray, classes: np.ndarray, embeddings: np.ndarray) -> None:
    """Turn each class's centroid half way to the mean direction of its new embeddings. An unseen class's is 0."""
    order = stable_order(classes)
    seen, firsts = np.unique(classes[order], return_index=True)
    directions = _unit(np.add.reduceat(_unit(embeddings[order]), firsts))
    centroids[seen] = np.rint(UNIT * _unit(centroids[seen] / UNIT + directions))


def regroup(classes: np.ndarray, centroids: np.ndarray, neighbours: int, rng: np.random.Generator) -> np.ndarray:
    """Deal the entries of `classes` [batches, groups] out again. Returns where each comes from, in the flat table.

    A batch takes anchors at random, and then gives each in turn the nearest class that is left, until it has
    `neighbours` of those. Classes in a batch stay distinct.
    """
    batches, per_batch = classes.shape
    pool, left = np.unique(classes, return_counts=True)
    entries, next_entry = stable_order(classes.ravel()), starts_of(left)
    vectors = centroids[pool].astype(np.float32)
    sources = np.empty(classes.shape, dtype=np.int64)
    for batch in range(batches):
        # The largest of these keys are a sample weighted by groups left. A class with a group for every
        # remaining batch must come now, and as long as those do, the last batches can be filled too.
        keys = np.where(left > 0, rng.random(len(pool)) ** (1 / np.maximum(left, 1)), -np.inf)
        forced = left == batches - batch
        anchors = max(per_batch - neighbours, int(forced.sum()))
        chosen = np.argsort(-(keys + forced), kind="stable")[:anchors].tolist()

        # Keys are below 1, so they only settle ties, such as those of a class that is not yet seen.
        nearness = vectors[chosen[: per_batch - anchors]] @ vectors.T + keys
        nearness[:, chosen] = -np.inf
        for turn in range(per_batch - anchors):
            chosen.append(int(nearness[turn % anchors].argmax()))
            nearness[:, chosen[-1]] = -np.inf

        # An anchor and its neighbours go side by side, so that they mostly land on one rank.
        taken = np.array(chosen)[np.argsort(np.arange(per_batch) % anchors, kind="stable")]
        sources[batch] = entries[next_entry[taken]]
        next_entry[taken] += 1
        left[taken] -= 1
    return sources


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.sqrt(np.square(vectors).sum(axis=1, keepdims=True)), 1e-30)
