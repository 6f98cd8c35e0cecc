"""The run folder: its files and their formats."""

import csv
import json
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from batchlab.system.files import as_text, atomic_path, write_atomically

RUN_FORMAT = 1
"""The version of the folder's JSON, YAML and CSV files together, and of a sweep's sweep.json."""

LOWER_IS_BETTER = ("eer", "min_dcf", "act_dcf", "cllr", "min_cllr")
NamedPair = tuple[float, str, str, str, str]
"""A score, and the name and the class of each of two items."""


class RunFolder:
    """The paths of a run's files, and in `metrics` what its metrics.json holds."""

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
        self.card = path / "model.json"
        self.calibration = path / "calibration.safetensors"
        self.detector = path / "detector.onnx"
        self.tensorboard = path / "tensorboard"
        self.metrics_file = path / "metrics.json"
        self.metrics: dict[str, Any] = {"format": RUN_FORMAT, "status": "running"}

    def scores_of(self, test_set: str) -> Path:
        return self.path / f"scores.{test_set}.csv"

    def record(self, **entries: Any) -> None:
        self.metrics.update(entries)
        write_atomically(self.metrics_file, json.dumps(self.metrics, indent=2) + "\n")

    def write_test_detail(self, detail: Mapping[str, Any]) -> None:
        write_atomically(self.test_detail, json.dumps({"format": RUN_FORMAT, **detail}, separators=(",", ":")))

    def write_mistakes(self, lists: Mapping[str, Sequence[NamedPair]]) -> None:
        rows = ((kind, f"{score:.4f}", *map(as_text, names)) for kind in lists for score, *names in lists[kind])
        _write_table(self.mistakes, ("kind", "score", "left", "left_class", "right", "right_class"), rows)

    def write_skipped(self, causes: Mapping[str, str]) -> None:
        _write_table(self.skipped, ("path", "cause"), (map(as_text, row) for row in causes.items()))

    def write_config(self, text: str) -> None:
        write_atomically(self.config, text)


def write_scores(path: Path, scores: Iterable[float], left: Iterable[str], right: Iterable[str], targets: Any) -> None:
    """A row for each trial, in the list's order. Without `targets` that column is left out."""
    columns: dict[str, Iterable[str]] = {
        "score": (f"{score:.9g}" for score in scores),
        "left": map(as_text, left),
        "right": map(as_text, right),
    }
    if targets is not None:
        columns["target"] = map(str, targets.astype(int))
    _write_table(path, columns, zip(*columns.values(), strict=True))


def read_json(path: Path) -> dict[str, Any]:
    """One of the folder's own. Raises OSError or ValueError."""
    content = json.loads(path.read_bytes())
    if not isinstance(content, dict) or "format" not in content:
        raise ValueError("it lacks 'format'")
    if content["format"] != RUN_FORMAT:
        raise ValueError(f"it has format {content['format']}, and this batchlab reads {RUN_FORMAT}; upgrade batchlab")
    return content


def failed_by_itself(metrics: Mapping[str, Any]) -> bool:
    """As opposed to a full disk, say, after which the same run may well finish."""
    return metrics.get("status") == "failed" and not metrics.get("machine_fault")


def _write_table(path: Path, columns: Iterable[str], rows: Iterable[Iterable[str]]) -> None:
    with (
        atomic_path(path) as temporary,
        temporary.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file,
    ):
        csv.writer(file, lineterminator="\n").writerows(chain([columns], rows))


def group_lines(metrics: Mapping[str, Any]) -> list[str]:
    """A line for each group of a test set, with 95% intervals in brackets."""
    lines = []
    for column, groups in metrics.get("groups", {}).items():
        for name, group in groups.items():
            line = f"  {column} {name}: {group['target_pairs']:,} + {group['impostor_pairs']:,} pairs"
            for key in (key for key in ("eer", "false_accept_rate", "miss_rate") if key in group):
                bounds = group.get("intervals", {}).get(key)
                line += f"  {key} {group[key]:.4f}" + (f" ({bounds[0]:.4f} to {bounds[1]:.4f})" if bounds else "")
            lines.append(line)
    return lines


def headline(metrics: Mapping[str, Any]) -> str:
    """The few metrics that go on a line of the log."""
    shown: tuple[str, ...] = (
        "balanced_accuracy",
        "accuracy",
        "precision_at_1",
        "map_at_r",
        "map",
        "eer",
        "pair_accuracy",
    )
    shown += tuple(name for name in metrics if name.startswith("few_shot"))
    return "  ".join(f"{name} {metrics[name]:.4f}" for name in shown if name in metrics)
