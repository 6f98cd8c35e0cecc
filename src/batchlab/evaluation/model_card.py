"""The model card: everything but the weights that is needed to use a run's model."""

import hashlib
import json
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import torch

from batchlab.data.modality import Attachment
from batchlab.errors import UserError
from batchlab.evaluation.reference import Reference
from batchlab.evaluation.settings import EvaluationSettings
from batchlab.evaluation.thresholds import Calibration
from batchlab.runs.folder import RUN_FORMAT, RunFolder, read_json, write_json
from batchlab.runs.upgrade import upgrade
from batchlab.system.faults import resume_command
from batchlab.system.files import file_digest, write_atomically
from batchlab.training_record import TrainingRecord


@dataclass(frozen=True)
class ModelCard:
    """The contents of model.json and calibration.safetensors.

    Attributes:
        model: The `model` section of the config.
        inputs: The modality, the shape of an item and the transform, as `store_modality` gives them.
        classes: The training classes of a run that `classifies`, which is one that was tested on those classes.
        calibrated_on: A summary of the data of the `calibration`, if that is not the run's validation data.
    """

    model: dict[str, Any]
    inputs: dict[str, Any]
    evaluation: EvaluationSettings
    classes: list[Any]
    classifies: bool
    reference: Reference | None
    calibration: Calibration | None
    calibrated_on: dict[str, Any] | None = None

    def write(self, folder: RunFolder, trained: TrainingRecord, attachments: Collection[Attachment]) -> None:
        """Write the card, after the weights. model.json has the other files' digests, so a mixed set is never used."""
        _write_calibration(folder, self.reference, self.calibration)
        for attachment in attachments:
            write_atomically(folder.path / attachment.name, attachment.content)
        content = {
            "sha256": _digests(folder, [attachment.name for attachment in attachments]),
            "model": self.model,
            "inputs": self.inputs,
            "evaluation": asdict(self.evaluation),
            "classifies": self.classifies,
            "classes": self.classes,
            "class_digests": [f"{digest:016x}" for digest in trained.classes.tolist()],
        }
        write_json(folder.card, content)

    @classmethod
    def read(cls, folder: RunFolder) -> "ModelCard":
        _check_is_finished(folder)
        with reading_card(folder):
            stored = read_json(folder.card)
            for name, digest in _digests(folder, stored["sha256"]).items():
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
            model, inputs, classifies = dict(stored["model"]), dict(stored["inputs"]), stored["classifies"]
            return cls(
                model, inputs, evaluation, classes, classifies, reference, calibration, stored.get("calibrated_on")
            )


@contextmanager
def reading_card(folder: RunFolder) -> Iterator[None]:
    """Turn an error from reading or indexing a run's model.json into a `UserError`."""
    try:
        yield
    except UserError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise UserError(
            f"{folder.card} can't be used ({cause}). Copy the run's folder again. If it was stopped while "
            f"it was being extended, finish it: {resume_command(folder.path)}"
        ) from error


def replace_calibration(
    folder: RunFolder, reference: Reference | None, calibration: Calibration, calibrated_on: dict[str, Any]
) -> None:
    """Store other thresholds. The rest of the card stays as it was written, and so does its `model_digest`."""
    _write_calibration(folder, reference, calibration)
    content = read_json(folder.card) | {"calibrated_on": calibrated_on}
    content["sha256"][folder.calibration.name] = file_digest(folder.calibration).hex()
    write_json(folder.card, content)


def model_digest(folder: RunFolder, card: ModelCard) -> str:
    """Return a digest of all that embeddings depend on. It is taken of the stored form, which no release changes."""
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


def _digests(folder: RunFolder, attachments: Iterable[str]) -> dict[str, str]:
    paths = [folder.weights, folder.calibration, *(folder.path / Path(name).name for name in attachments)]
    return {path.name: file_digest(path).hex() for path in dict.fromkeys(paths)}


def _check_is_finished(folder: RunFolder) -> None:
    if folder.card.exists():
        return
    if folder.request.exists():
        raise UserError(f"{folder.path} has no finished model. Finish the run: {resume_command(folder.path)}")
    inside = sorted(path.parent for path in folder.path.glob(f"*/{folder.card.name}"))
    example = inside[0] if inside else Path("outputs/DATE/TIME")
    raise UserError(f"{folder.path} is not the folder of a run. Name one, such as {example}.")
