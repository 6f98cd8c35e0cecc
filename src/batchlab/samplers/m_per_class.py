"""Groups of m items, with every class equally often."""

from collections.abc import Iterator

import numpy as np

from batchlab.labels import Labels
from batchlab.samplers.classes import SmallClasses
from batchlab.samplers.decks import Decks
from batchlab.samplers.grouped import GroupedSampler
from batchlab.samplers.rotation import rotation


class MPerClassSampler(GroupedSampler):
    """Groups of distinct classes side by side (a a b b c c). Classes take equal turns, whatever their size.

    Each class cycles through its items, so their uses differ by at most 1. A pass has
    `max(1, items // batch_size)` batches.

    Args:
        samples_per_class: Items in a group.
        small_classes: What to do with classes smaller than a group.
        recordings: A label for each item, such as its video. A group spans as many of them as it can.
    """

    def __init__(
        self,
        labels: Labels,
        batch_size: int,
        samples_per_class: int = 4,
        small_classes: SmallClasses = "repeat",
        *,
        seed: int = 0,
        num_batches: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        recordings: Labels = None,
    ) -> None:
        super().__init__(labels, batch_size, seed=seed, num_batches=num_batches, rank=rank, world_size=world_size)
        self._form_groups(samples_per_class, small_classes, recordings)
        self._validate()

    def _pass_length(self) -> int:
        return max(1, len(self._index.codes) // self.batch_size)

    def _blocks(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        decks = Decks(self._index, self.samples_per_class, rng, recordings=self._recordings)
        rows = min(self._block_rows, self._pass_length())
        for turns in rotation(len(self._classes), self._classes_per_batch, rows, rng):
            yield decks.deal(self._classes[turns]).reshape(rows, self.batch_size)
