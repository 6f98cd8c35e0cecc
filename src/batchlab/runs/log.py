"""The handlers that send a run's messages to the terminal, its log and its record."""

import logging
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from logging.handlers import BufferingHandler
from pathlib import Path

from batchlab.errors import Note

log = logging.getLogger("batchlab")


class LogFile(logging.Handler):
    """A handler for train.log. It holds the lines back until `begin`, so that a refused run writes nothing."""

    def __init__(self, path: Path, conceal: Callable[[str], str]) -> None:
        super().__init__()
        self.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
        self._path, self._conceal, self._begun = path, conceal, False
        self._lines: list[str] = []

    def begin(self) -> None:
        self._begun = True
        self.flush()

    def emit(self, record: logging.LogRecord) -> None:
        self._lines.append(f"{self._conceal(self.format(record))}\n")
        self.flush()

    def flush(self) -> None:
        if self._begun and self._lines:
            lines, self._lines = self._lines, []
            # A full disk is reported by the next file that matters.
            with suppress(OSError), self._path.open("a", encoding="utf-8", errors="backslashreplace") as file:
                file.writelines(lines)


class WarningList(logging.Handler):
    """A handler that keeps each warning's first line. Later lines name files and classes, and stay out of reports."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.summaries: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.summaries.append(record.getMessage().strip().partition("\n")[0])


class Terminal(logging.Handler):
    """A handler that prints warnings to stderr and other messages to stdout."""

    def __init__(self) -> None:
        super().__init__(logging.INFO)

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            print_warning(record.getMessage())
            return
        # The stream is looked up each time, because a progress bar swaps it to keep itself last.
        with suppress(BrokenPipeError):  # Ctrl-C also ends the `tee` behind a run, which still has to save.
            encoding = getattr(sys.stdout, "encoding", None) or "utf-8"  # A user's own tee may have none.
            print(record.getMessage().encode(encoding, "backslashreplace").decode(encoding), flush=True)


class WarningsOnly(logging.Handler):
    """A handler that passes each warning to a function and drops other messages, for one of many runs."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        super().__init__(logging.WARNING)
        self._warn = warn

    def emit(self, record: logging.LogRecord) -> None:
        self._warn(record.getMessage())


def print_warning(message: str) -> None:
    with suppress(BrokenPipeError):
        print(f"warning: {message}", file=sys.stderr, flush=True)


def wording_of(warning: str) -> str:
    """Return a warning's first line without its figures, which is the same for every run that gives it."""
    return re.sub(r"\d[\d,.]*", "", warning.partition("\n")[0])


@contextmanager
def record_messages() -> Iterator[list[logging.LogRecord]]:
    """Yield a list that collects the records logged in the block."""
    handler = BufferingHandler(sys.maxsize)
    log.addHandler(handler)
    try:
        yield handler.buffer
    finally:
        log.removeHandler(handler)


@contextmanager
def logging_to(*handlers: logging.Handler) -> Iterator[None]:
    """Send batchlab's log and Python's warnings to these handlers for the length of the block."""
    before = log.handlers, log.level, log.propagate
    log.handlers, log.propagate = list(handlers), False
    log.setLevel(logging.DEBUG)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, category, *_, **__: log.log(
                logging.INFO if issubclass(category, Note) else logging.WARNING, "%s", message
            )
            yield
    finally:
        log.handlers, level, log.propagate = before
        log.setLevel(level)
