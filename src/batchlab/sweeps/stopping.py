"""Stopping jobs that run in other processes, so that each saves a checkpoint first."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from batchlab.runs.folder import RunFolder
from batchlab.system.faults import resume_command
from batchlab.system.locks import is_held_elsewhere
from batchlab.system.signals import STOP_SIGNALS, Interrupted, handle_signals

if TYPE_CHECKING:
    from batchlab.sweeps.sweep import Sweep

SAVING_SECONDS = 30


def raise_interrupted(number: int, _frame: Any) -> NoReturn:
    raise Interrupted(number)


@contextmanager
def catch_stop_signals(sweep: "Sweep") -> Iterator[None]:
    """Raise `Interrupted` in the launching process on Ctrl-C or SIGTERM, and say how to resume the sweep."""
    stopping = False

    def stop(number: int, _frame: Any) -> None:
        nonlocal stopping
        if not stopping and sweep.folder is not None and "joblib" in sweep.config.hydra.launcher._target_:
            stopping = True
            _let_joblib_workers_save(sweep.folder, number)
        raise Interrupted(number)

    try:
        with handle_signals(STOP_SIGNALS, stop):
            yield
    except KeyboardInterrupt:
        if sweep.folder is not None:
            print(f"Resume the whole sweep with: {resume_command(sweep.folder)}", file=sys.stderr)
        raise


def _let_joblib_workers_save(folder: Path, number: int) -> None:
    """Pass the signal on and wait for the jobs to end, since joblib kills its workers when it is interrupted."""
    workers = [child.pid for child in multiprocessing.active_children() if child.pid and _is_joblib_worker(child)]
    # On Windows a signal would end them at once, and the console has told them already.
    for worker in workers if sys.platform != "win32" else ():
        with suppress(ProcessLookupError):
            os.kill(worker, number)
    locks, deadline = list(folder.rglob(RunFolder(Path()).lock.name)), time.monotonic() + SAVING_SECONDS
    while workers and any(map(is_held_elsewhere, locks)) and time.monotonic() < deadline:
        time.sleep(0.1)


def _is_joblib_worker(process: object) -> bool:
    return "loky" in type(process).__module__


class StopGuard:
    """A worker's handler of stop signals: it interrupts the current job, refuses later ones, and keeps the process.

    joblib would kill all its workers if one died between two jobs.

    Attributes:
        received: The first signal that arrived, or 0.
        busy: A lock that is held while a job runs.
    """

    def __init__(self) -> None:
        self.received = 0
        self.busy = threading.Lock()
        self._installed = False

    def install(self) -> None:
        self._installed = True
        for number in STOP_SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, self._receive)

    @contextmanager
    def running_job(self) -> Iterator[None]:
        """Let a signal interrupt the block. Outside a worker, this does nothing."""
        if _is_joblib_worker(multiprocessing.current_process()):
            self.install()
        with self.busy if self._installed else nullcontext():
            if self.received:
                raise Interrupted(self.received)
            yield

    def _receive(self, number: int, _frame: Any) -> None:
        if not self.received:  # The terminal and the launcher both send one.
            self.received = number
            if self.busy.locked():
                raise Interrupted(number)


STOP_GUARD = StopGuard()
"""The guard of this process, which has only one handler for each signal."""
