"""What a run was trained on, with the runs that its weights came from, and the file that records it."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors
import safetensors.numpy

from batchlab.config.validate import Config
from batchlab.data.class_names import name_digests
from batchlab.data.training_record import TrainingRecord
from batchlab.errors import UserError
from batchlab.models.weights import weights_file
from batchlab.runs.environment import reveal
from batchlab.runs.folder import RUN_FORMAT, RunFolder, read_json
from batchlab.runs.request import Request, corrupt_file
from batchlab.system.files import write_atomically


class Lineage(NamedTuple):
    """The run's `own` training data, and what its first weights were trained on.

    Args:
        classifier_rows: The `text_digests` of the classes in the order that the loss numbers them.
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
        try:
            arrays = safetensors.numpy.load_file(folder.lineage)
            own, inherited = (
                TrainingRecord(arrays[f"{whose}.classes"], arrays[f"{whose}.items"]) for whose in ("own", "inherited")
            )
            return cls(own, inherited, arrays["classifier_rows"])
        except (OSError, KeyError, safetensors.SafetensorError) as error:
            raise corrupt_file(folder.lineage, error) from error


def record_of_weights(config: Config) -> TrainingRecord:
    """Return what `model.weights` was trained on. Nothing is known of a file from outside a run's folder."""
    folder = None if config.model.weights is None else _run_of(weights_file(config.model.weights))
    return TrainingRecord() if folder is None else record_of_run(folder)


def record_of_run(folder: RunFolder, descendants: Sequence[Path] = ()) -> TrainingRecord:
    """Return what a run and its ancestors were trained on. Without its file, its card still tells the classes."""
    if (lineage := Lineage.read(folder)) is not None:
        return lineage.own | lineage.inherited
    own = TrainingRecord()
    with suppress(OSError, ValueError, KeyError, TypeError):
        if "class_digests" in (card := read_json(folder.card)):
            return TrainingRecord(np.array([int(digest, 16) for digest in card["class_digests"]], np.uint64))
        own = TrainingRecord(name_digests(card["classes"]))
        own = own if read_json(folder.metrics_file)["steps"] else TrainingRecord()
    return own | inherited_by(folder, descendants)


def inherited_by(folder: RunFolder, descendants: Sequence[Path] = ()) -> TrainingRecord:
    """Return what a run's first weights were trained on. Their own run is asked only if this one kept no record."""
    if (lineage := Lineage.read(folder)) is not None:
        return lineage.inherited
    with suppress(UserError):
        request, visited = Request.read(folder.request), [*descendants, folder.path.resolve()]
        if (weights := request.config["model"].get("weights")) is not None:
            parent = _run_of(weights_file(Path(request.working_folder, Path(reveal(weights)).expanduser())))
            if parent is not None and parent.path.resolve() not in visited:
                return record_of_run(parent, visited)
    return TrainingRecord()


def _run_of(weights: Path) -> RunFolder | None:
    folder = RunFolder(weights.absolute().parent)
    return folder if weights.absolute() in (folder.weights, folder.checkpoint, folder.previous_checkpoint) else None
