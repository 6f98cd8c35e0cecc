"""Signals that ask a run to stop, and the moments at which it can."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

STOP_SIGNALS = tuple(getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGBREAK") if hasattr(signal, name))
"""The last is Ctrl-Break on Windows."""
NOTICES = tuple(getattr(signal, name) for name in ("SIGUSR1", "SIGUSR2") if hasattr(signal, name))
"""How a scheduler announces a job's end. They are caught only where a launcher has a handler for them."""
ECHO_SECONDS = 2
"""Launchers pass on a Ctrl-C that the terminal has sent already. One that comes later is the user's second."""

Handler = Callable[[int, Any], Any]


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM. As a KeyboardInterrupt it ends a whole sweep, not one job."""

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.number = number


@contextmanager
def handling(numbers: Iterable[int], handler: Handler) -> Iterator[dict[int, Any]]:
    """Yields the handlers that it replaced. A signal that is ignored, as under nohup, stays so."""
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
    """A signal takes effect at once, but within `deferred` it waits in `pending` until `deliver` is called.

    Its effect is that of the handler it had before, such as submitit's, or else `Interrupted`.
    """

    def __init__(self) -> None:
        self._waiting: dict[int, float] = {}
        self._defers = False
        self._ending_since = -math.inf
        self._replaced: dict[int, Any] = {}

    @property
    def pending(self) -> int:
        """The oldest signal that waits, or 0."""
        return next(iter(self._waiting.copy()), 0)

    @contextmanager
    def caught(self) -> Iterator[None]:
        notices = [number for number in NOTICES if callable(signal.getsignal(number))]
        with handling([*STOP_SIGNALS, *notices], self._receive) as self._replaced:
            yield

    @contextmanager
    def deferred(self) -> Iterator[None]:
        self._defers = True
        try:
            yield
        finally:
            self._defers = False
        while self.pending:
            self.deliver(self.pending)

    def deliver(self, number: int) -> None:
        """Returns only if the earlier handler does, which means that the run is to go on."""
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
