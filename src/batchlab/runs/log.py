"""Where a run's messages go: to the terminal, and to its log once it may write there."""

import logging
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import ClassVar

from batchlab.errors import Note
from batchlab.system.memo import is_remembering, remembered

log = logging.getLogger("batchlab")
_shown: set[str] = set()
"""The warnings of a process of joblib's or submitit's."""


class LogFile(logging.Handler):
    """Holds its lines back until `begin`, so that a run which is refused leaves the folder as it was."""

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
    """Keeps the first line of each warning. Names of files and classes go on later lines, and stay out of reports."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.summaries: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.summaries.append(record.getMessage().strip().partition("\n")[0])


class Terminal(logging.Handler):
    """While there is a `quiet`, that gets the warnings, and nothing else is shown."""

    quiet: ClassVar[Callable[[str], None] | None] = None

    def __init__(self) -> None:
        super().__init__(logging.INFO)

    def emit(self, record: logging.LogRecord) -> None:
        if Terminal.quiet is not None:
            if record.levelno >= logging.WARNING:
                Terminal.quiet(record.getMessage())
            return
        # The streams are looked up each time, because a progress bar swaps them to keep itself last.
        with suppress(BrokenPipeError):  # Ctrl-C also ends the `tee` behind a run, which still has to save.
            if record.levelno >= logging.WARNING:
                print(f"warning: {record.getMessage()}", file=sys.stderr, flush=True)
            else:
                encoding = getattr(sys.stdout, "encoding", None) or "utf-8"  # A user's own tee may have none.
                print(record.getMessage().encode(encoding, "backslashreplace").decode(encoding), flush=True)


def warn_once(message: str) -> None:
    """In a sweep, whose jobs mostly give the same warnings. The figures in one change with the split."""
    shown = remembered("warnings", None, set[str], most=1) if is_remembering() else _shown
    if (wording := wording_of(message)) not in shown:
        shown.add(wording)
        with suppress(BrokenPipeError):
            print(f"warning: {message}", file=sys.stderr, flush=True)


def wording_of(warning: str) -> str:
    """Return a warning's first line without its figures, which is the same for every run that gives it."""
    return re.sub(r"\d[\d,.]*", "", warning.partition("\n")[0])


@contextmanager
def quietly(warn: Callable[[str], None] = warn_once) -> Iterator[None]:
    """For one of many runs, whose log still has everything."""
    Terminal.quiet = warn
    try:
        yield
    finally:
        Terminal.quiet = None


@contextmanager
def recorded() -> Iterator[list[logging.LogRecord]]:
    """What is logged in the block, to be said again later."""
    handler = BufferingHandler(sys.maxsize)
    log.addHandler(handler)
    try:
        yield handler.buffer
    finally:
        log.removeHandler(handler)


@contextmanager
def logging_to(*handlers: logging.Handler) -> Iterator[None]:
    """Warnings go there too. It is undone afterwards, since a sweep's jobs share one process."""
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
