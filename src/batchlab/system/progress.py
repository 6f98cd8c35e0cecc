"""Progress bars, which are shown only on a terminal."""

import sys
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import NamedTuple

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TimeElapsedColumn, TimeRemainingColumn

REFRESHES_PER_SECOND = 4


class Status(NamedTuple):
    unit: str
    done: int
    total: int
    remark: str


_listener: ContextVar[Callable[[Status], None] | None] = ContextVar("listener", default=None)


class Bars:
    """A set of progress bars, one for each piece of work under way."""

    def __init__(self, display: Progress) -> None:
        self._display, self._tasks = display, dict[Hashable, tuple[TaskID, str]]()

    def show(self, work: Hashable, name: str, status: Status) -> None:
        if work not in self._tasks or self._tasks[work][1] != status.unit:
            self.remove(work)
            label = f"{name} {status.unit}".strip()
            self._tasks[work] = self._display.add_task("", True, status.total, status.done, label=label), status.unit
        self._display.update(self._tasks[work][0], total=status.total, completed=status.done, description=status.remark)

    def remove(self, work: Hashable) -> None:
        if work in self._tasks:
            self._display.remove_task(self._tasks.pop(work)[0])


@contextmanager
def progress_bars() -> Iterator[Bars]:
    times = TimeElapsedColumn(), TimeRemainingColumn()
    columns = "{task.fields[label]}", MofNCompleteColumn(), BarColumn(), *times, "{task.description}"
    display = Progress(*columns, transient=True, refresh_per_second=REFRESHES_PER_SECOND)
    with display if sys.stdout.isatty() else nullcontext():  # A display that was not started draws nothing.
        yield Bars(display)


@contextmanager
def progress_bar(unit: str, done: int, total: int) -> Iterator[Callable[[int, str], None]]:
    """Show a progress bar during the block. Yield a function to call with the number done and a remark."""
    if (listener := _listener.get()) is not None:
        yield lambda done, remark: listener(Status(unit, done, total, remark))
        return
    with progress_bars() as bars:
        bars.show(None, "", Status(unit, done, total, ""))
        yield lambda done, remark: bars.show(None, "", Status(unit, done, total, remark))


@contextmanager
def forward_progress(send: Callable[[Status], None]) -> Iterator[None]:
    """Pass the block's progress to `send` instead of drawing it, for a process that shares the terminal."""
    last = time.monotonic()

    def listener(status: Status) -> None:
        nonlocal last
        if time.monotonic() - last > 1 / REFRESHES_PER_SECOND:
            last = time.monotonic()
            send(status)

    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
