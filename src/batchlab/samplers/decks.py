"""Each class as a deck of cards, dealt a hand at a time and reshuffled when it runs out."""

import numpy as np

from batchlab.samplers.classes import ClassIndex, spans, stable_order, starts_of


class Decks:
    """Deals hands of `hand` items from the classes of `index`, for one pass.

    A deck is read round and round, and reshuffled only where the end of a hand meets the end of the deck.
    So the uses of its items differ by at most 1, a hand holds no item twice unless the deck is smaller than
    the hand, and no hand comes again between two shuffles. Decks are shuffled when first touched, so a short
    pass over a large dataset is cheap.

    Args:
        rng: None keeps the data's order.
        even: False reshuffles as soon as less than a hand is left: better mixed, but uses are not equal.
    """

    def __init__(self, index: ClassIndex, hand: int, rng: np.random.Generator | None, even: bool = True) -> None:
        self._hand, self._rng = hand, rng
        self._sizes, self._starts = index.sizes, index.starts
        self._cards = index.members.copy()
        self._hands_per_shuffle = (
            self._sizes // np.gcd(self._sizes, hand) if even else np.maximum(self._sizes // hand, 1)
        )
        self._dealt = self._hands_per_shuffle.copy()

    def deal(self, decks: np.ndarray, earlier: np.ndarray | None = None) -> np.ndarray:
        """The next hand of each deck named, in order, with the shape `[*decks.shape, hand]`.

        Args:
            earlier: For each entry, how many hands its deck has just given to the same batch. Those all come
                from one shuffle, so they share no item while the deck is large enough.
        """
        order = stable_order(decks.ravel())
        by_deck = decks.ravel()[order]
        firsts = np.flatnonzero(np.diff(by_deck, prepend=-1))
        touched, counts = by_deck[firsts], np.diff(firsts, append=len(order))
        sizes, period = self._sizes[touched], self._hands_per_shuffle[touched]

        # A deck that is due a shuffle counts from the start of the new one.
        dealt = np.minimum(self._dealt[touched], period)
        turn = np.arange(len(order)) + np.repeat(dealt - firsts, counts)
        periods = np.repeat(period, counts)
        shuffle = (turn if earlier is None else turn - earlier.ravel()[order]) // periods
        turn -= shuffle * periods
        lasts = firsts + counts - 1
        self._dealt[touched] = turn[lasts] + 1

        size = np.repeat(sizes, counts)
        places = (turn[:, None] * self._hand + np.arange(self._hand)) % size[:, None]
        hands = self._cards[np.repeat(self._starts[touched], counts)[:, None] + places]
        if self._rng is not None and shuffle.any():
            fresh, starts = self._reshuffle(touched, shuffle[lasts], self._rng)
            late = np.flatnonzero(shuffle)
            start = (np.repeat(starts, counts) + (shuffle - 1) * size)[late]
            hands[late] = fresh[start[:, None] + places[late]]

        result = np.empty_like(hands)
        result[order] = hands
        return result.reshape(*decks.shape, self._hand)

    def _reshuffle(
        self, decks: np.ndarray, times: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Shuffle each deck so many times. Returns every order made, end to end, and each deck's first."""
        sizes = np.repeat(self._sizes[decks], times)
        fresh = self._cards[spans(np.repeat(self._starts[decks], times), sizes)]
        mixed = rng.permutation(len(fresh))
        owners = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
        fresh = fresh[mixed[stable_order(owners[mixed])]]

        starts = starts_of(self._sizes[decks] * times)
        changed = times > 0
        kept = self._sizes[decks[changed]]
        last = starts[changed] + (times[changed] - 1) * kept
        self._cards[spans(self._starts[decks[changed]], kept)] = fresh[spans(last, kept)]
        return fresh, starts
