"""Where a run's messages go: to the terminal, and to its log once it may write there."""

import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

log = logging.getLogger("batchlab")


class LogFile(logging.Handler):
    """Holds its lines back until `begin`, so that a run which is refused leaves the folder as it was."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
        self._path, self._begun = path, False
        self._lines: list[str] = []

    def begin(self) -> None:
        self._begun = True
        self.flush()

    def emit(self, record: logging.LogRecord) -> None:
        self._lines.append(f"{self.format(record)}\n")
        self.flush()

    def flush(self) -> None:
        if self._begun and self._lines:
            lines, self._lines = self._lines, []
            # A full disk is reported by the next file that matters.
            with suppress(OSError), self._path.open("a", encoding="utf-8", errors="backslashreplace") as file:
                file.writelines(lines)


class Terminal(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.INFO)

    def emit(self, record: logging.LogRecord) -> None:
        # The streams are looked up each time, because a progress bar swaps them to keep itself last.
        with suppress(BrokenPipeError):  # Ctrl-C also ends the `tee` behind a run, which still has to save.
            if record.levelno >= logging.WARNING:
                print(f"warning: {record.getMessage()}", file=sys.stderr, flush=True)
            else:
                print(record.getMessage(), flush=True)


@contextmanager
def logging_to(*handlers: logging.Handler) -> Iterator[None]:
    """Warnings go there too. It is undone afterwards, since a sweep's jobs share one process."""
    before = log.handlers, log.level, log.propagate
    log.handlers, log.propagate = list(handlers), False
    log.setLevel(logging.DEBUG)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: log.warning("%s", message)
            yield
    finally:
        log.handlers, level, log.propagate = before
        log.setLevel(level)
