"""A sampler whose batches hold exactly equal shares of their classes, and no item twice."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from batchlab.errors import Note, UserError, first_few, whole_number
from batchlab.labels import Labels, label_array
from batchlab.samplers.base import BatchSampler, fingerprint
from batchlab.samplers.classes import SmallClasses, check_enough_classes
from batchlab.samplers.queues import ClassQueues
from batchlab.samplers.ranks import check_multiple, rank_and_world_size
from batchlab.samplers.recordings import Recordings
from batchlab.samplers.rotation import rotation

WARN_BELOW_SHARE = 0.5


class PerfectSampler(BatchSampler):
    """Sampler that interleaves equal shares of P distinct classes in each batch (a b c a b c), using no item twice.

    Classes are drawn equally often, so a pass ends when the smallest runs out. It has (smallest // group) x classes //
    P batches, where a group is `batch_size / P` items. A warning is given if that is less than half of the data.

    Args:
        classes_per_batch: P, the number of classes in a batch. Defaults to all classes.
        classes: The labels to draw from. Defaults to all.
        shuffle: If False, keep the classes and their items in the data's order.
        drop_last: If False, add a short batch of what the smallest class has left, trimmed to a multiple of P x ranks.
        small_classes: The treatment of classes that are smaller than a group.
        recordings: The recording of each item, such as its video. Groups have the fewest possible pairs from one.
    """

    def __init__(
        self,
        labels: Labels,
        batch_size: int,
        classes_per_batch: int | None = None,
        classes: Labels = None,
        shuffle: bool = True,
        drop_last: bool = True,
        small_classes: SmallClasses = "drop",
        *,
        seed: int = 0,
        num_batches: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        recordings: Labels = None,
    ) -> None:
        super().__init__(labels, batch_size, seed=seed, num_batches=num_batches, rank=rank, world_size=world_size)
        index = self._index
        self.shuffle, self.drop_last, self.small_classes = bool(shuffle), bool(drop_last), small_classes
        chosen = self._classes if classes is None else _find_classes(classes, index.names)
        self.classes_per_batch = whole_number(
            "classes_per_batch", len(chosen) if classes_per_batch is None else classes_per_batch
        )
        check_multiple(self.batch_size, self.classes_per_batch, f"classes_per_batch={self.classes_per_batch}")
        self._group = self.batch_size // self.classes_per_batch
        self._classes = index.select_classes(self._group, small_classes, among=chosen)
        check_enough_classes(len(self._classes), self.batch_size, self._group)
        self._recordings = Recordings.from_labels(recordings, index, self._group)
        if not self.shuffle:
            if recordings is not None:
                raise UserError(
                    "shuffle=False keeps the data's order, so groups can't cross recordings. Use shuffle=True."
                )
            self._classes = self._classes[np.argsort(index.members[index.starts[self._classes]])]

        sizes = index.sizes[self._classes]
        self._turns, self._spare = divmod(max(int(sizes.min()), self._group), self._group)
        self._full_batches = self._turns * len(self._classes) // self.classes_per_batch
        self._validate()
        share = self._full_batches * self.batch_size / sizes.sum()
        if share < WARN_BELOW_SHARE:
            warnings.warn(
                f"A pass ends with the smallest class ({sizes.min()} items), so it holds only {share:.1%} of "
                "the items. Later epochs draw others; the m_per_class and meta samplers are not limited so.",
                Note,
                stacklevel=2,
            )

    def _last_group_size(self) -> int:
        """Return the number of items per class in the short last batch, or 0 if there is none."""
        _, world_size = rank_and_world_size(*self._placement)
        return 0 if self.drop_last else self._spare - self._spare % world_size

    def _pass_length(self) -> int:
        return self._full_batches + (self._last_group_size() > 0)

    def _blocks(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        shuffler = rng if self.shuffle else None
        quota = None if self._recordings is None else np.full(len(self._index.names), self._turns)
        queues = ClassQueues(self._index, self._group, shuffler, recordings=self._recordings, quota=quota)
        rows = min(self._batches_per_block, self._full_batches + 1)
        left = self._full_batches
        for turns in rotation(len(self._classes), self.classes_per_batch, rows, shuffler):
            block = queues.draw(self._classes[turns]).transpose(0, 2, 1).reshape(rows, self.batch_size)
            yield block[:left]
            if left < rows:
                yield block[None, left, : self._last_group_size() * self.classes_per_batch]
            left -= rows

    def _check_ranks(self, world_size: int) -> None:
        reason = f"{world_size} ranks, each with all {self.classes_per_batch} classes of the batch"
        check_multiple(self.batch_size, self.classes_per_batch * world_size, reason)

    def _options(self) -> dict[str, Any]:
        return {
            "classes_per_batch": self.classes_per_batch,
            "shuffle": self.shuffle,
            "drop_last": self.drop_last,
            "small_classes": self.small_classes,
            "classes": fingerprint(self._classes),
        }


def _find_classes(classes: Labels, names: np.ndarray) -> np.ndarray:
    wanted = label_array(list(classes) if isinstance(classes, set | frozenset) else classes, "classes").tolist()
    numbers = {name: number for number, name in enumerate(names.tolist())}
    unknown = [repr(name) for name in wanted if name not in numbers]
    if unknown:
        raise UserError(
            f"classes names {first_few(unknown)}, which no item has. Choose among {first_few(map(repr, numbers))}."
        )
    return np.unique([numbers[name] for name in wanted])
