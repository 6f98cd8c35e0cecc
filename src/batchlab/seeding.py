"""Independent random streams, each identified by a seed, a purpose and a position."""

from enum import IntEnum

import numpy as np


class Purpose(IntEnum):
    """The use of a random stream, which is part of its key. Changing a number changes the results of stored runs."""

    SAMPLER = 0
    SPLIT = 1
    MODEL = 2
    LOSS = 3
    STEP = 4
    AUGMENT = 5
    TRANSFORM = 6
    WORKERS = 7
    PAIRS = 8
    GLYPHS = 9
    WINDOWS = 10
    DIAGNOSTICS = 11
    BOOTSTRAP = 12
    DATASET = 13
    CROP = 14
    NOISE = 15
    EPISODES = 16
    BATCH_NORM = 17
    NEGATIVES = 18
    SKETCH = 19


def stream(seed: int, purpose: Purpose, *position: int) -> np.random.Generator:
    """Return the generator for a seed, a purpose and a position.

    The parts of the key are never added up: with `seed + epoch`, seed 1 would replay seed 0 one epoch later.
    """
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(int(purpose), *position)))


def derived_seed(seed: int, purpose: Purpose, *position: int) -> int:
    """Return a 32-bit seed for the same key as `stream`, for libraries that take a number and not a generator."""
    return int(np.random.SeedSequence(seed, spawn_key=(int(purpose), *position)).generate_state(1)[0])
