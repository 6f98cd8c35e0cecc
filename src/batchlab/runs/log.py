"""Where a run's messages go: to the terminal, and to its log once it may write there."""

import logging
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import ClassVar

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
    """While `quiet`, it shows only warnings, and none that an earlier run in this process has shown."""

    quiet: ClassVar[bool] = False
    _shown: ClassVar[set[str]] = set()

    def __init__(self) -> None:
        super().__init__(logging.INFO)

    def emit(self, record: logging.LogRecord) -> None:
        if self.quiet:
            wording = re.sub(r"\d+", "", record.getMessage())  # The figures in it change with the split.
            if record.levelno < logging.WARNING or wording in self._shown:
                return
            self._shown.add(wording)
        # The streams are looked up each time, because a progress bar swaps them to keep itself last.
        with suppress(BrokenPipeError):  # Ctrl-C also ends the `tee` behind a run, which still has to save.
            if record.levelno >= logging.WARNING:
                print(f"warning: {record.getMessage()}", file=sys.stderr, flush=True)
            else:
                encoding = getattr(sys.stdout, "encoding", None) or "utf-8"  # A user's own tee may have none.
                print(record.getMessage().encode(encoding, "backslashreplace").decode(encoding), flush=True)


@contextmanager
def quietly() -> Iterator[None]:
    """For one of a race's many runs, whose log still has everything."""
    Terminal.quiet = True
    try:
        yield
    finally:
        Terminal.quiet = False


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
