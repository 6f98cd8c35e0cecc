"""All that a run's weights need in order to be used, as `model.json` and `calibration.safetensors`."""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
import torch

from batchlab.compute.devices import Compute
from batchlab.data.training_record import TrainingRecord
from batchlab.errors import UserError
from batchlab.evaluation.reference import Reference
from batchlab.evaluation.settings import EvaluationSettings
from batchlab.evaluation.thresholds import Calibration
from batchlab.inference.inputs import Inputs
from batchlab.runs.folder import RUN_FORMAT, RunFolder, read_json
from batchlab.runs.upgrade import upgrade
from batchlab.system.faults import resume_command
from batchlab.system.files import file_digest, write_atomically


@dataclass(frozen=True)
class ModelCard:
    """`model` is as in the config.

    The run `classifies` if it was tested on its training `classes`. No other run needs their names.
    `calibrated_on` describes the data of the `calibration`, where that is not the run's validation data.
    """

    model: dict[str, Any]
    inputs: Inputs
    evaluation: EvaluationSettings
    classes: list[Any]
    classifies: bool
    reference: Reference | None
    calibration: Calibration | None
    calibrated_on: dict[str, Any] | None = None

    def write(self, folder: RunFolder, trained: TrainingRecord) -> None:
        """After the weights. `model.json` comes last and has the others' digests, so a mixed set is never used."""
        _write_calibration(folder, self.reference, self.calibration)
        if self.inputs.detector is not None:
            write_atomically(folder.detector, self.inputs.detector.content)
        content = {
            "format": RUN_FORMAT,
            "sha256": _digests(folder, self.inputs),
            "model": self.model,
            "inputs": self.inputs.stored,
            "evaluation": asdict(self.evaluation),
            "classifies": self.classifies,
            "classes": self.classes,
            "class_digests": [f"{digest:016x}" for digest in trained.classes.tolist()],
        }
        write_atomically(folder.card, json.dumps(content, indent=2) + "\n")

    @classmethod
    def read(cls, folder: RunFolder) -> "ModelCard":
        _check_is_finished(folder)
        try:
            stored = read_json(folder.card)
            inputs = Inputs(**stored["inputs"], detector=None)
            for name, digest in _digests(folder, inputs).items():
                if stored["sha256"][name] != digest:
                    raise ValueError(f"{name} is corrupt, or is not the one that it was written for")
            arrays, classes = safetensors.numpy.load_file(folder.calibration), list(stored["classes"])
            reference = calibration = None
            if "means" in arrays:
                names = np.array(classes) if classes else np.arange(len(arrays["means"]))
                reference = Reference(torch.tensor(arrays["centre"]), torch.tensor(arrays["means"]), names)
            if "targets" in arrays:
                among = int(arrays["classes"][0]) if "classes" in arrays else None
                calibration = Calibration(arrays["targets"], arrays["impostors"], among)
            evaluation = EvaluationSettings(**upgrade({"evaluation": stored["evaluation"]})["evaluation"])
            model, classifies = dict(stored["model"]), stored["classifies"]
            return cls(
                model, inputs, evaluation, classes, classifies, reference, calibration, stored.get("calibrated_on")
            )
        except (OSError, ValueError, KeyError, TypeError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise UserError(
                f"{folder.card} can't be used ({cause}). Copy the run's folder again. If it was stopped while "
                f"it was being extended, finish it: {resume_command(folder.path)}"
            ) from error


class LoadedRun(NamedTuple):
    folder: RunFolder
    card: ModelCard
    network: torch.nn.Module
    compute: Compute
    trust: bool


def replace_calibration(
    folder: RunFolder, reference: Reference | None, calibration: Calibration, calibrated_on: dict[str, Any]
) -> None:
    """The rest of the card stays as it was written, and so does its `model_digest`."""
    _write_calibration(folder, reference, calibration)
    content = read_json(folder.card) | {"calibrated_on": calibrated_on}
    content["sha256"][folder.calibration.name] = file_digest(folder.calibration).hex()
    write_atomically(folder.card, json.dumps(content, indent=2) + "\n")


def model_digest(folder: RunFolder, card: ModelCard) -> str:
    """Of all that embeddings depend on, as the folder stores it, so that no later release changes the digest."""
    stored = read_json(folder.card)
    views = [stored["evaluation"][name] for name in ("crops", "crop_frames", "flip", "all_orientations")]
    described = json.dumps([stored["sha256"][folder.weights.name], stored["model"], stored["inputs"], views])
    centre = b"" if card.reference is None else card.reference.centre.numpy().tobytes()
    return hashlib.sha256(described.encode() + centre).hexdigest()[:32]


def _write_calibration(folder: RunFolder, reference: Reference | None, calibration: Calibration | None) -> None:
    arrays: dict[str, np.ndarray] = {}
    if calibration is not None:
        arrays |= {"targets": calibration.targets, "impostors": calibration.impostors}
        arrays |= {"classes": np.array([calibration.classes])} if calibration.classes else {}
    if reference is not None:
        arrays |= {"centre": reference.centre.numpy(), "means": reference.means.numpy()}
    write_atomically(folder.calibration, safetensors.numpy.save(arrays, {"batchlab_format": str(RUN_FORMAT)}))


def _digests(folder: RunFolder, inputs: Inputs) -> dict[str, str]:
    paths = [folder.weights, folder.calibration, *[folder.detector] * inputs.run_aligned]
    return {path.name: file_digest(path).hex() for path in paths}


def _check_is_finished(folder: RunFolder) -> None:
    if folder.card.exists():
        return
    if folder.request.exists():
        raise UserError(f"{folder.path} has no finished model. Finish the run: {resume_command(folder.path)}")
    inside = sorted(path.parent for path in folder.path.glob(f"*/{folder.card.name}"))
    example = inside[0] if inside else Path("outputs/DATE/TIME")
    raise UserError(f"{folder.path} is not the folder of a run. Name one, such as {example}.")
