"""A progress bar on a terminal. A pipe gets only the log's lines."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn, TimeRemainingColumn


@contextmanager
def progress_bar(unit: str, done: int, total: int) -> Iterator[Callable[[int, str], None]]:
    """Yields a function to call with the number done and a remark."""
    if not sys.stdout.isatty():
        yield lambda done, remark: None
        return
    columns = (unit, MofNCompleteColumn(), BarColumn(), TimeElapsedColumn(), TimeRemainingColumn())
    with Progress(*columns, "{task.description}", transient=True, refresh_per_second=4) as bar:
        task = bar.add_task("", total=total, completed=done)
        yield lambda done, remark: bar.update(task, completed=done, description=remark)
