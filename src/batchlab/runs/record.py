"""The reader and the writer of a run folder's contents.

Importing this module loads pydantic, so code that runs at the start of every command imports it inside a function.
"""

import csv
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain, compress
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import yaml
from omegaconf._utils import OmegaConfDumper

from batchlab.findings import FORMER_SPLIT, left_out_in_words
from batchlab.options.settings import YAML_LOADER
from batchlab.runs.folder import RUN_FORMAT, NamedPair, RunFolder, read_json, reading, write_json
from batchlab.runs.metrics import RunMetrics
from batchlab.runs.scores import is_worse
from batchlab.runs.upgrade import former_overrides, upgrade, upgrade_overrides
from batchlab.system.files import escape_formula, write_atomically, write_table

ENTRIES_OF_A_FINISHED_RUN = ("sampler", "seed", "steps", "train_seconds", "items_per_second", "validation", "test")


class _Dumper(getattr(yaml, "CDumper", yaml.Dumper)):  # type: ignore[misc]
    """A YAML dumper that quotes text as OmegaConf does, without first making a config of it."""

    def ignore_aliases(self, data: Any) -> bool:
        return True


_Dumper.add_representer(str, OmegaConfDumper.str_representer)


class Finding(NamedTuple):
    """Something that a run removed or doubts, as a sentence that names no file and no class.

    Attributes:
        kind: "left_out" counts the items in no part, "shortfall" says that training did not help, and "warning" is any
            other doubt.
    """

    kind: Literal["left_out", "warning", "shortfall"]
    text: str


class ScoreDetail(NamedTuple):
    """The contents of test_detail.json.

    Attributes:
        det: The false accept rates and the miss rates of the DET curve, with the shape (2, points).
        resamples: A name for the resamplings of the test classes. Runs that share it can be paired.
        changes: The change in each metric under each resampling.
    """

    det: np.ndarray | None
    resamples: str | None
    changes: dict[str, np.ndarray]


