"""Shuffles after which each hand of a class's deck spans as many of its recordings as it can."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from batchlab.errors import UserError
from batchlab.labels import Labels, encode
from batchlab.samplers.arrays import shuffle_runs, stable_order, starts_of
from batchlab.samplers.classes import ClassIndex


@dataclass(frozen=True, eq=False)
class Recordings:
    """Item `i` is from recording `codes[i]`, which is of the class `classes[codes[i]]`.

    A camera that saw several classes is a recording of each. A hand has `hand` items.
    """

    codes: np.ndarray
    classes: np.ndarray
    hand: int

    @classmethod
    def of(cls, recordings: Labels, index: ClassIndex, hand: int) -> "Recordings | None":
        if recordings is None:
            return None
        names, codes = encode(recordings, "recordings")
        if len(codes) != len(index.codes):
            raise UserError(f"There are {len(codes):,} recordings for {len(index.codes):,} labels. Give one an item.")
        pairs, codes = encode(index.codes.astype(np.int64) * len(names) + codes)
        return cls(codes, pairs // len(names), hand)

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.codes)

    @cached_property
    def best_hands(self) -> np.ndarray:
        """For each class, how many hands it can give that share no item, and are each as spread as one alone can be."""
        hand = self.hand

        def within(limits: np.ndarray) -> np.ndarray:
            """Each class's items, when none of its recordings gives more than its limit."""
            return np.bincount(self.classes, np.minimum(self.sizes, limits[self.classes]))

        sizes = np.bincount(self.classes, self.sizes).astype(np.int64)
        # The best hand takes `depth` items of every recording that has so many, and then one more of some.
        depth = _largest(lambda limits: within(limits) < hand, np.zeros_like(sizes), np.full_like(sizes, hand))
        filled = within(depth)
        return _largest(
            lambda hands: (within(hands * depth) == hands * filled) & (within(hands * (depth + 1)) >= hands * hand),
            np.ones_like(sizes),
            np.maximum(sizes // hand, 1),
        )

    def spread(self, cards: np.ndarray, sizes: np.ndarray, hands: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Reorder shuffled decks, so that the first `hands` hands of each have the fewest pairs from one recording.

        Args:
            cards: The decks end to end, with these `sizes`.
        """
        deck, first = np.repeat(np.arange(len(sizes)), sizes), np.repeat(starts_of(sizes), sizes)
        place, count, hand = np.arange(len(cards)) - first, hands[deck], self.hand
        _, recording = np.unique(deck << 32 | self.codes[cards], return_inverse=True)
        rank = np.empty_like(place)
        members = np.bincount(recording)
        rank[stable_order(recording)] = np.arange(len(cards)) - np.repeat(starts_of(members), members)

        # A card makes a pair within its recording for each full round of the hands that the recording has made before.
        cheapest = stable_order(first + rank // count)
        dealt = (place < count * hand) & (sizes[deck] >= hand)
        chosen = cheapest[dealt]
        # With each recording's cards together, dealing one to each hand in turn spreads them as evenly as can be.
        chosen = chosen[np.lexsort((rng.permutation(len(members))[recording[chosen]], deck[dealt]))]
        seat, turn = np.divmod(place[dealt], count[dealt])
        firsts = starts_of(hands)[deck[dealt]]
        turn = shuffle_runs(hands, rng)[firsts + turn] - firsts
        cheapest[first[dealt] + turn * hand + seat] = chosen
        return cards[cheapest]


def _largest(holds: Callable[[np.ndarray], np.ndarray], low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """For each entry, the largest whole number up to `high` at which `holds` is true. It is taken to be at `low`."""
    while (low < high).any():
        middle = (low + high + 1) // 2
        held = holds(middle)
        low, high = np.where(held, middle, low), np.where(held, high, np.maximum(middle - 1, low))
    return low
