"""The paths of a run's files, and the format that the JSON files of runs and sweeps share."""

import csv
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from batchlab.errors import UserError
from batchlab.system.files import escape_formula, write_atomically, write_table

RUN_FORMAT = 1
"""The version of the folder's JSON, YAML and CSV files together, and of a sweep's sweep.json."""

READ_ERRORS = (OSError, ValueError, LookupError, TypeError, AttributeError, OverflowError, csv.Error, yaml.YAMLError)
NamedPair = tuple[float, str, str, str, str]
"""A score, and the name and the class of each of two items."""


class RunFolder:
    """The paths of a run's files. `RunRecord` reads and writes their contents."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.yaml"
        self.history = path / "history.csv"
        self.weights = path / "weights.safetensors"
        self.checkpoint = path / "checkpoint.pt"
        self.previous_checkpoint = path / "checkpoint.previous.pt"
        self.request = path / "request.json"
        self.lock = path / ".lock"
        self.log = path / "train.log"
        self.test_detail = path / "test_detail.json"
        self.scores = path / "scores.csv"
        self.mistakes = path / "mistakes.csv"
        self.skipped = path / "skipped.csv"
        self.left_out = path / "left_out.csv"
        self.lineage = path / "trained_on.safetensors"
        self.card = path / "model.json"
        self.calibration = path / "calibration.safetensors"
        self.detector = path / "detector.onnx"
        self.tokenizer = path / "tokenizer.json"
        self.tensorboard = path / "tensorboard"
        self.metrics_file = path / "metrics.json"

    @classmethod
    def of_weights(cls, path: Path) -> "RunFolder | None":
        """Return the finished run whose weights are at `path`, or None."""
        folder = cls(path.parent)
        return folder if path == folder.weights and folder.card.is_file() else None

    @property
    def results(self) -> list[Path]:
        """The files that a finished run is used and compared by, whether it has them or not."""
        model = [self.weights, self.card, self.calibration, self.detector, self.tokenizer, self.lineage]
        return [*model, self.request, self.config, self.metrics_file, self.history, self.test_detail]

    @property
    def files(self) -> list[Path]:
        """The files that a run may write, with a glob for the scores of named sets."""
        named = [path for path in vars(self).values() if path not in (self.path, self.lock)]
        return [*named, self.scores_of("*"), *(self.path / f"{name}.png" for name in ("curves", "det", "mistakes"))]

    @property
    def existing_files(self) -> list[Path]:
        return [found for path in self.files for found in self.path.glob(path.name) if found.is_file()]

    @property
    def has_trained(self) -> bool:
        """True if the folder holds a step of history, weights or a checkpoint."""
        if self.history.exists():
            with self.history.open("rb") as file:
                if file.readline() and file.readline():
                    return True
        return any(path.exists() for path in (self.weights, self.checkpoint, self.previous_checkpoint))

    def scores_of(self, test_set: str) -> Path:
        return self.path / f"scores.{test_set}.csv"


def write_scores(path: Path, scores: Iterable[float], left: Iterable[str], right: Iterable[str], targets: Any) -> None:
    """Write a row for each trial, in the list's order. If `targets` is None, that column is left out."""
    columns: dict[str, Iterable[str]] = {
        "score": (f"{score:.9g}" for score in scores),
        "left": map(escape_formula, left),
        "right": map(escape_formula, right),
    }
    if targets is not None:
        columns["target"] = map(str, targets.astype(int))
    write_table(path, columns, zip(*columns.values(), strict=True))


class CorruptFileError(UserError):
    """A file of a run or a sweep is missing or damaged.

    Attributes:
        reason: The file's name and the cause, on one line and without the way out.
    """

    reason = ""


@contextmanager
def reading(path: Path, *library_errors: type[Exception]) -> Iterator[Path]:
    """Turn any error from reading or indexing the contents of `path` into a `CorruptFileError`."""
    caught = READ_ERRORS + library_errors
    try:
        yield path
    except CorruptFileError:
        raise
    except caught as error:
        cause = " ".join(_describe(error).split())
        corrupt = CorruptFileError(
            f"{path} can't be used ({cause}). Restore it from a copy, or start again in another folder."
        )
        corrupt.reason = f"{path.name} can't be used: {cause}"
        raise corrupt from error


def _describe(error: Exception) -> str:
    if hasattr(error, "errors"):  # pydantic's, whose own text quotes the input and runs over many lines.
        first = error.errors()[0]
        return f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    return f"it lacks {error}" if isinstance(error, KeyError) else getattr(error, "strerror", None) or str(error)


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    """Write one of the JSON files of a run or a sweep atomically, with its `format`."""
    write_atomically(path, json.dumps({"format": RUN_FORMAT, **content}, indent=2, default=str) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    """Read one of the JSON files of a run or a sweep, and check its `format`. Call it within `reading`."""
    content = json.loads(path.read_bytes())
    if not isinstance(content, dict) or "format" not in content:
        raise ValueError("it lacks 'format'")
    if content["format"] != RUN_FORMAT:
        raise ValueError(f"it has format {content['format']}, and this batchlab reads {RUN_FORMAT}; upgrade batchlab")
    return content
