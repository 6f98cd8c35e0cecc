"""Stopping jobs that run side by side, so that each saves a checkpoint first."""

import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from batchlab.runs.folder import RunFolder
from batchlab.sweeps.watcher import SweepWatcher
from batchlab.system.faults import resume_command
from batchlab.system.locks import is_held_elsewhere
from batchlab.system.signals import STOP_SIGNALS, Interrupted, handling

SAVING_SECONDS = 30


@contextmanager
def stopping_with_the_pool() -> Iterator[None]:
    """For the process that launches. joblib kills its workers when this is interrupted, so they get to save first."""
    stopping = False

    def stop(number: int, _frame: Any) -> None:
        nonlocal stopping
        workers = [child.pid for child in multiprocessing.active_children() if child.pid and _in_a_pool(child)]
        if workers and SweepWatcher.folder is not None and not stopping:
            stopping, deadline = True, time.monotonic() + SAVING_SECONDS
            # On Windows this would end them at once, and the console has told them already.
            for worker in workers if sys.platform != "win32" else ():
                with suppress(ProcessLookupError):
                    os.kill(worker, number)
            locks = list(SweepWatcher.folder.rglob(RunFolder(Path()).lock.name))
            while any(map(is_held_elsewhere, locks)) and time.monotonic() < deadline:
                time.sleep(0.1)
        raise Interrupted(number)

    try:
        with handling(STOP_SIGNALS, stop):
            yield
    except KeyboardInterrupt:
        if SweepWatcher.folder is not None:
            print(f"Resume the whole sweep with: {resume_command(SweepWatcher.folder)}", file=sys.stderr)
        raise


class _PoolWorker:
    """Keeps its handlers between jobs, since joblib kills all workers if one dies. Once told, it starts no job."""

    busy, told = False, 0

    @contextmanager
    def job(self) -> Iterator[None]:
        if _in_a_pool(multiprocessing.current_process()):
            for number in STOP_SIGNALS:
                signal.signal(number, self._receive)
        if self.told:
            raise Interrupted(self.told)
        self.busy = True
        try:
            yield
        finally:
            self.busy = False

    def _receive(self, number: int, _frame: Any) -> None:
        self.told = number
        if self.busy:
            raise Interrupted(number)


as_a_pool_job = _PoolWorker().job


def _in_a_pool(process: object) -> bool:
    return "loky" in type(process).__module__
