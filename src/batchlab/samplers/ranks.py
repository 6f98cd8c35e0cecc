"""The rank and world size of this process, and checks that a batch can be divided among ranks."""

import sys
from typing import Any

from batchlab.errors import UserError, whole_number


def process_group() -> Any | None:
    """Return `torch.distributed` if it is initialised, else None. Never import torch."""
    distributed = sys.modules.get("torch.distributed")
    running = distributed is not None and distributed.is_available() and distributed.is_initialized()
    return distributed if running else None


def rank_and_world_size(rank: int | None, world_size: int | None) -> tuple[int, int]:
    group = process_group()
    if world_size is None:
        world_size = group.get_world_size() if group else 1
    world_size = whole_number("world_size", world_size)
    if rank is None:
        if world_size > 1 and group is None:
            raise UserError(
                f"world_size={world_size} needs a rank, as torch.distributed is not running. "
                f"Give each process its own, from rank=0 to rank={world_size - 1}."
            )
        rank = group.get_rank() if group and world_size > 1 else 0
    rank = whole_number("rank", rank, minimum=0)
    if rank >= world_size:
        raise UserError(
            f"rank={rank} is not below world_size={world_size}. Ranks count from 0: "
            f"use rank={world_size - 1} or less, or world_size={rank + 1}."
        )
    return rank, world_size


def rank_share(count: int, rank: int, world_size: int) -> range:
    """Return the positions that a rank takes among `count` items, which need not divide evenly."""
    return range(count * rank // world_size, count * (rank + 1) // world_size)


def check_multiple(batch_size: int, unit: int, reason: str) -> None:
    if batch_size % unit:
        raise UserError(
            f"batch_size={batch_size} is not a multiple of {unit} ({reason}). "
            f"Use batch_size={max(batch_size // unit, 1) * unit}."
        )


def check_slices(batch_size: int, world_size: int, group_size: int = 1) -> None:
    groups = f", each with whole groups of {group_size}" if group_size > 1 else ""
    check_multiple(batch_size, world_size * group_size, f"{world_size} ranks{groups}")
