"""Finding run folders, and sorting them into finished runs and those that can't be counted."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from batchlab.comparison.privacy import hide_folders
from batchlab.errors import UserError
from batchlab.options.wording import as_typed
from batchlab.race_folder import is_final_run
from batchlab.runs.environment import REFERENCE
from batchlab.runs.folder import CorruptFileError, RunFolder, reading
from batchlab.runs.identity import REPLICATE_KEYS, result_settings
from batchlab.runs.record import RunRecord

OWN_DATA = ("beir", "pairs", "folder", "audio_folder", "table", "tensor", "recordio", "shards")
UNFINISHED = {
    "running": "It is still running, or was killed.",
    "paused": "It is paused.",
    "interrupted": "It was stopped.",
}


class Repeat(NamedTuple):
    """The keys that tell the runs of one candidate apart. -1 stands for a key that is not in use."""

    validation_seed: int
    fold: int
    seed: int

    @property
    def split(self) -> str:
        words = [f"{name} {value}" for name, value in zip(("split", "fold"), self, strict=False) if value >= 0]
        return ", ".join(words) or "default split"


class Run:
    """A finished run. All its files are read at once, so that a damaged one costs the comparison only this run.

    Attributes:
        settings: The settings that affect its results, except `repeat`, by config key and as they would be typed. A
            group's key, such as "sampler", holds the choice.
        overrides: The overrides as they were typed. `current_overrides` is the form that they must be typed in today.
        data_name: The name of the file or folder that it was trained on, or of the preset.
        warnings: The run's warnings, except those that a comparison works out itself.
    """

    def __init__(self, record: RunRecord) -> None:
        self.path, self.metrics, self.scores = record.path, record.metrics, record.scores
        self.overrides = tuple(record.metrics.overrides)
        self.current_overrides, self.former_overrides = record.overrides, record.former_overrides
        with reading(record.folder.config):
            self.settings, self.repeat = _collect_settings(record), _find_repeat(record)
            self.data_name = _name_data(record)
        self.history, self.test_detail = record.history, record.test_detail
        self.warnings = [finding.text for finding in record.findings if finding.kind == "warning"]


@dataclass(frozen=True)
class LeftOut:
    """A run folder that is not counted.

    Args:
        status: The run's own status, or "damaged", "unlabelled", "repeat" or "dropped".
        failed_by_itself: True if the run failed through no fault of the machine.
        data_fault: True if the run failed on its data, so that `reason` may name people.
    """

    path: Path
    status: str
    reason: str
    overrides: tuple[str, ...] = ()
    failed_by_itself: bool = False
    data_fault: bool = False

    @property
    def shareable_reason(self) -> str:
        """The first line of the reason, without paths. Later lines of a message may name files and classes."""
        if self.data_fault:
            return "Its data can't be used as it is. Its train.log says why."
        return hide_folders(self.reason.partition("\n")[0])

    @property
    def job(self) -> str:
        return " ".join(self.overrides)


def strip_replicate_keys(overrides: Iterable[str]) -> list[str]:
    """Return the overrides without those that choose the seed, the validation split or the fold."""
    return [word for word in overrides if word.lstrip("+").partition("=")[0] not in REPLICATE_KEYS]


def read_runs(folders: Iterable[Path]) -> tuple[list[Run], list[LeftOut]]:
    """Read every run in or below the folders, each once."""
    paths = dict.fromkeys(path.resolve() for folder in folders for path in _find_run_folders(folder))
    found = list(map(read_run, paths))
    return [run for run in found if isinstance(run, Run)], [run for run in found if isinstance(run, LeftOut)]


def read_run(path: Path) -> Run | LeftOut:
    """Read a run folder, or say why it can't be counted."""
    record = RunRecord(path)
    try:
        metrics, scores_file = record.metrics, record.folder.scores
        if not metrics.is_finished:
            reason, overrides = metrics.error or UNFINISHED.get(metrics.status, "It failed."), tuple(metrics.overrides)
            return LeftOut(path, metrics.status, reason, overrides, metrics.failed_by_itself, metrics.data_fault)
        if record.scores["test"]:
            return Run(record)
    except CorruptFileError as error:
        return LeftOut(path, "damaged", error.reason)
    if scores_file.exists():
        return LeftOut(path, "unlabelled", f"Its trials have no labels. Their scores are in {scores_file.name}.")
    return LeftOut(path, "damaged", "metrics.json can't be used: it has no test scores")


def _find_run_folders(top: Path) -> Iterator[Path]:
    if not top.is_dir():
        raise UserError(
            f"{top} is not a folder. Name the folder of a run or a sweep, such as outputs/sweeps/DATE/TIME."
        )
    visited = set()
    for parent, children, files in os.walk(top, followlinks=True):
        folder, real = RunFolder(Path(parent)), Path(parent).resolve()
        marks = {folder.metrics_file.name, folder.history.name, folder.weights.name, folder.log.name}
        wanted = (name for name in children if not name.startswith(".") and not is_final_run(folder.path / name))
        children[:] = [] if real in visited else sorted(wanted)
        visited.add(real)
        if marks & set(files):
            yield folder.path


def _collect_settings(record: RunRecord) -> dict[str, str]:
    metrics = record.metrics
    values = result_settings(record.config) | metrics.choices
    values |= {"sampler": metrics.sampler, "trainer.precision": metrics.precision}
    if metrics.minutes is not None:  # The steps then differ even between the seeds of one setting.
        values |= {"trainer.minutes": metrics.minutes, "trainer.steps": None, "trainer.eval_every": None}
    elif values.get("trainer.epochs") is None:
        values["trainer.steps"] = metrics.steps
    # An experiment is only a name for other settings.
    for key in ("experiment", *REPLICATE_KEYS):
        values.pop(key, None)
    typed = {key: as_typed(int(v) if isinstance(v, float) and v.is_integer() else v) for key, v in values.items()}
    digests = metrics.environment  # A run stores digests of environment variables, in place of their values.
    return {
        key: REFERENCE.sub(lambda found: f"{found[0]}#{digests.get(found[1])}", text) for key, text in typed.items()
    }


def _find_repeat(record: RunRecord) -> Repeat:
    """Return the run's split, fold and seed. `validation_seed` counts only if a validation split was drawn."""
    dataset = record.config["dataset"]
    drawn = dataset.get("validation_seed") is not None and record.metrics.data.shared_fingerprint is not None
    fold = int(dataset["cv_fold"]) if dataset.get("cv_folds") else -1
    return Repeat(int(dataset["validation_seed"]) if drawn else -1, fold, record.metrics.seed)


def _name_data(record: RunRecord) -> str:
    choice = str(record.metrics.choices.get("dataset", "the data"))
    path = next(filter(None, map(record.config["dataset"].get, ("path", "root", "test_path", "test_root"))), None)
    return (Path(str(path)).name or choice) if path and choice in OWN_DATA else choice
