"""Loggers, which receive a run's steps and scores."""

import csv
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from batchlab.evaluation.evaluator import Metrics
from batchlab.runs.scores import group_lines, headline
from batchlab.system.files import write_atomically
from batchlab.system.progress import progress_bar

log = logging.getLogger(__name__)

StepValues = Mapping[str, Any]
"""A step's values, by `STEP_COLUMNS`."""
STEP_COLUMNS = ("step", "loss", "epoch", "lr", "seconds")


class Logger:
    """The base of loggers. Override only the methods that you need.

    A run calls them in the order below, from a thread that is the logger's own, so that a slow one delays nothing.
    """

    def start(self, folder: Path, config: Mapping[str, Any], record: str | None) -> str | None:
        """Open the logger's record, and optionally return its id, which is passed as `record` when the run resumes."""
        return None

    def log_initial(self, validation: Metrics) -> None:
        """Log the validation scores from before the first step."""

    def training(self, done: int, steps: int, metrics: Sequence[str]) -> AbstractContextManager[None]:
        """Return a context for the steps after the first `done`. Later steps on record are from a run that was killed.

        Args:
            metrics: The names that validation will give.
        """
        return nullcontext()

    def log_step(self, row: StepValues, validation: Metrics | None) -> None:
        """Log one step, whose `row` has the step, loss, epoch, lr and seconds.

        `validation` is None between validations, and empty in a run without validation data.
        """

    def flush(self) -> None:
        """Write out what is buffered. A run calls this at each checkpoint."""

    def log_test(self, name: str, step: int, metrics: Metrics) -> None:
        """Log the scores of one test set, which were measured with the weights of `step`."""

    def finish(self, status: str) -> None:
        """Close the record. `status` is "finished", "interrupted" or "failed"."""


def scalars(section: str, values: Mapping[str, Any] | None) -> dict[str, float]:
    """Return the values that are single numbers, named as `section/name`."""
    return {f"{section}/{name}": value for name, value in (values or {}).items() if isinstance(value, int | float)}


def step_scalars(row: StepValues, validation: Metrics | None) -> dict[str, float]:
    return scalars("train", {name: row[name] for name in STEP_COLUMNS[1:]}) | scalars("validation", validation)


class HistoryLogger(Logger):
    """The writer of history.csv."""

    def __init__(self, path: Path) -> None:
        self._path = path

    @contextmanager
    def training(self, done: int, steps: int, metrics: Sequence[str]) -> Iterator[None]:
        self._metrics = metrics
        start_history(self._path, [*STEP_COLUMNS, *(f"val_{name}" for name in metrics)], done)
        # Line-buffered, so that the file can be followed while the run goes on.
        with self._path.open("a", newline="", encoding="utf-8", buffering=1) as self._file:
            yield

    def log_step(self, row: StepValues, validation: Metrics | None) -> None:
        scores = (validation[name] if validation else "" for name in self._metrics)
        csv.writer(self._file, lineterminator="\n").writerow([*(row[name] for name in STEP_COLUMNS), *scores])

    def flush(self) -> None:
        os.fsync(self._file.fileno())  # So the history is never shorter than a checkpoint says.


class ConsoleLogger(Logger):
    """The progress bar, and the lines that go to the terminal and to train.log."""

    def log_initial(self, validation: Metrics) -> None:
        log.info("Before the first step  validation: %s", headline(validation) or "no finite scores")

    @contextmanager
    def training(self, done: int, steps: int, metrics: Sequence[str]) -> Iterator[None]:
        self._steps = steps
        with progress_bar("step", done, steps) as self._show:
            yield

    def log_step(self, row: StepValues, validation: Metrics | None) -> None:
        self._show(row["step"], f"loss {row['loss']:.3f}")
        if validation is not None:
            scores = f"  validation: {headline(validation)}" if validation else ""
            log.info("step %*d/%d  loss %.4f%s", len(str(self._steps)), row["step"], self._steps, row["loss"], scores)

    def log_test(self, name: str, step: int, metrics: Metrics) -> None:
        scores = headline(metrics) or "the trials have no labels, and their scores are in the run folder"
        log.info("%s, with the weights of step %d: %s", name, step, scores)
        for line in group_lines(metrics):
            log.info(line)


def start_history(path: Path, columns: Sequence[str], done: int = 0) -> None:
    """Write the header and keep the first `done` steps. Later ones will be taken again, and may be half written."""
    kept = [",".join(columns).encode() + b"\n"]
    for line in path.read_bytes().splitlines(keepends=True) if done and path.exists() else []:
        step = line.partition(b",")[0]
        if line.endswith(b"\n") and step.isdigit() and int(step) <= done:
            kept.append(line[:-1] + b"," * (len(columns) - 1 - line.count(b",")) + b"\n")  # A later release has more.
    write_atomically(path, b"".join(kept))