class RunRecord:
    """The contents of a run folder, with those of an earlier release upgraded.

    Each file is read on first use, and raises `CorruptFileError` if it is missing or damaged.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.folder = RunFolder(path)

    @cached_property
    def metrics(self) -> RunMetrics:
        """The entries of metrics.json."""
        with reading(self.folder.metrics_file) as path:
            metrics = RunMetrics.model_validate(read_json(path))
            if metrics.is_finished:
                if missing := [key for key in ENTRIES_OF_A_FINISHED_RUN if key not in metrics.model_fields_set]:
                    raise KeyError(missing[0])
                if not isinstance(metrics.seed, int):
                    raise ValueError("its seed is not a whole number")
            return metrics

    @cached_property
    def _stored_config(self) -> dict[str, Any]:
        return yaml.load(self.folder.config.read_text(encoding="utf-8"), YAML_LOADER)

    @cached_property
    def config(self) -> dict[str, Any]:
        """The settings in config.yaml when it was first read, with today's keys."""
        with reading(self.folder.config):
            return upgrade(self._stored_config)

    @property
    def overrides(self) -> list[str]:
        """The run's overrides, as they have to be typed today, and with the steps that any minutes became."""
        with reading(self.folder.config):
            words = upgrade_overrides(self.metrics.overrides, self._stored_config)
            if self.metrics.minutes is None:
                return words
            kept = [word for word in words if word.partition("=")[0] not in ("trainer.minutes", "trainer.steps")]
            return [*kept, f"trainer.steps={self.config['trainer']['steps']}"]

    @property
    def former_overrides(self) -> list[str]:
        """The overrides that give today's release the defaults which the run had."""
        with reading(self.folder.config):
            return former_overrides(self.config, self.metrics.overrides)

    @cached_property
    def scores(self) -> dict[str, dict[str, float]]:
        """The metrics that are single numbers, by part: "validation", "test", "test_sets.NAME" and the starting points.

        Using this also checks that every number which a report computes with is finite.
        """
        metrics = self.metrics
        parts = {
            part: getattr(metrics, part) for part in ("validation", "test", "initial_validation", "raw_validation")
        }
        parts |= {f"test_sets.{name}": scores for name, scores in metrics.test_sets.items()}
        with reading(self.folder.metrics_file):
            _finite_numbers({"train_seconds": metrics.train_seconds, "items_per_second": metrics.items_per_second})
            _finite_numbers(metrics.diagnostics)
            _finite_numbers(metrics.test.get("recall_per_class", {}))
            return {part: _finite_numbers(scores) for part, scores in parts.items()}

    @cached_property
    def history(self) -> dict[str, np.ndarray]:
        """The columns of history.csv, with NaN for empty cells."""
        with reading(self.folder.history) as path, path.open(newline="", encoding="utf-8-sig") as file:
            header, *rows = [row for row in csv.reader(file) if row] or [[]]
            if not {"step", "loss"} <= set(header) or any(len(row) != len(header) for row in rows):
                raise ValueError("it is not a whole table with the columns step and loss")
            table = np.full((len(rows), len(header)), np.nan)
            cells = list(chain.from_iterable(rows))  # Most are empty, as few steps are validated.
            table.flat[list(compress(range(len(cells)), cells))] = list(map(float, filter(None, cells)))
            return dict(zip(header, table.T, strict=True))

    @cached_property
    def test_detail(self) -> ScoreDetail:
        """The DET curve and the bootstrap of the test data. Both are empty if the run wrote none."""
        with reading(self.folder.test_detail) as path:
            stored = read_json(path) if path.exists() else {}
            det = (
                np.array([stored["det"]["false_accepts"], stored["det"]["misses"]], float) if "det" in stored else None
            )
            bootstrap = stored.get("bootstrap", {"resamples": None, "changes": {}})
            changes = np.array([*bootstrap["changes"].values()], float)
            return ScoreDetail(det, bootstrap["resamples"], dict(zip(bootstrap["changes"], changes, strict=True)))

    @property
    def findings(self) -> list[Finding]:
        """The items that the run left out, its warnings and its shortfalls, also where its release recorded none."""
        left_out, shortfalls = left_out_in_words(self.metrics.data.left_out), self.shortfalls
        warnings = [text for text in self.metrics.warnings if text not in shortfalls]
        with reading(self.folder.config):
            if self.config["dataset"]["split_version"] == 1 and FORMER_SPLIT not in warnings:
                warnings.append(FORMER_SPLIT)
        return [
            *([Finding("left_out", left_out)] if left_out else []),
            *(Finding("warning", text) for text in warnings),
            *(Finding("shortfall", text) for text in shortfalls),
        ]

    @property
    def shortfalls(self) -> list[str]:
        """A message if training did not improve on its start, and one if the model is worse than its input vectors."""
        metrics, monitor, messages = self.metrics, self.metrics.monitor, []
        if monitor is None or metrics.validation.get(monitor) is None or not metrics.steps:
            return []
        final = metrics.validation[monitor]
        initial, raw = metrics.initial_validation.get(monitor), metrics.raw_validation.get(monitor)
        if metrics.best_step == 0:
            messages.append(
                f"Training did not help: no later validation beat the {monitor} of {final:.4f} that it "
                "started with, so the weights of step 0 are kept. Try a lower optimizer.lr, or more data."
            )
        elif initial is not None and is_worse(monitor, final, initial):
            messages.append(
                f"Training made the model worse: validation {monitor} was {initial:.4f} before the first step, and is "
                f"{final:.4f} at best after it. Try a lower optimizer.lr, and check the labels."
            )
        if raw is not None and is_worse(monitor, final, raw):
            messages.append(
                f"This model is worse than none: the vectors as they are have a validation {monitor} of {raw:.4f}, and "
                f"it has {final:.4f}. Use model=adapter, which starts from them."
            )
        return messages

    def start_anew(self) -> None:
        """Disregard any metrics.json in the folder. The next `update` replaces it."""
        self.metrics = RunMetrics(format=RUN_FORMAT, status="running")

    def update(self, without: Iterable[str] = (), **entries: Any) -> None:
        """Set these entries of metrics.json, remove those named in `without`, and write the file."""
        stored = self.metrics.as_dict()
        for key in without:
            stored.pop(key, None)
        self.metrics = RunMetrics.model_validate(stored | entries)
        write_json(self.folder.metrics_file, self.metrics.as_dict())

    def write_test_detail(self, detail: Mapping[str, Any]) -> None:
        write_atomically(self.folder.test_detail, json.dumps({"format": RUN_FORMAT, **detail}, separators=(",", ":")))

    def write_mistakes(self, lists: Mapping[str, Sequence[NamedPair]]) -> None:
        rows = ((kind, f"{score:.4f}", *map(escape_formula, names)) for kind in lists for score, *names in lists[kind])
        write_table(self.folder.mistakes, ("kind", "score", "left", "left_class", "right", "right_class"), rows)

    def write_skipped(self, causes: Mapping[str, str]) -> None:
        write_table(self.folder.skipped, ("path", "cause"), (map(escape_formula, row) for row in causes.items()))

    def write_left_out(self, items: Iterable[tuple[str, str]]) -> None:
        write_table(self.folder.left_out, ("item", "reason"), (map(escape_formula, row) for row in items))

    def write_config(self, config: Mapping[str, Any]) -> None:
        write_atomically(
            self.folder.config, yaml.dump(dict(config), Dumper=_Dumper, allow_unicode=True, sort_keys=False)
        )


def _finite_numbers(values: Mapping[str, Any]) -> dict[str, float]:
    numbers = {name: float(value) for name, value in values.items() if not isinstance(value, dict | None)}
    for name, value in numbers.items():
        if not math.isfinite(value):
            raise ValueError(f"its {name} is {value}")
    return numbers
