"""Checking what a sampler is given to observe, and gathering it from all ranks."""

from typing import Any

import numpy as np

from batchlab.errors import UserError
from batchlab.labels import as_array
from batchlab.samplers.base import BatchSampler
from batchlab.samplers.ranks import process_group


def read_observation(
    sampler: BatchSampler, indices: Any, values: Any, gathers: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """Return the items and the [items, width] values of the global batch, without non-finite rows."""
    items, rows, count = as_array(indices), as_array(values), len(sampler._index.codes)
    if gathers:
        items, rows = _gather(sampler, items, rows)
    if items.ndim != 1 or items.dtype.kind not in "iu" or ((items < 0) | (items >= count)).any():
        raise UserError(f"observe() takes the batch's item indices, from 0 to {count - 1}, as the sampler gave them.")
    if rows.ndim != 2 or len(rows) != len(items):
        raise _shape_error(rows, len(items), *rows.shape[-1:])
    finite = np.isfinite(rows).all(axis=1)  # A step that overflows in fp16 is skipped, not fatal.
    return items[finite], rows[finite].astype(np.float64)


def check_width(rows: np.ndarray, width: int) -> None:
    if rows.shape[1] != width:
        raise _shape_error(rows, len(rows), width)


def _gather(sampler: BatchSampler, items: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    _, world_size = sampler._ranks()
    if world_size == 1 or items.size != sampler.batch_size // world_size:
        return items, rows
    group = process_group()
    if group is None or group.get_world_size() != world_size:
        raise UserError(
            f"observe() got one rank's {items.size} items, and has no process group of {world_size} to gather "
            f"the rest from. Pass all {sampler.batch_size} of the global batch, or the ranks' batches will differ."
        )
    slices: list[Any] = [None] * world_size
    group.all_gather_object(slices, (items, rows))
    return np.concatenate([part for part, _ in slices]), np.concatenate([part for _, part in slices])


def _shape_error(rows: np.ndarray, items: int, *width: int) -> UserError:
    return UserError(
        f"observe() got embeddings of shape {rows.shape} for {items} indices. "
        f"Pass one row per item, always of the same width: {(items, *width)}."
    )
