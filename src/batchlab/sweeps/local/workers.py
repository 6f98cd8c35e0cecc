"""Starting and stopping the worker processes.

These are the standard library's executors. loky's start a new interpreter each, which spends seconds on importing
torch, and are replaced when their memory grows, which drops the data that a sweep's jobs share.
"""

import multiprocessing
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from batchlab.sweeps.local import serving
from batchlab.sweeps.stopping import SAVING_SECONDS
from batchlab.system.faults import MachineFault

USES_FORK_SERVER = sys.platform == "linux"
"""True if workers fork from a server that has imported torch, so that they share its memory and start at once."""


class Worker:
    """An executor with one process. In a larger one, a job that is killed would fail all the others.

    Each executor waits for its own process, so no wait comes near Windows's limit of 63 handles.

    Attributes:
        gpu: The GPU that the process has used.
    """

    def __init__(self, threads: int, force: bool) -> None:
        context: Any = multiprocessing.get_context("forkserver" if USES_FORK_SERVER else "spawn")
        self.messages, sender = context.Pipe(duplex=False)
        self.gpu: int | None = None
        settings = sender, os.environ | {"OMP_NUM_THREADS": str(threads)}, threads, force
        with sender, _hide_user_modules():
            self.executor = ProcessPoolExecutor(1, context, serving.set_up, settings)
            started = self.executor.submit(os.getpid)
        try:
            pid = started.result()
        except BrokenExecutor:
            raise MachineFault("A worker could not start. See its error above, or use hydra/launcher=basic.") from None
        (self.process,) = (child for child in multiprocessing.active_children() if child.pid == pid)

    def accepts_jobs(self) -> bool:
        """Return False if the process has died or was told to stop."""
        with suppress(BrokenExecutor):
            return self.executor.submit(serving.accepts_jobs).result()
        return False

    def read_messages(self) -> Iterator[Any]:
        """Yield the warnings and the progress that have arrived."""
        with suppress(EOFError, OSError):
            while self.messages.poll():
                yield self.messages.recv()


def start_fork_server() -> None:
    """Begin to import torch for the workers, and return at once, so that the jobs can be composed meanwhile."""
    if USES_FORK_SERVER:
        from multiprocessing import forkserver

        forkserver.set_forkserver_preload(["batchlab.sweeps.local.preload"])
        with _hide_user_modules():
            forkserver.ensure_running()


def stop_workers(workers: Sequence[Worker]) -> None:
    """Let any job that is still running save, and end the processes. An executor itself would wait for the job."""

    def kill() -> None:
        for worker in workers:
            worker.process.kill()

    deadline = threading.Timer(SAVING_SECONDS, kill)
    deadline.start()
    try:
        for worker in workers:
            worker.messages.close()
            if sys.platform != "win32":  # There it would end at once, and the console has told it already.
                worker.process.terminate()
        for worker in workers:
            worker.executor.shutdown()
    finally:  # A second Ctrl-C does not wait.
        deadline.cancel()
        kill()


@contextmanager
def _hide_user_modules() -> Iterator[None]:
    """Keep a new Python from running the user's script again, and from importing from the current folder."""
    main, folder = sys.modules["__main__"], Path.cwd()
    sys.modules["__main__"] = ModuleType("__main__")
    os.chdir(Path(__file__).parents[3])
    try:
        yield
    finally:
        os.chdir(folder)
        sys.modules["__main__"] = main
