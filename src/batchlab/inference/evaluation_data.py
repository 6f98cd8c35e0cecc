"""Which data `evaluate` is asked to score, from the run's request and the keys that are given."""

from collections.abc import Sequence
from dataclasses import asdict, fields
from enum import Enum
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from batchlab.builders.corpus import choice_for
from batchlab.config.compose import as_written, choices_of, compose, plain_values
from batchlab.config.overrides import explain_override_errors, parsed, with_values
from batchlab.config.validate import Config
from batchlab.data.modalities.image.framing import Framing
from batchlab.errors import UserError
from batchlab.inference.card import ModelCard
from batchlab.options.settings import common_defaults
from batchlab.runs.identity import TEST_SET_KEYS, flatten, is_location
from batchlab.runs.request import Request
from batchlab.runs.upgrade import has_former_defaults, with_present_defaults

PREPROCESSING = (*(field.name for field in fields(Framing)), "channels", "crop_frames", "speeds", "vad", "transform")
SPLITTING = ("split", "split_seed", "test", "validation", "validation_seed", "cv_folds", "cv_fold", "split_version")
SAFEGUARDS = ("keep_together", "ambiguous_labels")
LAYOUT = {"class_depth": "auto", "label_regex": None}
COLUMNS = ("column", "label", "superclass", "recordings")
FOUND_IN_FOLDERS = (
    "wav.scp",
    "segments",
    "utt2spk",
    "trials.txt",
    "speakers.csv",
    "pairsDevTest.txt",
    "peopleDevTrain.txt",
    "veri_test.txt",
    "veri_test2.txt",
    "identity_meta.csv",
)
"""The lists of a Kaldi folder, and those that presets look for."""
TABLES, FOLDERS = {"path", "test_path"}, {"root", "test_root"}


class Scope(Enum):
    RECORDED = "No data is named, so it is the data that the request records."
    MOVED_OR_OTHER = "Paths of the request are replaced. Only the fingerprint can tell whether the data has moved."
    OTHER = "Another dataset is named, or a test folder or a list that the request lacks."


