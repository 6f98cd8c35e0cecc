"""Progress bars on a terminal. A pipe gets only the log's lines."""

import sys
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import NamedTuple

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TimeElapsedColumn, TimeRemainingColumn

REFRESHES_A_SECOND = 4


class Status(NamedTuple):
    unit: str
    done: int
    total: int
    remark: str


_listener: ContextVar[Callable[[Status], None] | None] = ContextVar("listener", default=None)


class Bars:
    """One for each piece of work that is going on."""

    def __init__(self, display: Progress | None) -> None:
        self._display, self._tasks = display, dict[Hashable, tuple[TaskID, str]]()

    def show(self, work: Hashable, name: str, status: Status) -> None:
        if self._display is None:
            return
        if work not in self._tasks or self._tasks[work][1] != status.unit:
            self.remove(work)
            label = f"{name} {status.unit}".strip()
            self._tasks[work] = self._display.add_task("", True, status.total, status.done, label=label), status.unit
        self._display.update(self._tasks[work][0], total=status.total, completed=status.done, description=status.remark)

    def remove(self, work: Hashable) -> None:
        if self._display is not None and work in self._tasks:
            self._display.remove_task(self._tasks.pop(work)[0])


@contextmanager
def progress_bars() -> Iterator[Bars]:
    times = TimeElapsedColumn(), TimeRemainingColumn()
    columns = "{task.fields[label]}", MofNCompleteColumn(), BarColumn(), *times, "{task.description}"
    shown = sys.stdout.isatty()
    with Progress(*columns, transient=True, refresh_per_second=REFRESHES_A_SECOND) if shown else nullcontext() as bars:
        yield Bars(bars)


@contextmanager
def progress_bar(unit: str, done: int, total: int) -> Iterator[Callable[[int, str], None]]:
    """Yields a function to call with the number done and a remark."""
    if (listener := _listener.get()) is not None:
        yield lambda done, remark: listener(Status(unit, done, total, remark))
        return
    with progress_bars() as bars:
        bars.show(None, "", Status(unit, done, total, ""))
        yield lambda done, remark: bars.show(None, "", Status(unit, done, total, remark))


@contextmanager
def reported_to(send: Callable[[Status], None]) -> Iterator[None]:
    """In place of bars of its own, for a process that shares the terminal."""
    last = time.monotonic()

    def listener(status: Status) -> None:
        nonlocal last
        if time.monotonic() - last > 1 / REFRESHES_A_SECOND:
            last = time.monotonic()
            send(status)

    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
