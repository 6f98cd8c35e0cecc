"""The sizes of batches and groups that a run gives its sampler, where the user leaves them to the data."""

from typing import Any

import numpy as np

BATCH_SIZE, GROUP_SIZE = 128, 4


def auto_group_size(class_sizes: np.ndarray, batch_size: int | None = None, wanted: int = GROUP_SIZE) -> int:
    """Return the `wanted` size, or 2 where most classes have under 4 items, or more where classes are few.

    If that size can't make a given `batch_size` of two classes or more, return the smallest size that can.
    """
    typical = np.median(class_sizes)
    to_fill = BATCH_SIZE // power_of_two_up_to(len(class_sizes))
    usual = 2 if typical < GROUP_SIZE else max(wanted, min(to_fill, power_of_two_up_to(int(class_sizes.min()))))
    if batch_size is None:
        return usual
    sizes = [usual, *range(GROUP_SIZE, min(int(typical), batch_size) + 1), 3, 2]
    return next(
        (size for size in sizes if batch_size % size == 0 and 2 <= batch_size // size <= len(class_sizes)), usual
    )


def auto_batch_size(class_sizes: np.ndarray, group_size: int) -> int:
    """Return 128, or fewer where too few classes can fill a group."""
    classes = int((class_sizes >= group_size).sum())
    return max(2, power_of_two_up_to(min(classes, BATCH_SIZE // group_size))) * group_size


def sampler_arguments(batch_size: int, group_size: int, seed: int, classes: int) -> dict[str, Any]:
    """Return the arguments that a run fills in for its sampler, besides the labels."""
    return {
        "batch_size": batch_size,
        "seed": seed,
        "rank": 0,  # Every rank draws the whole batch, and its loader reads a share of it.
        "world_size": 1,
        "samples_per_class": group_size,
        "classes_per_batch": max(1, min(batch_size // group_size, classes)),
    }


def power_of_two_up_to(limit: int) -> int:
    return 1 << (max(limit, 1).bit_length() - 1)
