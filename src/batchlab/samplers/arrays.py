"""Operations on arrays that consist of consecutive runs, such as the items of one class after another."""

import numpy as np


def run_starts(sizes: np.ndarray) -> np.ndarray:
    """Return the start of each run, for consecutive runs of these sizes."""
    return np.cumsum(sizes) - sizes


def spans(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return the concatenation of `range(start, start + size)` for each start and size."""
    places = np.repeat(starts - run_starts(sizes), sizes)
    places += np.arange(len(places))
    return places


def stable_order(keys: np.ndarray) -> np.ndarray:
    """Return `np.argsort(keys, kind="stable")` for non-negative 32-bit keys, but faster.

    Keys of 16 bits take NumPy's radix sort. Sorting a wider key with its position packed under it takes its SIMD
    sort, which is several times faster than its argsort.
    """
    if keys.max(initial=0) < 1 << 16:
        return keys.astype(np.uint16).argsort(kind="stable").astype(np.uint32)
    bits = max(len(keys) - 1, 0).bit_length()
    packed: np.ndarray = keys.astype(np.int64)
    packed <<= bits
    packed |= np.arange(len(keys), dtype=np.uint32)
    packed.sort()
    packed &= (1 << bits) - 1
    return packed.astype(np.uint32, copy=False)


def shuffle_runs(sizes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a random permutation that keeps each position within its run.

    It sorts 64-bit words that hold the run, a random key and the position, from the top bits down. Unlike swapping,
    that reads memory in order. For one run, or up to 2^16 positions, the random keys have 30 bits or more.
    """
    total = int(sizes.sum())
    place_bits, run_bits = total.bit_length(), (len(sizes) - 1).bit_length()
    keys = rng.bit_generator.random_raw(total)
    keys &= np.uint64((1 << (64 - run_bits)) - (1 << place_bits))
    if run_bits:
        keys |= np.repeat(np.arange(len(sizes), dtype=np.uint64) << np.uint64(64 - run_bits), sizes)
    keys |= np.arange(total, dtype=np.uint32)
    keys.sort()
    keys &= np.uint64((1 << place_bits) - 1)
    return keys.view(np.int64)
