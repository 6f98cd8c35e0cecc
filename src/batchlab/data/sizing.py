"""A batch size and a group size that the data can fill, whichever sampler is used."""

import numpy as np

BATCH_SIZE, GROUP_SIZE = 128, 4


def auto_group_size(class_sizes: np.ndarray) -> int:
    """4. Pairs where most classes are smaller than that, and more where classes are too few to fill a batch."""
    if np.median(class_sizes) < GROUP_SIZE:
        return 2
    to_fill = BATCH_SIZE // _power_of_two(len(class_sizes))
    return max(GROUP_SIZE, min(to_fill, _power_of_two(int(class_sizes.min()))))


def auto_batch_size(class_sizes: np.ndarray, group_size: int) -> int:
    """128, or fewer where there are not the classes for so many groups."""
    classes = int((class_sizes >= group_size).sum())
    return max(2, _power_of_two(min(classes, BATCH_SIZE // group_size))) * group_size


def _power_of_two(limit: int) -> int:
    """The largest one up to `limit`."""
    return 1 << (max(limit, 1).bit_length() - 1)
