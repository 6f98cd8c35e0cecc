"""Worker processes that leave it to their parent when to stop."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

from torch.utils.data import DataLoader

from batchlab.errors import UserError
from batchlab.system.signals import NOTICES


def worker_options(count: int) -> dict[str, Any]:
    """A DataLoader's arguments for so many workers."""
    if count == 0:
        return {}
    method = multiprocessing.get_start_method()
    if method not in ("fork", "spawn"):  # joblib's own can't carry tensors, and a fork server is the wrong parent.
        method = "fork" if sys.platform == "linux" else "spawn"
    return {"num_workers": count, "multiprocessing_context": method, "worker_init_fn": _stop_only_with_the_parent}


def received(loader: DataLoader[Any]) -> Iterator[Any]:
    """Its batches. A worker returns a UserError, which would otherwise come with a traceback pasted into it."""
    try:
        for batch in loader:
            if isinstance(batch, UserError):
                raise batch
            yield batch
    except (ConnectionError, EOFError, FileNotFoundError):
        # So a worker's death shows if it was handing a batch over. torch names it once the system has told it.
        time.sleep(1 if loader.num_workers else 0)
        raise


def _stop_only_with_the_parent(_worker: int) -> None:
    """Terminals and schedulers signal every process of a job. A worker that died would break off the last step."""
    for number in (signal.SIGINT, *NOTICES):
        signal.signal(number, signal.SIG_IGN)
    parent = multiprocessing.parent_process()
    if sys.platform == "linux" and parent is not None:  # Elsewhere there is no telling who sent a signal.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        threading.Thread(target=_wait_for_the_parent, args=[parent.pid], daemon=True).start()


def _wait_for_the_parent(parent: int) -> None:
    """Also ends the worker once its parent is gone, whatever it is busy with."""
    while os.getppid() == parent:
        received = signal.sigtimedwait([signal.SIGTERM], 0.5)
        if received is not None and received.si_pid == parent:
            break
    os._exit(0)
