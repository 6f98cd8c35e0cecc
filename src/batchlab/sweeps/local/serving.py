"""A worker's side: it runs the jobs that it is sent, and sends back what they say."""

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
from typing import Any, NamedTuple

from batchlab.errors import UserError
from batchlab.runs.log import quietly
from batchlab.runs.request import Request
from batchlab.sweeps.task import score_of
from batchlab.system.memo import remembering
from batchlab.system.progress import reported_to
from batchlab.system.signals import STOP_SIGNALS, Interrupted, handling

CONTEXT_BYTES = 1 << 30
"""What CUDA takes for each process, beside the tensors."""


class Order(NamedTuple):
    """A job, with the surroundings that it would have had in the launcher's process."""

    request: Request
    folder: Path
    environment: dict[str, str]
    module_path: list[str]


class Outcome(NamedTuple):
    """`gpu_share` is the most of its GPU's memory that it took, if it trained."""

    score: float | None = None
    error: Exception | None = None
    gpu_share: float | None = None


def serve(connection: Connection, threads: int, environment: dict[str, str]) -> None:
    """It says how many GPUs there are. Then it takes an order and a GPU, and answers with an `Outcome`.

    In between it sends warnings as text, and its progress.
    """
    stopping = False

    def stop(number: int, _frame: Any) -> None:
        nonlocal stopping
        if not stopping:  # The terminal and the launcher both tell it.
            stopping = True
            raise Interrupted(number)

    def send(message: object) -> None:
        with suppress(OSError):  # A job that has lost its launcher still has to save.
            connection.send(message)

    with suppress(KeyboardInterrupt, EOFError, ConnectionError), handling(STOP_SIGNALS, stop):
        threading.Thread(target=_stop_with_the_launcher, daemon=True).start()
        _take_over(environment, threads)
        send(_set_up(threads))
        with remembering(), quietly(send), reported_to(send):
            while True:
                order, gpu = connection.recv()
                send(_outcome(order, gpu, threads))


def _take_over(environment: dict[str, str], threads: int) -> None:
    """The fork server has the variables of the first sweep that it served."""
    os.environ.clear()
    os.environ.update(environment, OMP_NUM_THREADS=str(threads))


def _set_up(threads: int) -> int:
    from batchlab.sweeps.local import preload  # noqa: F401, I001
    import torch
    from threadpoolctl import threadpool_limits

    threadpool_limits(threads)
    torch.set_num_threads(threads)
    return torch.cuda.device_count() or int(torch.backends.mps.is_available())


def _outcome(order: Order, gpu: int | None, threads: int) -> Outcome:
    import torch

    _take_over(order.environment, threads)
    sys.path[:] = order.module_path
    try:
        os.chdir(order.request.working_folder)
        if gpu is None or not torch.cuda.is_available():
            return Outcome(score_of(order.request, order.folder))
        torch.cuda.set_device(gpu)
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        before, score = torch.cuda.max_memory_reserved(), score_of(order.request, order.folder)
        peak, total = torch.cuda.max_memory_reserved(), torch.cuda.get_device_properties(gpu).total_memory
        torch.cuda.empty_cache()
        return Outcome(score, gpu_share=(peak + CONTEXT_BYTES) / total if peak > before else None)
    except Exception as error:
        failure = Outcome(error=_to_send(error))
    gc.collect()  # Its traceback has kept the job's model until now.
    return failure


def _to_send(error: Exception) -> Exception:
    """A traceback can't be pickled, and the launcher may lack the class of an error."""
    if isinstance(error, UserError | OSError):
        with suppress(Exception):
            return pickle.loads(pickle.dumps(error))
    return RuntimeError(f"{type(error).__name__}: {error}\n\n{''.join(traceback.format_exception(error))}")


def _stop_with_the_launcher() -> None:
    if (parent := multiprocessing.parent_process()) is not None:
        wait([parent.sentinel])
        os.kill(os.getpid(), signal.SIGTERM)
