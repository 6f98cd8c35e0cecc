"""Class centroids, and the searches among them that the adaptive samplers use."""

import numpy as np

from batchlab.samplers.arrays import run_starts, stable_order

UNIT = 1024
"""The length of a centroid.

Centroids are integers whose dot products are exact in float32. So every rank and machine finds the same neighbours,
whatever order its BLAS adds in.
"""
ANCHORS_AT_A_TIME, CLASSES_AT_A_TIME = 32, 8192
SPLITTING_ROUNDS = 4


def move_centroids(centroids: np.ndarray, classes: np.ndarray, embeddings: np.ndarray) -> None:
    """Turn each class's centroid halfway toward the mean direction of its new embeddings. Unseen classes are at 0."""
    order = stable_order(classes)
    seen, firsts = np.unique(classes[order], return_index=True)
    directions = normalise(np.add.reduceat(normalise(embeddings[order]), firsts))
    centroids[seen] = np.rint(UNIT * normalise(centroids[seen] / UNIT + directions))


def regroup(classes: np.ndarray, centroids: np.ndarray, neighbours: int, rng: np.random.Generator) -> np.ndarray:
    """Rebatch the entries of `classes` [batches, groups] by nearness. Return each new entry's index in the flat table.

    A batch takes anchors at random, then adds the nearest remaining class of each anchor in turn, until it has
    `neighbours` of those. The classes in a batch stay distinct.
    """
    batches, per_batch = classes.shape
    pool, left = np.unique(classes, return_counts=True)
    entries, next_entry = stable_order(classes.ravel()), run_starts(left)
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


def nearest_classes(
    anchors: np.ndarray, pool: np.ndarray, centroids: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return [anchors, count] classes of `pool`: each anchor, followed by its nearest classes in order.

    `anchors` are positions in `pool`. Unseen classes are nearest to each other, and farthest from the rest.
    """
    found, seen = [], np.count_nonzero(centroids, axis=1)[pool] > 0
    for first in range(0, len(anchors), ANCHORS_AT_A_TIME):
        own = anchors[first : first + ANCHORS_AT_A_TIME]
        vectors = centroids[pool[own]].astype(np.float32)
        distance = rng.random((len(own), len(pool)))  # Below 1, so it only settles ties.
        for start in range(0, len(pool), CLASSES_AT_A_TIME):
            part = slice(start, start + CLASSES_AT_A_TIME)
            distance[:, part] -= vectors @ centroids[pool[part]].astype(np.float32).T
        distance[seen[own, None] != seen] += 4 * UNIT**2
        distance[np.arange(len(own)), own] = -np.inf
        places = np.argpartition(distance, count - 1, axis=1)[:, :count]
        found.append(np.take_along_axis(places, np.take_along_axis(distance, places, 1).argsort(axis=1), 1))
    return pool[np.concatenate(found)]


def cluster_equally(centroids: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Assign the centroids to `count` clusters of equal size, by bisecting k-means."""
    clusters, edges = np.empty(len(centroids), dtype=np.int32), np.arange(count + 1) * len(centroids) // count
    waiting = [(rng.permutation(len(centroids)), 0, count)]
    while waiting:
        members, first, stop = waiting.pop()
        if stop - first == 1:
            clusters[members] = first
            continue
        middle = (first + stop) // 2
        cut, vectors = edges[middle] - edges[first], centroids[members]
        direction = vectors[0] - vectors[-1]
        for _ in range(SPLITTING_ROUNDS):
            order = np.argsort(vectors @ direction.astype(np.float32), kind="stable")
            direction = np.rint(vectors[order[cut:]].mean(axis=0) - vectors[order[:cut]].mean(axis=0))
        waiting += [(members[order[:cut]], first, middle), (members[order[cut:]], middle, stop)]
    return clusters


def normalise(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.sqrt(np.square(vectors).sum(axis=1, keepdims=True)), 1e-30)
