"""All that a run's weights need in order to be used, as `model.json` and `calibration.safetensors`."""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import torch

from batchlab.errors import UserError
from batchlab.evaluation.reference import Reference
from batchlab.evaluation.settings import EvaluationSettings
from batchlab.evaluation.thresholds import Calibration
from batchlab.inference.inputs import Inputs
from batchlab.runs.folder import RUN_FORMAT, RunFolder, read_json
from batchlab.runs.identity import with_added_settings
from batchlab.system.faults import resume_command
from batchlab.system.files import write_atomically


@dataclass(frozen=True)
class ModelCard:
    """`model` is as in the config, and `classes` are those that were trained on.

    The run `classifies` if it was tested on those same classes.
    """

    model: dict[str, Any]
    inputs: Inputs
    evaluation: EvaluationSettings
    classes: list[Any]
    classifies: bool
    reference: Reference | None
    calibration: Calibration | None

    def write(self, folder: RunFolder) -> None:
        """After the weights. `model.json` comes last and has the others' digests, so a mixed set is never used."""
        arrays: dict[str, np.ndarray] = {}
        if self.calibration is not None:
            arrays |= {"targets": self.calibration.targets, "impostors": self.calibration.impostors}
        if self.reference is not None:
            arrays |= {"centre": self.reference.centre.numpy(), "means": self.reference.means.numpy()}
        write_atomically(folder.calibration, safetensors.numpy.save(arrays, {"batchlab_format": str(RUN_FORMAT)}))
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
                reference = Reference(torch.tensor(arrays["centre"]), torch.tensor(arrays["means"]), np.array(classes))
            if "targets" in arrays:
                calibration = Calibration(arrays["targets"], arrays["impostors"])
            evaluation = EvaluationSettings(**with_added_settings("evaluation", stored["evaluation"]))
            model, classifies = dict(stored["model"]), stored["classifies"]
            return cls(model, inputs, evaluation, classes, classifies, reference, calibration)
        except (OSError, ValueError, KeyError, TypeError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise UserError(
                f"{folder.card} can't be used ({cause}). Copy the run's folder again. If it was stopped while "
                f"it was being extended, finish it: {resume_command(folder.path)}"
            ) from error


def _digests(folder: RunFolder, inputs: Inputs) -> dict[str, str]:
    paths = [folder.weights, folder.calibration, *[folder.detector] * inputs.run_aligned]
    return {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in paths}


def _check_is_finished(folder: RunFolder) -> None:
    if folder.card.exists():
        return
    if folder.request.exists():
        raise UserError(f"{folder.path} has no finished model. Finish the run: {resume_command(folder.path)}")
    inside = sorted(path.parent for path in folder.path.glob(f"*/{folder.card.name}"))
    example = inside[0] if inside else Path("outputs/DATE/TIME")
    raise UserError(f"{folder.path} is not the folder of a run. Name one, such as {example}.")
