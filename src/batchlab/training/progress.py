"""A progress bar on a terminal. A pipe gets only the log's lines."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn, TimeRemainingColumn


@contextmanager
def progress_bar(done: int, total: int) -> Iterator[Callable[[int, float], None]]:
    """Yields a function to call with each step and its loss."""
    if not sys.stdout.isatty():
        yield lambda step, loss: None
        return
    columns = ("step", MofNCompleteColumn(), BarColumn(), TimeElapsedColumn(), TimeRemainingColumn())
    with Progress(*columns, "{task.description}", transient=True, refresh_per_second=4) as bar:
        task = bar.add_task("", total=total, completed=done)
        yield lambda step, loss: bar.update(task, completed=step, description=f"loss {loss:.3f}")
