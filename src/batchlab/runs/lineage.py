"""trained_on.safetensors: the training data of a run, and of the runs that its weights came from."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors
import safetensors.numpy

from batchlab.class_names import name_digests
from batchlab.errors import UserError
from batchlab.race_folder import run_folder_of
from batchlab.runs.environment import reveal
from batchlab.runs.folder import RUN_FORMAT, RunFolder, read_json, reading
from batchlab.runs.record import RunRecord
from batchlab.runs.request import Request
from batchlab.system.files import write_atomically
from batchlab.training_record import TrainingRecord


class Lineage(NamedTuple):
    """A run's `own` training data, and the `inherited` data that its first weights were trained on.

    Attributes:
        classifier_rows: The `text_digests` of the classes, in the order that the loss numbers them.
    """

    own: TrainingRecord
    inherited: TrainingRecord
    classifier_rows: np.ndarray

    def write(self, folder: RunFolder) -> None:
        arrays = {
            f"{whose}.{name}": values
            for whose in ("own", "inherited")
            for name, values in vars(getattr(self, whose)).items()
        }
        arrays["classifier_rows"] = self.classifier_rows
        write_atomically(folder.lineage, safetensors.numpy.save(arrays, {"batchlab_format": str(RUN_FORMAT)}))

    @classmethod
    def read(cls, folder: RunFolder) -> "Lineage | None":
        if not folder.lineage.exists():
            return None
        with reading(folder.lineage, safetensors.SafetensorError):
            arrays = safetensors.numpy.load_file(folder.lineage)
            own, inherited = (
                TrainingRecord(arrays[f"{whose}.classes"], arrays[f"{whose}.items"]) for whose in ("own", "inherited")
            )
            return cls(own, inherited, arrays["classifier_rows"])


def weights_trained_on(weights: str | None) -> TrainingRecord:
    """Return what `model.weights` was trained on. The record is empty for a file from outside a run's folder."""
    folder = None if weights is None else _find_run(Path(weights).expanduser())
    return TrainingRecord() if folder is None else run_trained_on(folder)


def run_trained_on(folder: RunFolder, descendants: Sequence[Path] = ()) -> TrainingRecord:
    """Return what a run and its ancestors were trained on. If the file is missing, model.json gives the classes."""
    if (lineage := Lineage.read(folder)) is not None:
        return lineage.own | lineage.inherited
    own = TrainingRecord()
    with suppress(OSError, ValueError, KeyError, TypeError):
        if "class_digests" in (card := read_json(folder.card)):
            return TrainingRecord(np.array([int(digest, 16) for digest in card["class_digests"]], np.uint64))
        own = TrainingRecord(name_digests(card["classes"]))
        metrics = RunRecord(folder.path).metrics
        if metrics.is_finished and not metrics.steps:
            own = TrainingRecord()
    return own | ancestors_trained_on(folder, descendants)


def ancestors_trained_on(folder: RunFolder, descendants: Sequence[Path] = ()) -> TrainingRecord:
    """Return what a run's first weights were trained on. Their own run is read only if this one kept no record."""
    if (lineage := Lineage.read(folder)) is not None:
        return lineage.inherited
    with suppress(UserError):
        request, visited = Request.read(folder.request), [*descendants, folder.path.resolve()]
        if (weights := request.config["model"].get("weights")) is not None:
            parent = _find_run(Path(request.working_folder, Path(reveal(weights)).expanduser()))
            if parent is not None and parent.path.resolve() not in visited:
                return run_trained_on(parent, visited)
    return TrainingRecord()


def _find_run(weights: Path) -> RunFolder | None:
    """Return the run folder that `weights` is, or whose weights or checkpoint it is."""
    if weights.is_dir():
        return RunFolder(run_folder_of(weights.absolute()))
    folder = RunFolder(weights.absolute().parent)
    return folder if weights.absolute() in (folder.weights, folder.checkpoint, folder.previous_checkpoint) else None
