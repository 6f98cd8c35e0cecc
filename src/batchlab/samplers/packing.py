"""Packing groups into as many batches of distinct classes as possible, at random."""

from bisect import bisect_left

import numpy as np

from batchlab.samplers.base import BLOCK_ITEMS

TRADING_ROUNDS = 6
"""Each round parts half of the groups that the packing put together, so under 2% are left so."""


def most_batches(groups: np.ndarray, per_batch: int) -> int:
    """The largest B with `sum(min(groups, B)) >= B * per_batch`, since a class gives a batch one group."""

    def too_many(batches: int) -> bool:
        return bool(np.minimum(groups, batches).sum() < batches * per_batch)

    return bisect_left(range(1, int(groups.sum()) // per_batch + 1), True, key=too_many)


def pack(groups: np.ndarray, batches: int, per_batch: int, rng: np.random.Generator) -> np.ndarray:
    """A [batches, per_batch] table with distinct classes in a row, and class c at most `groups[c]` times.

    Filling the table column by column is always valid, but keeps the same classes together row after row.
    Random pairs of rows then trade classes, which keeps it valid and mixes it (the Curveball algorithm).
    """
    order = rng.permutation(len(groups))
    counts = np.minimum(groups[order], batches)
    ends = np.cumsum(counts)
    surplus = rng.choice(ends[-1], ends[-1] - batches * per_batch, replace=False)
    counts -= np.bincount(np.searchsorted(ends, surplus, side="right"), minlength=len(counts))
    columns = np.repeat(np.arange(len(groups), dtype=np.uint32), counts).reshape(per_batch, batches)
    table = np.ascontiguousarray(columns.T)

    step = max(1, BLOCK_ITEMS // (2 * per_batch))
    for _ in range(TRADING_ROUNDS):
        pairs = rng.permutation(batches)[: batches - batches % 2].reshape(-1, 2)
        for first in range(0, len(pairs), step):
            rows = pairs[first : first + step]
            traded = _trade(table.take(rows, axis=0).reshape(len(rows), -1), len(groups), rng)
            table[rows] = traded.reshape(len(rows), 2, per_batch)

    table = table[rng.permutation(batches)]
    for first in range(0, batches, step):
        table[first : first + step] = rng.permuted(order.take(table[first : first + step]), axis=1)
    return table


def _trade(pools: np.ndarray, classes: int, rng: np.random.Generator) -> np.ndarray:
    """Shuffle each row of two batches' classes, so that a class they share stays in both halves."""
    # A random ticket sits above the class number in one word, so that a plain sort is the shuffle.
    bits = classes.bit_length()
    word, width = (np.uint32, 32) if bits <= 16 else (np.uint64, 64)
    pools.sort(axis=1)
    keys = (_half_words(pools.size, rng) if width == 32 else rng.bit_generator.random_raw(pools.size)).reshape(
        pools.shape
    )
    number, ticket = word((1 << bits) - 1), word((1 << width) - (1 << bits))
    np.clip(keys, word(1 << bits), ticket - word(1), out=keys)
    keys &= ticket
    shared = np.flatnonzero(pools.ravel()[1:] == pools.ravel()[:-1])
    shared = shared[(shared + 1) % pools.shape[1] > 0]
    keys.ravel()[shared], keys.ravel()[shared + 1] = 0, ticket
    keys |= pools
    keys.sort(axis=1)
    keys &= number
    return keys


def _half_words(count: int, rng: np.random.Generator) -> np.ndarray:
    """What `rng.integers` gives for an even count of any uint32, in half the time. It splits 64-bit words too."""
    spare = rng.bit_generator.state["has_uint32"]  # Half of one, which an earlier draw left.
    first = rng.integers(1 << 32, size=spare, dtype=np.uint32)
    middle = rng.bit_generator.random_raw(count // 2 - spare).astype("<u8", copy=False).view("<u4")
    return np.concatenate([first, middle, rng.integers(1 << 32, size=spare, dtype=np.uint32)])
