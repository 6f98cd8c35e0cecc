"""DataLoader workers that stop only with their parent, and that cope with full shared memory."""

import math
import multiprocessing
import os
import shutil
import signal
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, get_worker_info

from batchlab.errors import UserError
from batchlab.system.signals import NOTICES

SHARED_MEMORY = Path("/dev/shm")
SPARE_SHARED_BYTES = 1 << 20
"""The shared memory that is left free for the workers' locks."""
SMALL_BYTES = 1 << 14
MORE_SHARED_MEMORY = "Docker gives it 64 MB unless it is told otherwise: docker run --shm-size=8g."


def worker_options(count: int) -> dict[str, Any]:
    """Return the DataLoader arguments for `count` workers."""
    if count and _free_shared_memory() < SPARE_SHARED_BYTES:
        warnings.warn(f"{SHARED_MEMORY} is full, so the loader has no workers. {MORE_SHARED_MEMORY}", stacklevel=2)
        count = 0
    if count == 0:
        return {}
    method = multiprocessing.get_start_method()
    if method not in ("fork", "spawn"):  # joblib's own can't carry tensors, and a fork server is the wrong parent.
        method = "fork" if sys.platform == "linux" else "spawn"
    return {"num_workers": count, "multiprocessing_context": method, "worker_init_fn": _ignore_job_signals}


def send_to_parent(tensor: torch.Tensor) -> Any:
    """Prepare a tensor for a worker to return, through the pipe if it is small or shared memory is full.

    torch alone would drop a tensor that shared memory has no room for, and then wait for it forever.
    """
    if get_worker_info() is None:
        return tensor
    if tensor.nbytes < SMALL_BYTES:
        return _PipedTensor(tensor)
    if _free_shared_memory() > SPARE_SHARED_BYTES + 2 * tensor.nbytes:
        with suppress(RuntimeError):  # Another worker was quicker.
            return tensor.share_memory_()
    warnings.warn(
        f"{SHARED_MEMORY} has no room for a batch, which slows the loader. {MORE_SHARED_MEMORY}", stacklevel=2
    )
    return _PipedTensor(tensor)


class _PipedTensor:
    """A wrapper that is pickled as an array, and unpickled as the original tensor with the same strides."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self._order = sorted(range(tensor.ndim), key=tensor.stride, reverse=True)
        self._values = tensor.permute(self._order).numpy()

    def __reduce__(self) -> tuple[Any, ...]:
        return _as_tensor, (self._values, np.argsort(self._order).tolist())


def _as_tensor(values: np.ndarray, order: list[int]) -> torch.Tensor:
    return torch.from_numpy(values).permute(order)


def _free_shared_memory() -> float:
    return shutil.disk_usage(SHARED_MEMORY).free if sys.platform == "linux" and SHARED_MEMORY.is_dir() else math.inf


def receive_batches(loader: DataLoader[Any]) -> Iterator[Any]:
    """Yield the loader's batches, and raise any UserError that a worker returns in place of one.

    Workers return these errors because torch would paste a traceback into the message of a raised one.
    """
    try:
        for batch in loader:
            if isinstance(batch, UserError):
                raise batch
            yield batch
    except (ConnectionError, EOFError, FileNotFoundError):
        # A worker may have died while sending a batch. Wait for SIGCHLD, on which torch raises a clearer error.
        time.sleep(1 if loader.num_workers else 0)
        raise


def _ignore_job_signals(_worker: int) -> None:
    """Make a worker ignore the signals sent to the whole job, since its death would break off the last step."""
    for number in (signal.SIGINT, *NOTICES):
        signal.signal(number, signal.SIG_IGN)
    parent = multiprocessing.parent_process()
    if sys.platform == "linux" and parent is not None:  # Other systems don't report a signal's sender.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        threading.Thread(target=_exit_with_parent, args=[parent.pid], daemon=True).start()


def _exit_with_parent(parent: int) -> None:
    """Exit the worker when its parent sends SIGTERM or dies, whatever the worker is doing."""
    while os.getppid() == parent:
        received = signal.sigtimedwait([signal.SIGTERM], 0.5)
        if received is not None and received.si_pid == parent:
            break
    os._exit(0)
