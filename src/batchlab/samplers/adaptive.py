"""The base class of the samplers that observe the model's embeddings."""

import base64
import warnings
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from copy import copy
from typing import Any

import numpy as np

from batchlab.errors import whole_number
from batchlab.samplers.base import BatchSampler, Position
from batchlab.samplers.neighbours import move_centroids
from batchlab.samplers.observing import check_width, read_observation
from batchlab.seeding import Purpose, stream


class AdaptiveSampler(BatchSampler):
    """Base class of the samplers that keep statistics for each class, by default its centroid.

    `_blocks` yields a plan that has a row for each batch and does not depend on the model. An epoch is cut into windows
    of `refresh_every` batches, and `_fill_window` turns a window's plan into batches. It uses the statistics from the
    start of the previous window, or of the epoch for the first window. Because of this lag, a loader can prefetch up to
    `refresh_every` batches without changing any.
    """

    refresh_every: int
    adapts = False
    """False until `_adapt_every` is called. The plan is then used as the batches, and `observe` does nothing."""
    _STATE_KEY, _STATE_TYPE = "centroids", "<i2"

    @abstractmethod
    def _fill_window(self, plan: np.ndarray, statistics: np.ndarray | None, rng: np.random.Generator) -> np.ndarray:
        """Return the batches for a window's plan. `statistics` is None until something has been observed."""

    def _adapt_every(self, batches: int, option: str = "refresh_every") -> None:
        self.adapts, self.refresh_every, self._period_option = True, whole_number(option, batches), option
        self._statistics: np.ndarray | None = None
        # The statistics by the number of this epoch's windows that had been observed. The last two are kept.
        self._snapshots: dict[int, np.ndarray | None] = {0: None}
        self._observed = 0

    def observe(self, indices: Any, embeddings: Any) -> None:
        """Update the class centroids from one batch. Call this once for each batch, in order.

        Under `torch.distributed` every rank calls it, either all with their own slice or all with the global batch.

        Args:
            indices: The batch's item indices.
            embeddings: The items' embeddings, [items, dimensions].
        """
        if not self.adapts:
            return
        self._move_centroids(*self._read_observation(indices, embeddings))
        self._count_batch()

    def observe_all(self, embeddings: Any) -> None:
        """Set the centroids from the embeddings of all items, between two epochs. Every rank passes the same."""
        if self.adapts:
            items, vectors = read_observation(self, np.arange(len(self._index.codes)), embeddings, gathers=False)
            self._statistics = None
            self._move_centroids(self._index.codes[items], vectors)

    def set_step(self, step: int) -> None:
        super().set_step(step)
        if self.adapts:
            self._snapshots = {0: copy(self._statistics)}

    def state_dict(self, consumed: int | None = None) -> dict[str, Any]:
        if not self.adapts:
            return super().state_dict(consumed)
        snapshots = [[window, self._encode(statistics)] for window, statistics in self._snapshots.items()]
        return super().state_dict(consumed) | {self._STATE_KEY: self._encode(self._statistics), "snapshots": snapshots}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        if self.adapts:
            self._statistics = self._decode(state[self._STATE_KEY])
            self._snapshots = {window: self._decode(packed) for window, packed in state["snapshots"]}

    def _read_observation(self, indices: Any, values: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the classes and the [items, width] values of the global batch, without non-finite rows."""
        items, rows = read_observation(self, indices, values)
        return self._index.codes[items], rows

    def _move_centroids(self, classes: np.ndarray, vectors: np.ndarray) -> None:
        if self._statistics is None:
            self._statistics = np.zeros((len(self._index.names), vectors.shape[1]), dtype=np.int16)
        check_width(vectors, self._statistics.shape[1])
        if len(classes):
            move_centroids(self._statistics, classes, vectors)

    def _count_batch(self) -> None:
        self._observed += 1
        windows, rest = divmod(self._observed, self.refresh_every)
        if rest == 0:
            self._snapshots = dict([*self._snapshots.items()][-1:])
            self._snapshots[windows] = copy(self._statistics)
            if self._current and self._current.start + self._current.drawn > self._observed + self.refresh_every:
                warnings.warn(
                    f"Batches are drawn more than {self._period_option}={self.refresh_every} ahead of observe(), so "
                    f"they depend on the prefetching. Observe every batch, and raise {self._period_option} above the "
                    "loader's num_workers x prefetch_factor.",
                    stacklevel=3,
                )

    def _begin(self, position: Position) -> None:
        self._observed = position.start
        if self.adapts and position.start == 0:
            self._snapshots = {0: copy(self._statistics)}

    def _epoch_blocks(self, epoch: int, start: int) -> Iterator[np.ndarray]:
        if not self.adapts:
            yield from super()._epoch_blocks(epoch, start)
            return
        first = start - start % self.refresh_every
        for plan in self._windows(epoch, first):
            due = max(first // self.refresh_every - 1, min(self._snapshots))
            window = max(window for window in self._snapshots if window <= due)
            rng = stream(self.seed, Purpose.WINDOWS, epoch, first)
            yield self._fill_window(plan, self._snapshots[window], rng)[max(start - first, 0) :]
            first += len(plan)

    def _windows(self, epoch: int, first: int) -> Iterator[np.ndarray]:
        """Yield the plan a window at a time. The end of a pass also ends a window, so items stay in their pass."""
        window, rows = [], (row for block in super()._epoch_blocks(epoch, first) for row in block)
        for number, row in enumerate(rows, first + 1):
            window.append(row)
            if number % self.refresh_every == 0 or number % self._pass_length() == 0 or number == len(self):
                yield np.stack(window)
                window = []

    def _options(self) -> dict[str, Any]:
        return super()._options() | ({self._period_option: self.refresh_every} if self.adapts else {})

    def _encode(self, statistics: np.ndarray | None) -> str | None:
        """Encode the statistics as text, which both JSON and torch.load(weights_only=True) accept."""
        if statistics is None:
            return None
        return base64.b64encode(np.ascontiguousarray(statistics, self._STATE_TYPE).data).decode()

    def _decode(self, text: str | None) -> np.ndarray | None:
        if text is None:
            return None
        return np.frombuffer(base64.b64decode(text), self._STATE_TYPE).reshape(len(self._index.names), -1).copy()