class EvaluationData:
    """The run's settings, pointed at that data.

    Args:
        data: What comes from Python, if any does.
    """

    def __init__(self, request: Request, card: ModelCard, overrides: Sequence[str], data: Any) -> None:
        self.request, self._card, self._typed = request, card, parsed(overrides)
        self._choice = self._typed.pop("dataset", None if data is None else choice_for(data))
        self.has_keys = bool(overrides)
        for key in self._typed:
            section, _, name = key.partition(".")
            if key in ("dataset.align", "dataset.detector"):
                raise UserError(
                    f"{key} goes with the model. Use --align, --no-align or --detector (in Python, of load)."
                )
            fixed = section == "dataset" and name in (*PREPROCESSING, *SPLITTING)
            if fixed or section not in ("dataset", "evaluation", "loader"):
                raise UserError(f"{key} is the run's own. Give only keys for the data, the loader and the evaluation.")
        self._sets = _test_sets_among(self._typed)
        self._recorded = _anchored(request.environment.reveal_if_set(request.config["dataset"]), request.working_folder)
        self._named = {
            key.removeprefix("dataset."): value for key, value in self._typed.items() if key.startswith("dataset.")
        }
        self._places = {name for name, value in self._named.items() if is_location(f"dataset.{name}", value)}

    @property
    def paths(self) -> list[Path]:
        """Those of the run's data and of the data that is named."""
        sections = self._recorded, self._named, {"test_sets": self._sets}
        settings = [setting for section in sections for setting in flatten(section, "dataset.").items()]
        named = [Path(value).expanduser() for key, value in settings if is_location(key, value)]
        return [*named, *(folder / name for folder in named for name in FOUND_IN_FOLDERS)]

    @property
    def scope(self) -> Scope:
        if (
            self._sets
            or self.request.data_from_python
            or self._choice is not None
            or self._named.keys() - self._recorded.keys()
        ):
            return Scope.OTHER
        if not all(self._recorded[name] for name in self._places & {"test_root", "test_path", "trials", "enrollment"}):
            return Scope.OTHER
        return Scope.MOVED_OR_OTHER if self._places & {*TABLES, *FOLDERS, "trials", "enrollment"} else Scope.RECORDED

    @property
    def keeps_data(self) -> bool:
        """Whether no more than a trial list or a layout is new."""
        return self._choice is None and not self._places & (TABLES | FOLDERS) and not self._sets

    def as_recorded(self) -> Config:
        return self._config(None, self._recorded, own=True)

    def as_other(self) -> Config:
        dataset = self._recorded | {"test_sets": None, "shared_names": "ask"}
        if self._sets and self._choice is None and not self._places:
            folders = "audio_folder" if self._card.inputs.kind == "audio" else "folder"
            return self._config(folders, dataset | {"validation": None})
        choice = self._choice or self._implied_choice()
        if choice is not None or not self.keeps_data:  # What picked the old files goes with them.
            places = [key for key, value in dataset.items() if is_location(f"dataset.{key}", value)]
            dataset |= dict.fromkeys(dataset.keys() & {*places, "pattern", "encoding", "channel"})
            dataset["span_unit"] = "auto"
        if self._named.keys() & LAYOUT.keys():
            dataset |= {key: default for key, default in LAYOUT.items() if key in dataset}
        config = self._config(choice, dataset)
        if choice is not None and self.keeps_data:
            keys = "dataset.path=FILE" if choice == "tensor" else "dataset.test_root=FOLDER"
            raise UserError(f"With these keys, the data has to be named too: {keys}.")
        return config

    def _implied_choice(self) -> str | None:
        inputs, places = self._card.inputs, self._places
        if self.request.data_from_python and not places:
            raise UserError("This run got its data from Python. Name a file, dataset.path=FILE, or pass data=.")
        folder_alone = not places & TABLES and (
            "test_root" in places or ("root" in places and "path" in self._recorded)
        )
        if not (folder_alone or self.request.data_from_python or self._named.keys() - self._recorded.keys()):
            return None
        if self.request.choices.get("dataset") == "huggingface" and Path(self._named.get("path") or "_").is_dir():
            return "huggingface"
        if inputs.media is not None:
            return "table" if places & TABLES else "audio_folder" if inputs.kind == "audio" else "folder"
        if places & FOLDERS:
            raise UserError("This model was trained on arrays, and takes no folders. Name a file: dataset.path=FILE.")
        return "tensor"

    def _config(self, choice: str | None, dataset: dict[str, Any], own: bool = False) -> Config:
        words = [] if choice is None else [f"dataset={choice}"]
        with explain_override_errors(words):
            hydra_config = compose(words)
        values, choices = plain_values(hydra_config), choices_of(hydra_config.hydra)
        if choice is None:
            choices["dataset"] = self.request.choices.get("dataset", "")
        else:
            same_columns = COLUMNS if choice == self.request.choices.get("dataset") == "huggingface" else ()
            kept = (
                dataset.keys()
                & values["dataset"].keys()
                & {*LAYOUT, *SPLITTING, *SAFEGUARDS, "on_error", *same_columns}
            )
            dataset = values["dataset"] | {key: dataset[key] for key in kept}
        values["dataset"] = dataset | {"transform": self._card.inputs.transform, "train_transform": None}
        values["dataset"] |= {"align": False, "detector": None, "vad": False}
        values["dataset"] |= {"test_sets": self._sets} if self._sets else {}
        evaluation: dict[str, Any] = asdict(self._card.evaluation) | ({} if self.keeps_data else {"groups": []})
        values |= {"evaluation": evaluation, "trainer": values["trainer"] | {"steps": 0}}
        if not own and has_former_defaults(self.request.config, self.request.overrides):
            values = with_present_defaults(values)
        values["dataset"] |= {} if own else {"split_version": common_defaults()["dataset"]["split_version"]}
        return Config(with_values(values, self._typed), choices, ())


def _test_sets_among(typed: dict[str, Any]) -> Any:
    """Takes them out. They may be given whole, or key by key."""
    sets = OmegaConf.create({"test_sets": None})
    for key in [key for key in typed if key.startswith(TEST_SET_KEYS) or (key == "dataset.test_sets" and typed[key])]:
        OmegaConf.update(sets, key.removeprefix("dataset."), typed.pop(key), force_add=True)
    return as_written(sets)["test_sets"]


def _anchored(dataset: dict[str, Any], folder: str) -> dict[str, Any]:
    """With paths that hold in any working folder."""
    return {
        name: str(Path(folder, Path(value).expanduser())) if is_location(f"dataset.{name}", value) else value
        for name, value in dataset.items()
    }
