"""The run folder: its files, their formats, and the status that says how the run ended."""

import csv
import json
import logging
import os
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

from batchlab.errors import UserError
from batchlab.storage import as_text, replacing, write_whole

RUN_FORMAT = 1
"""The version of metrics.json, test_detail.json, config.yaml, history.csv, scores.csv and mistakes.csv together."""

LOWER_IS_BETTER = ("eer", "min_dcf")
NamedPair = tuple[float, str, str, str, str]
"""A score, and the name and the class of each of two items."""

log = logging.getLogger("batchlab")


class RunFolder:
    """The paths of a run's files, and in `metrics` what its metrics.json holds."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.yaml"
        self.history = path / "history.csv"
        self.weights = path / "weights.safetensors"
        self.checkpoint = path / "checkpoint.pt"
        self.log = path / "train.log"
        self.test_detail = path / "test_detail.json"
        self.scores = path / "scores.csv"
        self.mistakes = path / "mistakes.csv"
        self.tensorboard = path / "tensorboard"
        self.metrics_file = path / "metrics.json"
        self.metrics: dict[str, Any] = {"format": RUN_FORMAT, "status": "running"}

    def record(self, **entries: Any) -> None:
        self.metrics.update(entries)
        write_whole(self.metrics_file, json.dumps(self.metrics, indent=2) + "\n")

    def write_test_detail(self, detail: Mapping[str, Any]) -> None:
        write_whole(self.test_detail, json.dumps({"format": RUN_FORMAT, **detail}, separators=(",", ":")))

    def write_scores(self, scores: Iterable[float], left: Iterable[str], right: Iterable[str], targets: Any) -> None:
        """A row for each trial, in the list's order. Without `targets` that column is left out."""
        columns: dict[str, Iterable[str]] = {
            "score": (f"{score:.9g}" for score in scores),
            "left": map(as_text, left),
            "right": map(as_text, right),
        }
        if targets is not None:
            columns["target"] = map(str, targets.astype(int))
        _write_table(self.scores, columns, zip(*columns.values(), strict=True))

    def write_mistakes(self, lists: Mapping[str, Sequence[NamedPair]]) -> None:
        rows = ((kind, f"{score:.4f}", *map(as_text, names)) for kind in lists for score, *names in lists[kind])
        _write_table(self.mistakes, ("kind", "score", "left", "left_class", "right", "right_class"), rows)

    def write_config(self, text: str) -> None:
        write_whole(self.config, text)

    @contextmanager
    def running(self, **entries: Any) -> Iterator[None]:
        """Claim the folder, log to it and to the terminal, and record how the block ends."""
        self._claim()
        self.record(**entries)
        with _logging_to(self.log):
            try:
                yield
            except KeyboardInterrupt:
                self.record(status="interrupted")
                raise
            except Exception as error:
                log.debug("The run failed", exc_info=True)
                cause = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
                self.record(status="failed", error=cause)
                raise
        self.record(status="finished")

    def _claim(self) -> None:
        """Only a run that was refused before it began may be written over."""
        stored = [self.history, self.weights, self.checkpoint]
        if not self._was_refused():
            stored += [self.metrics_file, self.config]
        if found := [path.name for path in stored if path.exists()]:
            raise UserError(
                f"{self.path} already holds a run ({', '.join(found)}), which is left as it is. "
                "Choose another folder with hydra.run.dir=FOLDER (hydra.sweep.dir=FOLDER for a sweep)."
            )
        self.path.mkdir(parents=True, exist_ok=True)
        if not os.access(self.path, os.W_OK):
            raise UserError(f"{self.path} can't be written to. Choose another folder: hydra.run.dir=FOLDER.")

    def _was_refused(self) -> bool:
        try:
            return bool(json.loads(self.metrics_file.read_text(encoding="utf-8"))["status"] == "failed")
        except (OSError, ValueError, KeyError, TypeError):
            return False


def _write_table(path: Path, columns: Iterable[str], rows: Iterable[Iterable[str]]) -> None:
    with replacing(path) as draft, draft.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        csv.writer(file, lineterminator="\n").writerows(chain([columns], rows))


@contextmanager
def history_writer(path: Path, columns: Sequence[str]) -> Iterator["csv.DictWriter[str]"]:
    """Line-buffered, so that the file can be followed while the run goes on."""
    with path.open("w", newline="", encoding="utf-8", buffering=1) as file:
        writer = csv.DictWriter(file, columns, lineterminator="\n")
        writer.writeheader()
        yield writer


def headline(metrics: Mapping[str, Any]) -> str:
    """The few figures that go on a line of the log."""
    shown: tuple[str, ...] = ("balanced_accuracy", "accuracy", "precision_at_1", "map_at_r", "eer", "pair_accuracy")
    shown += tuple(name for name in metrics if name.startswith("few_shot"))
    return "  ".join(f"{name} {metrics[name]:.4f}" for name in shown if name in metrics)


class _Terminal(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # The streams are looked up each time, because a progress bar swaps them to keep itself last.
        if record.levelno >= logging.WARNING:
            print(f"warning: {record.getMessage()}", file=sys.stderr, flush=True)
        else:
            print(record.getMessage(), flush=True)


@contextmanager
def _logging_to(path: Path) -> Iterator[None]:
    """Undone afterwards, since a sweep's jobs share one process."""
    file = logging.FileHandler(path, encoding="utf-8", errors="backslashreplace")
    file.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    before = log.handlers, log.level, log.propagate
    log.handlers, log.propagate = [file, _Terminal(logging.INFO)], False
    log.setLevel(logging.DEBUG)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: log.warning("%s", message)
            yield
    finally:
        log.handlers, level, log.propagate = before
        log.setLevel(level)
        file.close()
