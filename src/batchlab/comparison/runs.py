"""Finding run folders and reading them."""

import csv
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml

from batchlab.comparison.privacy import without_folders
from batchlab.errors import UserError
from batchlab.findings import FORMER_SPLIT
from batchlab.options.wording import as_typed
from batchlab.runs.environment import REFERENCE
from batchlab.runs.folder import RunFolder, failed_by_itself, read_json, shortfalls
from batchlab.runs.identity import REPLICATE_KEYS, result_settings
from batchlab.runs.sources import Sources
from batchlab.runs.upgrade import former_overrides, upgrade

YAML_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
OWN_DATA = ("folder", "audio_folder", "table", "tensor", "recordio", "shards")


class Repeat(NamedTuple):
    """What sets a run apart from the others of its row. -1 stands for a key that is not in use."""

    validation_seed: int
    fold: int
    seed: int

    @property
    def split(self) -> str:
        words = [f"{name} {value}" for name, value in zip(("split", "fold"), self, strict=False) if value >= 0]
        return ", ".join(words) or "default split"


@dataclass(frozen=True, eq=False)
class Run:
    """A finished run.

    Args:
        metrics: Its metrics.json.
        settings: What affects its results but its `repeat`, by config key and as it would be typed. A group's key,
            such as "sampler", holds the choice.
        data_name: The file or folder that it was trained on, or the preset.
        history: The columns of history.csv, with NaN for empty cells.
        det: False accept and miss rates on the test data.
        resamples: Names the resamplings of the test classes, under which each metric has its `changes`.
        warnings: Those that it gave, but for what a comparison works out itself.
        former_overrides: Those that give today's release the defaults which the run had.
    """

    path: Path
    metrics: Mapping[str, Any]
    settings: Mapping[str, str]
    repeat: Repeat
    data_name: str
    scores: Mapping[str, Mapping[str, float]]
    history: Mapping[str, np.ndarray]
    det: np.ndarray | None
    resamples: str | None
    changes: Mapping[str, np.ndarray]
    warnings: Sequence[str] = ()
    former_overrides: Sequence[str] = ()

    @property
    def sources(self) -> Sources:
        return self.metrics.get("sources", {})

    @property
    def overrides(self) -> tuple[str, ...]:
        return tuple(self.metrics.get("overrides", ()))


@dataclass(frozen=True)
class LeftOut:
    """A run folder that gives no scores.

    Args:
        status: The run's own, or "damaged", "unlabelled", "repeat" or "dropped".
        failed_by_itself: It failed, and through no fault of the machine.
        data_fault: It failed on its data, so its `reason` may name people.
    """

    path: Path
    status: str
    reason: str
    overrides: tuple[str, ...] = ()
    failed_by_itself: bool = False
    data_fault: bool = False

    @property
    def shareable_reason(self) -> str:
        """Without the later lines, where messages name files and classes."""
        if self.data_fault:
            return "Its data can't be used as it is. Its train.log says why."
        return without_folders(self.reason.partition("\n")[0])

    @property
    def job(self) -> str:
        return " ".join(self.overrides)


def without_replicate(overrides: Iterable[str]) -> list[str]:
    """What was typed for a run's whole row."""
    return [word for word in overrides if word.lstrip("+").partition("=")[0] not in REPLICATE_KEYS]


def read_runs(folders: Iterable[Path]) -> tuple[list[Run], list[LeftOut]]:
    """Every run in or below these folders, each once."""
    runs, left_out = [], []
    for path in dict.fromkeys(path.resolve() for folder in folders for path in _run_folders(folder)):
        found = read_run(path)
        if isinstance(found, Run):
            runs.append(found)
        else:
            left_out.append(found)
    return runs, left_out


def read_run(path: Path, finishing: bool = False) -> Run | LeftOut:
    """`finishing` is for the run itself, which has written all but its plots and its last status."""
    folder = RunFolder(path)
    reading = folder.metrics_file
    try:
        metrics = read_json(reading)
        if metrics["status"] != "finished" and not finishing:
            unfinished = {"running": "It is still running, or was killed.", "interrupted": "It was stopped."}
            reason = metrics.get("error") or unfinished[metrics["status"]]
            overrides = tuple(map(str, metrics.get("overrides", [])))
            return LeftOut(
                path, metrics["status"], str(reason), overrides, failed_by_itself(metrics), "data_fault" in metrics
            )
        _check_shapes(metrics)
        seed = int(metrics["seed"])
        scores = {part: _numbers(metrics[part]) for part in ("validation", "test")}
        scores |= {part: _numbers(metrics.get(part, {})) for part in ("initial_validation", "raw_validation")}
        scores |= {f"test_sets.{name}": _numbers(own) for name, own in metrics.get("test_sets", {}).items()}
        if not scores["test"] and folder.scores.exists():
            return LeftOut(path, "unlabelled", f"Its trials have no labels. Their scores are in {folder.scores.name}.")
        if not scores["test"]:
            raise ValueError("it has no test scores")

        reading = folder.config
        config = upgrade(yaml.load(reading.read_text(encoding="utf-8"), YAML_LOADER))
        settings, repeat = _settings(config, metrics), _repeat(seed, config["dataset"], metrics.get("data", {}))
        name = _data_name(settings.get("dataset", "the data"), config["dataset"])
        reading = folder.history
        history = _read_history(reading)
        reading = folder.test_detail
        detail = read_json(reading) if reading.exists() else {}
        det = np.array([detail["det"]["false_accepts"], detail["det"]["misses"]], float) if "det" in detail else None
        bootstrap = detail.get("bootstrap", {"resamples": None, "changes": {}})
        changes = dict(zip(bootstrap["changes"], np.array([*bootstrap["changes"].values()], float), strict=True))
        doubts = [str(text) for text in metrics.get("warnings", ()) if text not in shortfalls(metrics)]
        doubts += [FORMER_SPLIT] * (config["dataset"]["split_version"] == 1)
        former = former_overrides(config, metrics.get("overrides", ()))
        return Run(
            path, metrics, settings, repeat, name, scores, history, det, bootstrap["resamples"], changes, doubts, former
        )
    except (
        OSError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        OverflowError,
        csv.Error,
        yaml.YAMLError,
    ) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else getattr(error, "strerror", None) or error
        return LeftOut(path, "damaged", f"{reading.name} can't be used: {' '.join(str(cause).split())}")


