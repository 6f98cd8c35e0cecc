"""Round-robin orders of classes."""

from collections.abc import Iterator

import numpy as np


def rotation(classes: int, per_batch: int, rows: int, rng: np.random.Generator | None) -> Iterator[np.ndarray]:
    """Yield endless [rows, per_batch] blocks of classes, read from consecutive shuffled rounds of all classes.

    At any point the classes' turns differ by at most 1, and so do their counts within a row. A row's classes are
    therefore distinct if there are enough. Without `rng`, every round has the same order.
    """
    left = np.empty(0, dtype=np.intp)  # NumPy shuffles words of this size twice as fast as others.
    while True:
        turns = left
        if len(left) < rows * per_batch:
            count = -(-(rows * per_batch - len(left)) // classes)
            rounds = np.tile(np.arange(classes), (count, 1))
            if rng is not None:
                rng.permuted(rounds, axis=1, out=rounds)
            turns = np.concatenate([left, rounds.ravel()])
            if rng is not None:
                _avoid_repeats(turns, len(left), classes, per_batch, rows, rng)
        yield turns[: rows * per_batch].reshape(rows, per_batch)
        left = turns[rows * per_batch :]


def _avoid_repeats(
    turns: np.ndarray, first_round: int, classes: int, per_batch: int, rows: int, rng: np.random.Generator
) -> None:
    """Reorder each round that starts within a row, so that it does not repeat the classes that ended the last round."""
    starts = np.arange(rows) * per_batch
    tails = (first_round - starts) % classes
    heads = (starts + per_batch - first_round) % classes
    seams = (tails > 0) & (heads > 0) & (tails + heads <= per_batch)
    for start, tail, head in np.column_stack([starts, tails, heads])[seams].tolist():
        in_tail = np.zeros(classes, dtype=bool)
        in_tail[turns[start : start + tail]] = True
        later = turns[start + per_batch - head :][:classes]
        taken = in_tail[later]
        if taken[:head].any():
            later[:] = np.concatenate([later[~taken], later[taken]])
            rng.shuffle(later[head:])
