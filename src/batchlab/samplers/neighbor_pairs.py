"""A sampler that batches pairs which are hard negatives for each other."""

import base64
from collections.abc import Iterator, Mapping
from copy import copy
from typing import Any

import numpy as np

from batchlab.errors import whole_number
from batchlab.labels import Labels
from batchlab.samplers.base import Position
from batchlab.samplers.neighbours import normalise
from batchlab.samplers.no_duplicates import NoDuplicatesSampler
from batchlab.samplers.observing import check_width, read_observation
from batchlab.seeding import Purpose, stream

SKETCH, UNIT = 128, 127
"""An embedding is kept as so many bytes, of this length. Their products are exact, so all ranks find the same order."""
CELL = 4096
"""The most pairs among which neighbours are searched exactly."""
SAMPLE, ROUNDS, ROWS_AT_A_TIME = 2048, 5, 1 << 16


class NeighborSampler(NoDuplicatesSampler):
    """Variant of `NoDuplicatesSampler` whose batches are clusters of pairs that lie close under the current model.

    Call `observe(indices, embeddings)` for each batch, with the sum of each pair's two unit embeddings. Each epoch is
    clustered by what was observed before it, so the first is random unless `observe_all` was called. Every pair still
    comes once in a pass. Clusters are found within the cells of a k-means tree, in O(n log n) time.

    Args:
        cluster_size: The number of pairs in a cluster. `batch_size` makes the hardest batches, and 1 random ones.
        embed_first: Tells a run to call `observe_all` before its first step.
    """

    def __init__(
        self,
        labels: Labels,
        batch_size: int,
        cluster_size: int = 8,
        source_weights: Mapping[Any, float] | None = None,
        embed_first: bool = False,
        *,
        positives: Labels = None,
        sources: Labels = None,
        seed: int = 0,
        num_batches: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        common: dict[str, Any] = {"seed": seed, "num_batches": num_batches, "rank": rank, "world_size": world_size}
        super().__init__(labels, batch_size, source_weights, positives=positives, sources=sources, **common)
        self.cluster_size, self.embed_first = min(whole_number("cluster_size", cluster_size), batch_size), embed_first
        self._sketches: np.ndarray | None = None
        self._at_start: np.ndarray | None = None
        self._projection: np.ndarray | None = None

    def observe(self, indices: Any, embeddings: Any) -> None:
        """Remember where a batch's pairs lie. `embeddings` is [pairs, dimensions].

        Under `torch.distributed` every rank calls it, either all with their own slice or all with the global batch.
        """
        self._remember(*read_observation(self, indices, embeddings))

    def observe_all(self, embeddings: Any) -> None:
        """Remember where all the pairs lie, for the next epoch. Every rank calls it with the same embeddings."""
        for rows in np.split(np.arange(count := len(self._positives)), range(ROWS_AT_A_TIME, count, ROWS_AT_A_TIME)):
            self._remember(*read_observation(self, rows, embeddings[rows[0] : rows[-1] + 1], gathers=False))

    def state_dict(self, consumed: int | None = None) -> dict[str, Any]:
        arrays = {"sketches": self._sketches, "at_start": self._at_start}
        packed = {key: None if each is None else base64.b64encode(each.data).decode() for key, each in arrays.items()}
        return super().state_dict(consumed) | packed

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self._sketches, self._at_start = (
            text and np.frombuffer(base64.b64decode(text), np.int8).reshape(len(self._positives), -1).copy()
            for text in (state["sketches"], state["at_start"])
        )

    def _remember(self, pairs: np.ndarray, vectors: np.ndarray) -> None:
        if (width := vectors.shape[1]) > SKETCH:
            if self._projection is None:  # A random rotation keeps cosines nearly as they are.
                self._projection = np.linalg.qr(stream(0, Purpose.SKETCH).normal(size=(width, SKETCH)))[0]
            check_width(vectors, len(self._projection))
            vectors = vectors @ self._projection
        if self._sketches is None:
            self._sketches = np.zeros((len(self._positives), vectors.shape[1]), np.int8)
        check_width(vectors, self._sketches.shape[1])
        self._sketches[pairs] = np.rint(UNIT * normalise(vectors))

    def _begin(self, position: Position) -> None:
        if position.start == 0:
            self._at_start = copy(self._sketches)

    def _order(self, members: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        members, sketches, size = rng.permutation(members), self._at_start, self.cluster_size
        if sketches is None or size == 1:
            return members
        seen = np.asarray(sketches.any(axis=1))[members]
        clusters = [
            each for cell in _cut_into_cells(members[seen], sketches, size) for each in self._cluster(cell, sketches)
        ]
        whole = np.array([each for each in clusters if len(each) == size], int).reshape(-1, size)
        rest = np.r_[[pair for each in clusters if len(each) < size for pair in each], members[~seen]].astype(int)
        rest, left_over = np.split(rest, [len(rest) // size * size])
        return np.r_[rng.permutation(np.vstack([whole, rest.reshape(-1, size)])).ravel(), left_over]

    def _cluster(self, cell: np.ndarray, sketches: np.ndarray) -> Iterator[list[int]]:
        """Yield clusters of a shuffled cell: each pair that is still free, with its nearest free pairs."""
        vectors, taken, size = sketches[cell].astype(np.float32), np.zeros(len(cell)), self.cluster_size
        keys = list(zip(self._index.codes[cell].tolist(), (~self._positives[cell]).tolist(), strict=True))
        ties, depth = np.linspace(0.5, 0, len(cell)), min(4 * size, len(cell))
        for anchor in range(len(cell)):
            if taken[anchor]:
                continue
            distances = taken - ties - vectors @ vectors[anchor]
            nearest = distances.argpartition(depth - 1)[:depth]
            cluster, seen = [anchor], set(keys[anchor])
            for other in nearest[distances[nearest].argsort()].tolist():
                if len(cluster) < size and not taken[other] and seen.isdisjoint(keys[other]):
                    cluster.append(other)
                    seen.update(keys[other])
            taken[cluster] = 4 * UNIT**2
            yield cell[cluster].tolist()

    def _options(self) -> dict[str, Any]:
        return super()._options() | {"cluster_size": self.cluster_size}


def _cut_into_cells(pairs: np.ndarray, sketches: np.ndarray, size: int) -> Iterator[np.ndarray]:
    """Halve shuffled pairs by 2-means on a sample, until each cell is small. The cells stay shuffled."""
    if len(pairs) <= CELL:
        yield pairs
        return
    sample = sketches[pairs[:SAMPLE]].astype(np.float32)
    direction = sample[0] - sample[1]
    for _ in range(ROUNDS):
        lower, upper = np.split(sample[np.argsort(sample @ direction, kind="stable")], 2)
        direction = np.rint(UNIT * normalise((upper.sum(axis=0) - lower.sum(axis=0))[None]))[0]
    blocks = np.split(pairs, range(CELL, len(pairs), CELL))
    heights = np.concatenate([sketches[block].astype(np.float32) @ direction for block in blocks])
    is_lower = np.zeros(len(pairs), bool)
    is_lower[np.argsort(heights, kind="stable")[: len(pairs) // (2 * size) * size or len(pairs) // 2]] = True
    yield from _cut_into_cells(pairs[is_lower], sketches, size)
    yield from _cut_into_cells(pairs[~is_lower], sketches, size)
