"""Meta's groups, batched so that classes which the model confuses meet."""

import base64
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from batchlab.errors import UserError, number_in, whole_number
from batchlab.labels import Labels, as_array
from batchlab.samplers.base import Position
from batchlab.samplers.classes import SmallClasses
from batchlab.samplers.meta import MetaSampler
from batchlab.samplers.neighbours import move_centroids, regroup
from batchlab.samplers.ranks import process_group
from batchlab.seeding import Purpose, stream


class HardClassSampler(MetaSampler):
    """Like `MetaSampler`, but part of a batch's classes are near neighbours under the current model.

    Call `observe(indices, embeddings)` once for each batch, in order. An epoch has meta's length and groups. It
    is cut into windows of `refresh_every` batches, and each window's groups are dealt out again by where their
    classes lay when the window before it began (for an epoch's first, when the epoch began). That lag is why a
    loader may prefetch up to `refresh_every` batches without changing any. Until it has observed, it is meta.

    Args:
        hard_share: The share of a batch's classes that are chosen as the nearest to another of them.
        refresh_every: Batches in a window. A longer one has more classes to find neighbours among.
    """

    def __init__(
        self,
        labels: Labels,
        batch_size: int,
        samples_per_class: int = 2,
        max_per_class: int | None = None,
        small_classes: SmallClasses = "drop",
        hard_share: float = 0.5,
        refresh_every: int = 50,
        *,
        seed: int = 0,
        num_batches: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        super().__init__(
            labels,
            batch_size,
            samples_per_class,
            max_per_class,
            small_classes,
            seed=seed,
            num_batches=num_batches,
            rank=rank,
            world_size=world_size,
        )
        self.hard_share = number_in("hard_share", hard_share, 0, 1, example=0.5)
        self.refresh_every = whole_number("refresh_every", refresh_every)
        self._neighbours = min(round(self.hard_share * self._classes_per_batch), self._classes_per_batch - 1)
        self._centroids: np.ndarray | None = None
        # The centroids as they stood after 0, 1, 2... windows of this epoch were observed. The last two are kept.
        self._snapshots: dict[int, np.ndarray | None] = {0: None}
        self._observed = 0

    def observe(self, indices: Any, embeddings: Any) -> None:
        """Learn where the classes lie from one batch: its item indices, and their [items, dimensions] embeddings.

        Under `torch.distributed`, every rank calls this, all with their own slice or all with the global batch.
        """
        items, vectors = self._checked(*self._gathered(as_array(indices), as_array(embeddings)))
        if self._centroids is None:
            self._centroids = np.zeros((len(self._index.names), vectors.shape[1]), dtype=np.int16)
        finite = np.isfinite(vectors).all(axis=1)  # A step that overflows in fp16 is skipped, not fatal.
        if finite.any():
            move_centroids(self._centroids, self._index.codes[items[finite]], vectors[finite])

        self._observed += 1
        windows, rest = divmod(self._observed, self.refresh_every)
        if rest == 0:
            self._snapshots = dict([*self._snapshots.items(), (windows, self._centroids.copy())][-2:])
            if self._current and self._current.start + self._current.drawn > self._observed + self.refresh_every:
                warnings.warn(
                    f"Batches are drawn more than refresh_every={self.refresh_every} ahead of observe(), so they "
                    "depend on the prefetching. Observe every batch, and raise refresh_every above the loader's "
                    "num_workers x prefetch_factor.",
                    stacklevel=2,
                )

    def state_dict(self, consumed: int | None = None) -> dict[str, Any]:
        snapshots = [[window, _pack(centroids)] for window, centroids in self._snapshots.items()]
        return super().state_dict(consumed) | {"centroids": _pack(self._centroids), "snapshots": snapshots}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        classes = len(self._index.names)
        self._centroids = _unpack(state["centroids"], classes)
        self._snapshots = {window: _unpack(packed, classes) for window, packed in state["snapshots"]}

    def _begin(self, position: Position) -> None:
        self._observed = position.start
        if position.start == 0:
            self._snapshots = {0: None if self._centroids is None else self._centroids.copy()}

    def _epoch_blocks(self, epoch: int, start: int) -> Iterator[np.ndarray]:
        first = start - start % self.refresh_every
        for batches in self._windows(epoch, first):
            due = max(first // self.refresh_every - 1, min(self._snapshots))
            centroids = self._snapshots[max(window for window in self._snapshots if window <= due)]
            if centroids is not None and self._neighbours:
                groups = batches.reshape(-1, self.samples_per_class)
                classes = self._index.codes[groups[:, 0]].reshape(len(batches), -1)
                rng = stream(self.seed, Purpose.HARD_CLASSES, epoch, first)
                batches = groups[regroup(classes, centroids, self._neighbours, rng)].reshape(batches.shape)
            yield batches[max(start - first, 0) :]
            first += len(batches)

    def _windows(self, epoch: int, first: int) -> Iterator[np.ndarray]:
        """Meta's batches a window at a time. A window also ends with a pass, so that no item leaves its own."""
        window = []
        for number, batch in enumerate(
            (row for block in super()._epoch_blocks(epoch, first) for row in block), first + 1
        ):
            window.append(batch)
            if number % self.refresh_every == 0 or number % self._pass_length() == 0 or number == len(self):
                yield np.stack(window)
                window = []

    def _gathered(self, items: np.ndarray, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        _, world_size = self._ranks()
        if world_size == 1 or items.size != self.batch_size // world_size:
            return items, vectors
        group = process_group()
        if group is None or group.get_world_size() != world_size:
            raise UserError(
                f"observe() got one rank's {items.size} items, and has no process group of {world_size} to gather "
                f"the rest from. Pass all {self.batch_size} of the global batch, or the ranks' batches will differ."
            )
        slices: list[Any] = [None] * world_size
        group.all_gather_object(slices, (items, vectors))
        return np.concatenate([part for part, _ in slices]), np.concatenate([part for _, part in slices])

    def _checked(self, items: np.ndarray, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        count = len(self._index.codes)
        if items.ndim != 1 or items.dtype.kind not in "iu" or ((items < 0) | (items >= count)).any():
            raise UserError(
                f"observe() takes the batch's item indices, from 0 to {count - 1}, as the sampler gave them."
            )
        width = vectors.shape[-1:] if self._centroids is None else self._centroids.shape[1:]
        if vectors.shape != (len(items), *width) or vectors.ndim != 2:
            raise UserError(
                f"observe() got embeddings of shape {vectors.shape} for {len(items)} indices. "
                f"Pass one row an item, always of the same width: {(len(items), *width)}."
            )
        return items, vectors.astype(np.float64)

    def _options(self) -> dict[str, Any]:
        return {**super()._options(), "hard_share": self.hard_share, "refresh_every": self.refresh_every}


def _pack(centroids: np.ndarray | None) -> str | None:
    """As text, which JSON and torch.load(weights_only=True) both take."""
    return None if centroids is None else base64.b64encode(centroids.astype("<i2").tobytes()).decode()


def _unpack(text: str | None, classes: int) -> np.ndarray | None:
    return None if text is None else np.frombuffer(base64.b64decode(text), "<i2").reshape(classes, -1).copy()
