"""Shuffled combinations of k out of n, generated without listing them all."""

import math
import sys
from collections.abc import Iterator

import numpy as np

LISTED_UP_TO = 1 << 16
FEISTEL_ROUNDS = 6


def shuffle_combinations(n: int, k: int, repeats: int, rows: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Yield [rows, k] blocks of combinations, until each has come `repeats` times. The last may be shorter.

    If their number overflows an integer, no pass could end anyway, so they are drawn independently and endlessly.
    """
    total = math.comb(n, k) * repeats
    if total > sys.maxsize:
        while True:
            yield np.stack([rng.choice(n, k, replace=False) for _ in range(rows)])

    binomials = np.array([[min(math.comb(m, size), total) for m in range(n)] for size in range(k, 0, -1)])
    for numbers in _shuffle_range(total, rows, rng):
        # In the combinatorial number system, a number is comb(c_k, k) + ... + comb(c_1, 1).
        left = numbers // repeats
        members = np.empty((len(numbers), k), dtype=np.int64)
        for place, column in enumerate(binomials):
            members[:, place] = np.searchsorted(column, left, side="right") - 1
            left -= column[members[:, place]]
        yield rng.permuted(members, axis=1)


def _shuffle_range(total: int, rows: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    if total <= LISTED_UP_TO:
        yield from np.split(rng.permutation(total), range(rows, total, rows))
        return
    keys = rng.integers(0, 1 << 64, size=FEISTEL_ROUNDS, dtype=np.uint64)
    half = ((total - 1).bit_length() + 1) // 2
    for first in range(0, total, rows):
        numbers = _feistel(np.arange(first, min(first + rows, total), dtype=np.uint64), half, keys)
        # The cipher permutes a power of 4. Following its cycles back into range permutes the range.
        while (outside := numbers >= np.uint64(total)).any():
            numbers[outside] = _feistel(numbers[outside], half, keys)
        yield numbers.astype(np.int64)


def _feistel(numbers: np.ndarray, half: int, keys: np.ndarray) -> np.ndarray:
    """Apply a keyed permutation of the numbers below `4 ** half`."""
    bits = np.uint64(half)
    left, right = numbers >> bits, numbers & np.uint64((1 << half) - 1)
    for key in keys:
        mixed = (right + key) * np.uint64(0x9E3779B97F4A7C15)
        mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
        left, right = right, left ^ (mixed >> np.uint64(64 - half))
    return (left << bits) | right
