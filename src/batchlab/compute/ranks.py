"""The processes that torchrun started, and the communication between them. A single process needs none."""

import atexit
import gc
import inspect
import os
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from typing import Any, TypeVar

import torch
from torch import distributed, nn
from torch.nn import functional as F
from torch.nn.parallel import DistributedDataParallel

from batchlab.compute.interfaces import choose_gloo_interface
from batchlab.errors import UserError
from batchlab.samplers.ranks import process_group, rank_share

Value = TypeVar("Value")
TIMEOUT = timedelta(hours=24)
"""The longest wait for a rank that is decoding or scoring. A dead rank is noticed at once, as its connections close."""


@dataclass(frozen=True)
class Ranks:
    """A process's rank among `size` processes, and the collective operations between them.

    `control_group` is a Gloo group for everything but gradients and embeddings, so that no message waits for a GPU.
    """

    rank: int = 0
    size: int = 1
    control_group: Any = None

    @staticmethod
    def join() -> "Ranks":
        if process_group() is None:
            if int(os.environ.get("WORLD_SIZE", "1")) == 1:
                return ALONE
            _start_process_group()
        return _create_ranks(distributed.group.WORLD)

    @property
    def is_main(self) -> bool:
        """True on rank 0, which alone scores, and reads and writes the run folder."""
        return self.rank == 0

    @property
    def place(self) -> tuple[int, int]:
        return self.rank, self.size

    def from_main(self, work: Callable[[], Value]) -> Value:
        box: list[Any] = [work() if self.is_main else None]
        if self.size > 1:
            distributed.broadcast_object_list(box, src=0, group=self.control_group)
        return box[0]

    def from_all(self, own: Value) -> list[Value]:
        values = [own] * self.size
        if self.size > 1:
            distributed.all_gather_object(values, own, group=self.control_group)
        return values

    def wait_for_all(self) -> None:
        """Wait for every rank, with our own long timeout. The caller's process group may have a short one."""
        self.highest(0)

    def highest(self, own: int) -> int:
        if self.size == 1:
            return own
        value = torch.tensor(own)
        distributed.all_reduce(value, distributed.ReduceOp.MAX, group=self.control_group)
        return int(value)

    def replicate(self, model: nn.Module) -> nn.Module:
        """Wrap the model so that its gradients are averaged over the ranks."""
        if self.size == 1 or not any(parameter.requires_grad for parameter in model.parameters()):
            return model
        known = inspect.signature(DistributedDataParallel).parameters  # Newer versions of torch have renamed it.
        own_buffers: dict[str, Any] = {
            "forward_sync_buffers" if "forward_sync_buffers" in known else "broadcast_buffers": False
        }
        # Looking for unused parameters also fixes the order of the sums, which a resumed run would otherwise change.
        return DistributedDataParallel(model, find_unused_parameters=True, **own_buffers)

    def gather(self, own: torch.Tensor, count: int) -> torch.Tensor:
        """Gather the embeddings of all `count` items of the batch, keeping the gradients of this rank's `own`."""
        if self.size == 1:
            return own
        sizes = [len(rank_share(count, rank, self.size)) for rank in range(self.size)]
        own = own[: sizes[self.rank]]  # With fewer items than ranks, some have embedded a stand-in.
        if own.requires_grad:  # Each rank holds one term of the model's gradient, so their mean must be their sum.
            own.register_hook(lambda gradient: gradient * self.size)
        padded = F.pad(own.detach(), (0, 0, 0, max(sizes) - len(own))).contiguous()
        shares = [torch.empty_like(padded) for _ in sizes]
        distributed.all_gather(shares, padded)
        return torch.cat([own if rank == self.rank else shares[rank][:size] for rank, size in enumerate(sizes)])

    def average_gradients(self, parameters: Iterable[nn.Parameter]) -> None:
        """Average the gradients of a loss's parameters, which a GPU's rounding would let drift apart between ranks."""
        for parameter in parameters if self.size > 1 else ():
            if parameter.grad is not None:
                distributed.all_reduce(parameter.grad.div_(self.size))

    def join_on_main(self, own: torch.Tensor, count: int) -> torch.Tensor:
        """Join the ranks' shares of `count` rows on the main rank. The other ranks get `own` back."""
        if not self.is_main:
            distributed.send(own.cpu().contiguous(), 0, self.control_group)
            return own
        whole = torch.empty(count, *own.shape[1:], dtype=own.dtype)
        whole[: len(own)] = own
        for rank in range(1, self.size):
            share = rank_share(count, rank, self.size)
            distributed.recv(whole[share.start : share.stop], rank, self.control_group)
        return whole

    def share_buffers(self, model: nn.Module) -> None:
        """Broadcast the main rank's buffers, which are the ones saved. Unsynchronised batch norms differ by rank."""
        for buffer in model.buffers() if self.size > 1 else ():
            dense = buffer.contiguous()
            distributed.broadcast(dense, src=0)
            buffer.copy_(dense)


ALONE = Ranks()


def synchronise_norms(model: nn.Module) -> nn.Module:
    """Convert batch norms to SyncBatchNorm. timm's converter keeps its norms' activations, which torch's would drop."""
    converter = sys.modules.get("timm.layers", nn.SyncBatchNorm)
    return converter.convert_sync_batchnorm(model)


def _start_process_group() -> None:
    choose_gloo_interface()
    with_gpus = torch.cuda.is_available() and distributed.is_nccl_available()
    try:
        distributed.init_process_group("cpu:gloo,cuda:nccl" if with_gpus else "gloo", timeout=TIMEOUT)
    except ValueError as error:
        raise UserError(f"WORLD_SIZE is set, but the ranks can't meet ({error}). Start them with torchrun.") from error
    atexit.register(_end_process_group)


def _end_process_group() -> None:
    """Free the groups, which ends Gloo's threads. One that frees a tensor while Python shuts down aborts the rank."""
    # Those threads need the GIL to free their last tensors, and torch 2.6 holds it while it waits for them.
    time.sleep(0.5)
    if process_group() is not None:
        distributed.destroy_process_group()
    _create_ranks.cache_clear()
    gc.collect()


@cache
def _create_ranks(world: Any) -> Ranks:
    return Ranks(world.rank(), world.size(), distributed.new_group(backend="gloo", timeout=TIMEOUT))
