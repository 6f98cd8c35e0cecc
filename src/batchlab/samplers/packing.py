"""Random packing of groups into as many batches of distinct classes as possible."""

from bisect import bisect_left

import numpy as np

from batchlab.samplers.base import BLOCK_ITEMS

TRADING_ROUNDS = 6
"""The class_mask of mixing rounds. Each separates half of the groups packed together, so under 2% stay together."""


def most_batches(groups: np.ndarray, per_batch: int) -> int:
    """Return the largest B with `sum(min(groups, B)) >= B * per_batch`. A class gives each batch at most one group."""

    def too_many(batches: int) -> bool:
        return bool(np.minimum(groups, batches).sum() < batches * per_batch)

    return bisect_left(range(1, int(groups.sum()) // per_batch + 1), True, key=too_many)


def pack(groups: np.ndarray, batches: int, per_batch: int, rng: np.random.Generator) -> np.ndarray:
    """Return a [batches, per_batch] table with distinct classes in each row, and class c at most `groups[c]` times.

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
    # A random key sits above the class number in one word, so that a plain sort is the shuffle.
    bits = classes.bit_length()
    word, width = (np.uint32, 32) if bits <= 16 else (np.uint64, 64)
    pools.sort(axis=1)
    keys = (_random_uint32(pools.size, rng) if width == 32 else rng.bit_generator.random_raw(pools.size)).reshape(
        pools.shape
    )
    class_mask, key_mask = word((1 << bits) - 1), word((1 << width) - (1 << bits))
    np.clip(keys, word(1 << bits), key_mask - word(1), out=keys)
    keys &= key_mask
    shared = np.flatnonzero(pools.ravel()[1:] == pools.ravel()[:-1])
    shared = shared[(shared + 1) % pools.shape[1] > 0]
    keys.ravel()[shared], keys.ravel()[shared + 1] = 0, key_mask
    keys |= pools
    keys.sort(axis=1)
    keys &= class_mask
    return keys


def _random_uint32(count: int, rng: np.random.Generator) -> np.ndarray:
    """Return what `rng.integers` gives for an even count of full-range uint32, in half the time."""
    spare = rng.bit_generator.state["has_uint32"]  # Half of a 64-bit word, left by an earlier draw.
    first = rng.integers(1 << 32, size=spare, dtype=np.uint32)
    middle = rng.bit_generator.random_raw(count // 2 - spare).astype("<u8", copy=False).view("<u4")
    return np.concatenate([first, middle, rng.integers(1 << 32, size=spare, dtype=np.uint32)])
