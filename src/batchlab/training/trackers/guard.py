"""A wrapper that keeps a slow or failing logger from delaying or stopping the run."""

import logging
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from threading import Event, Thread
from typing import Any

from batchlab.errors import first_line
from batchlab.evaluation.evaluator import Metrics
from batchlab.training.loggers import Logger, StepValues

log = logging.getLogger(__name__)

START_SECONDS, CALL_SECONDS = 10, 0.25
"""The longest waits for a logger's `start` and for its other methods. Once it is late, no step waits for it."""
SILENT_SECONDS, STOPPING_SECONDS = 60, 5
"""At the end of a run, the longest wait for one call to return, and that for all calls if the run was told to stop."""
MOST_QUEUED = 100_000


class Guarded(Logger):
    """A logger that is called in a thread of its own, in order. Its calls queue up while it is slow.

    It is dropped with a warning at its first error, and is then only told how the run ends.

    Attributes:
        record: The id of the logger's record. It may arrive after `start` has returned.
    """

    def __init__(self, name: str, logger: Logger) -> None:
        self.name, self._logger = name, logger
        self.record: str | None = None
        self._calls: SimpleQueue[tuple[Callable[[], Any], Event]] = SimpleQueue()
        self._finished, self._busy_since = Event(), math.inf
        self._error: BaseException | None = None
        self._lags = self._was_reported = False
        self._thread = Thread(target=self._serve, daemon=True)  # Python would wait at exit for an executor's thread.

    def start(self, folder: Path, config: Mapping[str, Any], record: str | None) -> str | None:
        def start() -> None:
            made = self._logger.start(folder, config, record)
            self.record = record if made is None else str(made)

        self.record = record
        self._thread.start()
        self._call(start, START_SECONDS)
        return self.record

    def log_initial(self, validation: Metrics) -> None:
        self._call(partial(self._logger.log_initial, dict(validation)), CALL_SECONDS)

    @contextmanager
    def training(self, done: int, steps: int, metrics: Sequence[str]) -> Iterator[None]:
        stack = ExitStack()
        self._call(lambda: stack.enter_context(self._logger.training(done, steps, metrics)), CALL_SECONDS)
        try:
            yield
        finally:
            self._call(stack.close, CALL_SECONDS)

    def log_step(self, row: StepValues, validation: Metrics | None) -> None:
        scores = None if validation is None else dict(validation)
        self._call(partial(self._logger.log_step, dict(row), scores), CALL_SECONDS)

    def flush(self) -> None:
        self._call(self._logger.flush, 0)

    def log_test(self, name: str, step: int, metrics: Metrics) -> None:
        self._call(partial(self._logger.log_test, name, step, dict(metrics)), CALL_SECONDS)

    def finish(self, status: str) -> None:
        self._calls.put((partial(self._logger.finish, status), self._finished))

    def wait_until_finished(self, deadline: float) -> None:
        """Wait for the queued calls, as long as the logger answers, and at most until this `time.monotonic()`."""
        while self._thread.is_alive() and not self._finished.wait(CALL_SECONDS):
            if time.monotonic() > min(deadline, self._busy_since + SILENT_SECONDS):
                self._error = self._error or TimeoutError("It did not answer in time.")
                break
        self._report_error()

    def _call(self, method: Callable[[], Any], seconds: float) -> None:
        if self._calls.qsize() >= MOST_QUEUED:
            self._error = self._error or TimeoutError(f"It is {MOST_QUEUED:,} calls behind.")
        if self._error is None:
            self._calls.put((method, done := Event()))
            if seconds and not self._lags:
                self._lags = not done.wait(seconds)
        self._report_error()

    def _serve(self) -> None:
        while not self._finished.is_set():
            method, done = self._calls.get()
            self._busy_since = time.monotonic()
            try:
                if self._error is None or done is self._finished:
                    method()
            except BaseException as error:  # A client may call sys.exit, as when it lacks a key.
                self._error = self._error or error
            self._busy_since = math.inf
            done.set()

    def _report_error(self) -> None:
        if self._error is not None and not self._was_reported:
            self._was_reported = True
            log.debug(f"The logger {self.name} failed", exc_info=self._error)
            log.warning(
                f"The logger {self.name} failed, and gets no more of this run. "
                f"The run goes on, and its folder has everything.\n  {first_line(self._error)}"
            )
