"""Each class as a deck of cards, dealt a hand at a time and reshuffled when it runs out."""

from itertools import pairwise

import numpy as np

from batchlab.samplers.arrays import shuffle_runs, spans, stable_order, starts_of
from batchlab.samplers.classes import ClassIndex
from batchlab.samplers.recordings import Recordings

CARDS_AT_A_TIME = 1 << 15


class Decks:
    """Deals hands of `hand` items from the classes of `index`, for one pass.

    A deck is read round and round, and reshuffled only where the end of a hand meets the end of the deck.
    So the uses of its items differ by at most 1, a hand holds no item twice unless the deck is smaller than
    the hand, and no hand comes again between two shuffles. Decks are shuffled when first touched, so a short
    pass over a large dataset is cheap.

    Args:
        rng: None keeps the data's order.
        even: False reshuffles as soon as less than a hand is left: better mixed, but uses are not equal.
        recordings: Every hand spans as many of them as it can. A deck is reshuffled once it has no more such hands,
            so the items of a small recording are used more.
        quota: With `recordings`, how many hands each class is to give with no item twice. Those are then as spread
            as they can be together.
        among: Only these classes have decks, which go by their place here.
    """

    def __init__(
        self,
        index: ClassIndex,
        hand: int,
        rng: np.random.Generator | None,
        even: bool = True,
        recordings: Recordings | None = None,
        quota: np.ndarray | None = None,
        among: np.ndarray | None = None,
    ) -> None:
        self._hand, self._rng, self._recordings = hand, rng, recordings
        if among is None:
            self._sizes, self._starts, self._cards = index.sizes, index.starts, index.members.copy()
        else:
            self._sizes, self._starts = index.sizes[among], starts_of(index.sizes[among])
            self._cards = index.members[spans(index.starts[among], self._sizes)]
        self._hands_per_shuffle = (
            self._sizes // np.gcd(self._sizes, hand) if even else np.maximum(self._sizes // hand, 1)
        )
        if quota is not None:
            self._spread_hands = np.maximum(quota, 1)
        elif recordings is not None:
            self._spread_hands = self._hands_per_shuffle = recordings.best_hands[... if among is None else among]
        self._dealt = self._hands_per_shuffle.copy()

    def deal(self, decks: np.ndarray, earlier: np.ndarray | None = None) -> np.ndarray:
        """The next hand of each deck named, in order, with the shape `[*decks.shape, hand]`.

        Args:
            earlier: For each entry, how many hands its deck has just given to the same batch. Those all come
                from one shuffle, so they share no item while the deck is large enough. With recordings it is
                ignored, as the hands past a shuffle's last would not be spread.
        """
        earlier = earlier if self._recordings is None else None
        # Requests are sorted by deck, so that those of one deck are a run.
        order = stable_order(decks.ravel()).astype(np.intp)
        by_deck = decks.take(order)
        lasts = np.append(np.flatnonzero(by_deck[1:] != by_deck[:-1]), len(order) - 1)
        touched, counts = by_deck[lasts], np.diff(lasts, prepend=-1)

        # Each request's shuffle, where 0 is the deck as it lies, and its turn within that shuffle.
        period = self._hands_per_shuffle[touched]
        turn = spans(np.minimum(self._dealt[touched], period), counts)
        period = np.repeat(period, counts)
        shuffle = (turn if earlier is None else turn - earlier.take(order)) // period
        turn -= shuffle * period
        self._dealt[touched] = turn[lasts] + 1

        # [hand, requests] rather than the reverse, as NumPy is slow along a short last axis.
        size = np.repeat(self._sizes[touched], counts)
        places = turn * self._hand % size + np.arange(self._hand)[:, None]
        np.remainder(places, size, out=places, where=places >= size)
        hands = self._cards.take(places + np.repeat(self._starts[touched], counts))
        if self._rng is not None and shuffle[lasts].any():
            fresh, starts = self._reshuffle(touched, shuffle[lasts], self._rng)
            places += np.repeat(starts, counts) + (shuffle - 1) * size
            np.copyto(hands, fresh.take(places, mode="clip"), where=shuffle > 0)

        dealt = np.empty((len(order), self._hand), hands.dtype)
        for seat, cards in enumerate(hands):
            dealt[:, seat][order] = cards
        return dealt.reshape(*decks.shape, self._hand)

    def _reshuffle(
        self, decks: np.ndarray, times: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Shuffle each deck so many times. Returns every order made, end to end, and where each deck's begin."""
        firsts, decks = starts_of(self._sizes[decks] * times), np.repeat(decks, times)
        sizes, starts = self._sizes[decks], self._starts[decks]
        is_last = np.zeros(len(sizes), dtype=bool)  # Only a deck's last order stays.
        is_last[np.cumsum(times[times > 0]) - 1] = True
        edges = np.r_[0, np.cumsum(sizes)]
        fresh = np.empty(edges[-1], dtype=self._cards.dtype)

        # A few decks at a time, to stay in the cache. One that crosses a mark, as a large one must, goes alone.
        crossing = np.flatnonzero(np.diff(edges // CARDS_AT_A_TIME))
        for first, stop in pairwise(np.unique(np.r_[0, crossing, crossing + 1, len(sizes)]).tolist()):
            part = slice(first, stop)
            slots = spans(starts[part], sizes[part])
            cards = self._cards.take(slots).take(shuffle_runs(sizes[part], rng))
            if self._recordings is not None:
                cards = self._recordings.spread(cards, sizes[part], self._spread_hands[decks[part]], rng)
            fresh[edges[first] : edges[stop]] = cards
            kept = slice(None) if is_last[part].all() else np.repeat(is_last[part], sizes[part])
            self._cards[slots[kept]] = cards[kept]
        return fresh, firsts


def deal_once(
    index: ClassIndex,
    classes: np.ndarray,
    hand: int,
    rng: np.random.Generator,
    recordings: Recordings | None,
    earlier: np.ndarray | None = None,
) -> np.ndarray:
    """`Decks.deal` from fresh decks, in a time that follows these classes and not the dataset."""
    touched, places = np.unique(classes, return_inverse=True)
    decks = Decks(index, hand, rng, even=False, recordings=recordings, among=touched)
    return decks.deal(places.reshape(classes.shape), earlier)
