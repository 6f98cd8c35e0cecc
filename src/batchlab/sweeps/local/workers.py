"""Starting and stopping the worker processes."""

import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar

from batchlab.sweeps.local.serving import serve
from batchlab.sweeps.pool import SAVING_SECONDS
from batchlab.system.faults import MachineFault

FORKS = sys.platform == "linux"
"""From a server that has imported torch and has not used it, so they share its memory and start at once."""


class Worker:
    """`gpu` is the one that it has used."""

    everyone: ClassVar[list["Worker"]] = []

    def __init__(self, threads: int) -> None:
        context: Any = multiprocessing.get_context("forkserver" if FORKS else "spawn")
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(theirs, threads, dict(os.environ)))
        self.gpu: int | None = None
        with theirs, _apart():
            self.process.start()
        self.everyone.append(self)

    def count_gpus(self) -> int:
        """The first thing that it says."""
        try:
            return int(self.connection.recv())
        except (EOFError, ConnectionError):
            raise MachineFault("A worker could not start. See its error above, or use hydra/launcher=basic.") from None

    def stop(self, seconds: float = SAVING_SECONDS) -> int:
        """Returns its exit code. One that is idle ends when its connection does."""
        self.connection.close()
        self.process.join(max(0, seconds))
        if self.process.is_alive():
            self.process.kill()
            self.process.join()
        self.everyone.remove(self)
        return self.process.exitcode


def import_ahead() -> None:
    """It returns at once, so that the jobs can be composed meanwhile."""
    if FORKS:
        from multiprocessing import forkserver

        forkserver.set_forkserver_preload(["batchlab.sweeps.local.preload"])
        with _apart():
            forkserver.ensure_running()


@contextmanager
def stopping_the_workers() -> Iterator[None]:
    """At the end of a sweep. Any job that is still running saves first."""
    try:
        yield
    finally:
        workers, deadline = Worker.everyone[:], time.monotonic() + SAVING_SECONDS
        try:
            for worker in workers:
                worker.connection.close()
                # On Windows this would end it at once, and the console has told it already.
                if sys.platform != "win32" and worker.process.is_alive():
                    with suppress(ProcessLookupError):
                        os.kill(worker.process.pid, signal.SIGTERM)
            for worker in workers:
                worker.stop(deadline - time.monotonic())
        finally:  # A second Ctrl-C does not wait.
            for worker in Worker.everyone[:]:
                worker.stop(0)


@contextmanager
def _apart() -> Iterator[None]:
    """A new Python would run the user's script again, and import from the current folder, which may be anyone's."""
    main, folder = sys.modules["__main__"], Path.cwd()
    sys.modules["__main__"] = ModuleType("__main__")
    os.chdir(Path(__file__).parents[3])
    try:
        yield
    finally:
        os.chdir(folder)
        sys.modules["__main__"] = main