def _run_folders(top: Path) -> Iterator[Path]:
    if not top.is_dir():
        raise UserError(
            f"{top} is not a folder. Name the folder of a run or a sweep, such as outputs/sweeps/DATE/TIME."
        )
    visited = set()
    for place, children, files in os.walk(top, followlinks=True):
        folder, real = RunFolder(Path(place)), Path(place).resolve()
        marks = {folder.metrics_file.name, folder.history.name, folder.weights.name, folder.log.name}
        children[:] = [] if real in visited else sorted(name for name in children if not name.startswith("."))
        visited.add(real)
        if marks & set(files):
            yield folder.path


def _check_shapes(metrics: Mapping[str, Any]) -> None:
    """What the report relies on further in, where a fault could no longer be put down to this run."""
    _numbers({key: float(metrics[key]) for key in ("steps", "train_seconds", "items_per_second")})
    for key in ("choices", "data", "hardware", "versions", "protocol", "diagnostics"):
        if not isinstance(metrics.get(key, {}), dict):
            raise ValueError(f"its {key} is not a mapping")
    texts = [metrics.get(key) or "" for key in ("sampler", "monitor", "precision", "initial_weights")]
    texts += [source[key] for source in metrics.get("sources", {}).values() for key in ("path", "digest")]
    if not all(
        isinstance(text, str) for text in [*texts, *metrics.get("overrides", []), *metrics.get("config_dirs", [])]
    ):
        raise ValueError("an entry that should be text is not")
    for size in metrics.get("data", {}).get("sizes", {}).values():
        if not all(isinstance(size[key], int) for key in ("items", "classes")):
            raise ValueError("its sizes are not whole numbers")
    _numbers(metrics["test"].get("recall_per_class", {}))
    _numbers(metrics.get("data", {}).get("left_out", {}))
    _numbers({key: value for key, value in metrics.get("diagnostics", {}).items() if value is not None})


def _numbers(values: Mapping[str, Any]) -> dict[str, float]:
    numbers = {name: float(value) for name, value in values.items() if not isinstance(value, dict | None)}
    for name, value in numbers.items():
        if not math.isfinite(value):
            raise ValueError(f"its {name} is {value}")
    return numbers


def _settings(config: Mapping[str, Any], metrics: Mapping[str, Any]) -> dict[str, str]:
    choices = {**metrics.get("choices", {}), "sampler": metrics["sampler"]}
    values = {**result_settings(config), **choices, "trainer.precision": metrics.get("precision")}
    if values.get("trainer.epochs") is None:
        values["trainer.steps"] = metrics["steps"]
    # An experiment is only a name for other settings.
    for key in ("experiment", *REPLICATE_KEYS):
        values.pop(key, None)
    typed = {key: as_typed(int(v) if isinstance(v, float) and v.is_integer() else v) for key, v in values.items()}
    digests = metrics.get("environment", {})  # They tell apart the values that the run did not store.
    return {
        key: REFERENCE.sub(lambda found: f"{found[0]}#{digests.get(found[1])}", text) for key, text in typed.items()
    }


def _repeat(seed: int, dataset: Mapping[str, Any], data: Mapping[str, Any]) -> Repeat:
    """A `validation_seed` with nothing to draw does not make another run."""
    drawn = dataset.get("validation_seed") is not None and data.get("shared_fingerprint") is not None
    fold = int(dataset["cv_fold"]) if dataset.get("cv_folds") else -1
    return Repeat(int(dataset["validation_seed"]) if drawn else -1, fold, seed)


def _data_name(choice: str, dataset: Mapping[str, Any]) -> str:
    place = next(filter(None, map(dataset.get, ("path", "root", "test_path", "test_root"))), None)
    return (Path(str(place)).name or choice) if place and choice in OWN_DATA else choice


def _read_history(path: Path) -> dict[str, np.ndarray]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        header, *rows = [row for row in csv.reader(file) if row] or [[]]
    if not {"step", "loss"} <= set(header) or any(len(row) != len(header) for row in rows):
        raise ValueError("it is not a whole table with the columns step and loss")
    table = np.full((len(rows), len(header)), np.nan)
    cells = list(chain.from_iterable(rows))  # Most are empty, as few steps are validated.
    table.flat[list(compress(range(len(cells)), cells))] = list(map(float, filter(None, cells)))
    return dict(zip(header, table.T, strict=True))
