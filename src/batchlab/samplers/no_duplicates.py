"""A sampler of pairs that puts no query and no positive into a batch twice."""

from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from batchlab.errors import UserError, first_few, number_in
from batchlab.labels import Labels, encode
from batchlab.samplers.arrays import stable_order
from batchlab.samplers.base import BatchSampler, fingerprint

LOOK_AHEAD = 8
"""The batches' worth of duplicates that may wait for a later batch, which keeps a pass linear in time."""


class NoDuplicatesSampler(BatchSampler):
    """Sampler that shuffles pairs into batches without duplicates, each from one source.

    A pair whose query or positive is in the batch already waits for a later one. Duplicates fill a batch only where no
    others are left, and so does a source that is smaller than a batch. A pass has a batch for each `batch_size` pairs.

    Args:
        labels: The query of each pair.
        source_weights: Each source's share of the batches, by its name. By default that follows its size.
        positives: The positive of each pair.
        sources: The collection that each pair is from.
    """

    relations = ("pairs", "scores")

    def __init__(
        self,
        labels: Labels,
        batch_size: int,
        source_weights: Mapping[Any, float] | None = None,
        *,
        positives: Labels = None,
        sources: Labels = None,
        seed: int = 0,
        num_batches: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        super().__init__(labels, batch_size, seed=seed, num_batches=num_batches, rank=rank, world_size=world_size)
        count = len(self._index.codes)
        if count < self.batch_size:
            raise UserError(
                f"batch_size={batch_size} needs as many pairs, and there are {count}. Use batch_size={count}."
            )
        self._positives = np.arange(count) if positives is None else encode(positives, "positives")[1]
        names, self._sources = encode(np.zeros(count, int) if sources is None else sources, "sources")
        for name, column in (("positives", self._positives), ("sources", self._sources)):
            if len(column) != count:
                raise UserError(f"There are {count:,} labels and {len(column):,} {name}. Give one for each pair.")
        sizes = np.bincount(self._sources)
        self._members = np.split(stable_order(self._sources), sizes.cumsum()[:-1])
        self._natural = np.maximum(sizes // self.batch_size, 1)
        if source_weights is not None and sources is None:
            raise UserError("source_weights={...} needs each pair's source. Add a column called source.")
        self._weights = None if source_weights is None else _read_weights(source_weights, list(map(str, names)))
        self._validate()

    def _pass_length(self) -> int:
        return int(self._natural.sum())

    def _blocks(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        counts = self._natural
        if self._weights is not None:  # Each share is rounded up or down at random, and the total stays.
            edges = np.cumsum(self._weights) / self._weights.sum() * self._pass_length() + rng.random()
            counts = np.diff(edges.astype(int), prepend=0)
        streams = [self._batches(members, rng) for members in self._members]
        for source in rng.permutation(np.repeat(np.arange(len(counts)), counts)).tolist():
            yield next(streams[source])[None]

    def _order(self, members: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return one source's pairs in the order in which they are batched."""
        return rng.permutation(members)

    def _batches(self, members: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """Yield one source's batches without end."""
        size = self.batch_size
        while True:
            order = self._order(members, rng)
            waiting = deque(
                zip(
                    *(each.tolist() for each in (order, self._index.codes[order], ~self._positives[order])), strict=True
                )
            )
            for _ in range(max(len(order) // size, 1)):
                batch, passed, seen = list[int](), list[tuple[int, ...]](), set[int]()
                while waiting and len(batch) < size and len(passed) < LOOK_AHEAD * size:
                    if seen.isdisjoint((pair := waiting.popleft())[1:]):
                        seen.update(pair[1:])
                        batch.append(pair[0])
                    else:
                        passed.append(pair)
                lacking = size - len(batch)
                waiting.extendleft(reversed(passed[lacking:]))
                yield np.resize([*batch, *(pair[0] for pair in passed[:lacking])], size)

    def _options(self) -> dict[str, Any]:
        weights = None if self._weights is None else self._weights.tolist()
        return {"pairs": fingerprint(self._positives, self._sources), "source_weights": weights}


def _read_weights(given: Mapping[Any, float], names: list[str]) -> np.ndarray:
    weights = {str(name): number_in("source_weights", weight, 0, example=1) for name, weight in given.items()}
    if lacking := [name for name in names if name not in weights]:
        raise UserError(f"source_weights={{...}} lacks the sources {first_few(lacking)}. Give each a weight, or 0.")
    if unknown := [name for name in weights if name not in names]:
        raise UserError(f"source_weights={{...}} has {first_few(unknown)}, but the sources are {first_few(names, 8)}.")
    if not any(weights.values()):
        raise UserError("source_weights={...} are all 0. Raise one.")
    return np.array([weights[name] for name in names], float)
