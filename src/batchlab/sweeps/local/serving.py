"""The code that runs in a worker process."""

import gc
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import NamedTuple

from batchlab.errors import UserError
from batchlab.runs.log import WarningsOnly
from batchlab.runs.request import Request
from batchlab.sweeps.stopping import STOP_GUARD
from batchlab.sweeps.task import JobRunner
from batchlab.system.progress import forward_progress

CONTEXT_BYTES = 1 << 30
"""The GPU memory that CUDA takes for each process, beside the tensors."""

# An executor can keep state between calls only in a module. `set_up` sets these in a worker, which serves one sweep.
_runner: JobRunner
_messages: Connection


class Order(NamedTuple):
    """A job, with the environment variables and the `sys.path` that it would have had in the launcher's process."""

    request: Request
    folder: Path
    environment: dict[str, str]
    module_path: list[str]


class Outcome(NamedTuple):
    """A job's score or error. `gpu_share` is the largest share of its GPU's memory that it took, if it trained."""

    score: float | None = None
    error: Exception | None = None
    gpu_share: float | None = None


def set_up(messages: Connection, environment: dict[str, str], threads: int, force: bool) -> None:
    """Prepare a new worker. Its jobs send their warnings and their progress through `messages`."""
    global _runner, _messages
    _runner, _messages = JobRunner(force, WarningsOnly(_send)), messages
    STOP_GUARD.install()
    threading.Thread(target=_exit_with_the_launcher, daemon=True).start()
    _replace_environment(environment)

    from batchlab.sweeps.local import preload  # noqa: F401, I001
    import torch
    from threadpoolctl import threadpool_limits

    threadpool_limits(threads)
    torch.set_num_threads(threads)


def count_gpus() -> int:
    """Return the number of GPUs that torch can use. `device_count` also counts those whose driver is too old."""
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else int(torch.backends.mps.is_available())


def accepts_jobs() -> bool:
    return not STOP_GUARD.received


def run_order(order: Order, gpu: int | None) -> Outcome:
    _replace_environment(order.environment)
    sys.path[:] = order.module_path
    try:
        with STOP_GUARD.running_job(), forward_progress(_send):
            os.chdir(order.request.working_folder)
            return _run_on(gpu, order)
    except Exception as error:
        failure = Outcome(error=_make_picklable(error))
    gc.collect()  # The traceback has kept the job's model until now.
    return failure


def _run_on(gpu: int | None, order: Order) -> Outcome:
    import torch

    if gpu is None or not torch.cuda.is_available():
        return Outcome(_runner.run(order.request, order.folder))
    torch.cuda.set_device(gpu)
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    before, score = torch.cuda.max_memory_reserved(), _runner.run(order.request, order.folder)
    peak, total = torch.cuda.max_memory_reserved(), torch.cuda.get_device_properties(gpu).total_memory
    torch.cuda.empty_cache()
    return Outcome(score, gpu_share=(peak + CONTEXT_BYTES) / total if peak > before else None)


def _send(message: object) -> None:
    with suppress(OSError):  # A job that has lost its launcher still has to save.
        _messages.send(message)


def _replace_environment(environment: dict[str, str]) -> None:
    os.environ.clear()  # The fork server has the variables of the first sweep that it served.
    os.environ.update(environment)


def _make_picklable(error: Exception) -> Exception:
    """Turn an unknown error into text. An executor breaks if the launcher can't import the error's class."""
    if isinstance(error, UserError | OSError):
        with suppress(Exception):
            return pickle.loads(pickle.dumps(error))
    return RuntimeError(f"{type(error).__name__}: {error}\n\n{''.join(traceback.format_exception(error))}")


def _exit_with_the_launcher() -> None:
    """Let the job save, and then exit. An executor's worker would outlive a killed launcher for ever."""
    if (parent := multiprocessing.parent_process()) is not None:
        wait([parent.sentinel])
        os.kill(os.getpid(), signal.SIGTERM)
        with STOP_GUARD.busy:
            os._exit(0)
