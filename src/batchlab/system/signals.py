"""Handling of the signals that stop a run, which can wait until a step is complete."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

STOP_SIGNALS = tuple(getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGBREAK") if hasattr(signal, name))
"""The signals that stop a run. SIGBREAK is Ctrl-Break on Windows."""
NOTICES = tuple(getattr(signal, name) for name in ("SIGUSR1", "SIGUSR2") if hasattr(signal, name))
"""The signals by which a scheduler announces a job's end. They are caught only if a launcher handles them."""
ECHO_SECONDS = 2
"""The time within which a repeated Ctrl-C is a launcher's copy of the first, and not the user's second."""

Handler = Callable[[int, Any], Any]


class Interrupted(KeyboardInterrupt):
    """A stop by Ctrl-C or SIGTERM. Being a KeyboardInterrupt, it ends a whole sweep and not one job."""

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.number = number


@contextmanager
def handle_signals(numbers: Iterable[int], handler: Handler) -> Iterator[dict[int, Any]]:
    """Install `handler` during the block, and yield the handlers it replaced. Ignored signals (nohup) stay ignored."""
    replaced = {}
    if threading.current_thread() is threading.main_thread():
        wanted = [number for number in numbers if signal.getsignal(number) not in (signal.SIG_IGN, None)]
        replaced = {number: signal.signal(number, handler) for number in wanted}
    try:
        yield replaced
    finally:
        for number, before in replaced.items():
            signal.signal(number, before)


class Signals:
    """A receiver of stop signals, which delivers them at once or, within `defer`, when `deliver` is called.

    Delivering a signal calls the handler that it had before, such as submitit's, or else raises `Interrupted`.
    """

    def __init__(self) -> None:
        self._waiting: dict[int, float] = {}
        self._defers = False
        self._ending_since = -math.inf
        self._replaced: dict[int, Any] = {}

    @property
    def pending(self) -> int:
        """The number of the oldest waiting signal, or 0."""
        return next(iter(self._waiting.copy()), 0)

    @contextmanager
    def catch(self) -> Iterator[None]:
        notices = [number for number in NOTICES if callable(signal.getsignal(number))]
        with handle_signals([*STOP_SIGNALS, *notices], self._receive) as self._replaced:
            yield

    @contextmanager
    def defer(self) -> Iterator[None]:
        self._defers = True
        try:
            yield
        finally:
            self._defers = False
        while self.pending:
            self.deliver(self.pending)

    def deliver(self, number: int) -> None:
        """Call the signal's earlier handler, or raise Interrupted. If that handler returns, the run continues."""
        self._waiting.pop(number, None)
        handler = self._replaced.get(number)
        self._ending_since = time.monotonic()
        if not callable(handler) or handler is signal.default_int_handler:
            raise Interrupted(number)
        handler(number, None)
        self._ending_since = -math.inf

    def _receive(self, number: int, _frame: Any) -> None:
        if number in STOP_SIGNALS and time.monotonic() - self._ending_since < ECHO_SECONDS:
            return
        waited = time.monotonic() - self._waiting.setdefault(number, time.monotonic())
        if not self._defers or (number == signal.SIGINT and waited > ECHO_SECONDS):
            self.deliver(number)
