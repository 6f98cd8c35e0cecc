"""The data that a user names for a trained model, and the config that reads it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from batchlab.builders.corpus import choice_for
from batchlab.config.compose import as_written, compose, plain_values
from batchlab.config.overrides import explain_override_errors, parse_overrides, with_values
from batchlab.config.validate import Config
from batchlab.data.encoded import EncodedModality
from batchlab.data.modalities.text import Texts
from batchlab.data.modality import MODALITIES
from batchlab.data.settings import DataSettings
from batchlab.errors import UserError
from batchlab.inference.loading import LoadedRun
from batchlab.runs.identity import TEST_SET_KEYS, flatten, is_location
from batchlab.runs.request import Request
from batchlab.runs.upgrade import has_former_defaults, with_present_defaults

SPLITTING = ("split", "split_seed", "test", "validation", "validation_seed", "cv_folds", "cv_fold", "split_version")
SAFEGUARDS = ("keep_together", "ambiguous_labels")
LAYOUT = {"class_depth": "auto", "label_regex": None}
COLUMNS = ("column", "label", "superclass", "recordings")
TABLES, FOLDERS, LISTS = {"path", "test_path", "corpus"}, {"root", "test_root"}, {"trials", "enrollment"}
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
"""The lists of a Kaldi folder, and the lists that presets look for."""


@dataclass(frozen=True)
class NamedData:
    """The data that `evaluate`, `calibrate` or `audit` is asked to use. What is not named is the run's own.

    Attributes:
        request: The run's request, and `recorded` its `dataset` section with absolute paths.
        choice: The choice of `dataset` that was typed, or that the `data` from Python implies.
        keys: The other typed keys and their values, apart from the `test_sets`.
    """

    run: LoadedRun
    request: Request
    recorded: dict[str, Any]
    choice: str | None
    keys: dict[str, Any]
    test_sets: Mapping[str, Any] | None
    data: Any

    @classmethod
    def parse(cls, run: LoadedRun, overrides: Sequence[str], data: Any) -> "NamedData":
        """Read a command's overrides, and refuse those that would change the model or the run's split."""
        request, keys = Request.read(run.folder.request), parse_overrides(overrides)
        choice = keys.pop("dataset", None if data is None else choice_for(data))
        fixed = {"transform", *SPLITTING, *(name for each in MODALITIES.values() for name in each.fixed_keys)}
        for key in keys:
            section, _, name = key.partition(".")
            if key in ("dataset.align", "dataset.detector"):
                raise UserError(
                    f"{key} goes with the model. Use --align, --no-align or --detector (in Python, of load)."
                )
            if (section == "dataset" and name in fixed) or section not in ("dataset", "evaluation", "loader"):
                raise UserError(f"{key} is the run's own. Give only keys for the data, the loader and the evaluation.")
        recorded = request.environment.reveal_if_set(request.config["dataset"])
        for name in _locations(recorded):
            recorded[name] = str(Path(request.working_folder, Path(recorded[name]).expanduser()))
        return cls(run, request, recorded, choice, keys, _pop_test_sets(keys), data)

    @property
    def dataset(self) -> dict[str, Any]:
        """The typed keys of the `dataset` section."""
        return {key.removeprefix("dataset."): value for key, value in self.keys.items() if key.startswith("dataset.")}

    @property
    def paths(self) -> list[Path]:
        """The paths of the run's data and of the named data, which a command must not write over."""
        sections = self.recorded, self.dataset, {"test_sets": self.test_sets}
        settings = [setting for section in sections for setting in flatten(section, "dataset.").items()]
        named = [Path(value).expanduser() for key, value in settings if is_location(key, value)]
        return [*named, *(folder / name for folder in named for name in FOUND_IN_FOLDERS)]

    @property
    def is_other(self) -> bool:
        """True if this can't be the run's own data: another dataset is named, or a part that the run's lacked."""
        new_keys = self.dataset.keys() - self.recorded.keys()
        if self.test_sets or self.request.data_from_python or self.choice is not None or new_keys:
            return True
        return not all(self.recorded[name] for name in _locations(self.dataset) & {"test_root", "test_path", *LISTS})

    @property
    def is_own(self) -> bool:
        """True if no data is named. If paths are replaced, only the fingerprint tells whether the data has moved."""
        return not self.is_other and not _locations(self.dataset) & (TABLES | FOLDERS | LISTS)

    @property
    def keeps_files(self) -> bool:
        """True if no more than a trial list or a layout is new."""
        return self.choice is None and not _locations(self.dataset) & (TABLES | FOLDERS) and not self.test_sets

    def own_config(self) -> Config:
        """Return the config that reads and splits the data as the run did."""
        return self._config(self._compose(None, self.recorded), None)

    def other_config(self) -> Config:
        """Return the config that reads the data as new, with today's safeguards."""
        dataset, choice = self.recorded | {"test_sets": None, "shared_names": "ask"}, self.choice
        if self.test_sets and choice is None and not _locations(self.dataset):
            choice, dataset["validation"] = getattr(self.run.modality, "folder_dataset", "folder"), None
        else:
            choice = choice or self._implied_choice()
            if choice is not None or not self.keeps_files:  # What picked the old files goes with them.
                dataset |= dict.fromkeys(dataset.keys() & {*_locations(dataset), "pattern", "encoding", "channel"})
                dataset["span_unit"] = "auto"
            if self.dataset.keys() & LAYOUT.keys():
                dataset |= {key: default for key, default in LAYOUT.items() if key in dataset}
        values = self._compose(choice, dataset)
        if has_former_defaults(self.request.config, self.request.overrides):
            values = with_present_defaults(values)
        values["dataset"]["split_version"] = DataSettings.split_version
        config = self._config(values, choice)
        if choice is not None and self.keeps_files:
            keys = "dataset.path=FILE" if choice == "tensor" else "dataset.test_root=FOLDER"
            raise UserError(f"With these keys, the data has to be named too: {keys}.")
        return config

    def _implied_choice(self) -> str | None:
        """Return the choice of `dataset` that reads the named paths, or None if the run's own does."""
        places, modality = _locations(self.dataset), self.run.modality
        if self.request.data_from_python and not places:
            raise UserError("This run got its data from Python. Name a file, dataset.path=FILE, or pass data=.")
        if self.request.choices.get("dataset") in ("pairs", "beir") and not self.request.data_from_python:
            return None if self.dataset.keys() <= self.recorded.keys() else "pairs"
        folder_alone = not places & TABLES and ("test_root" in places or ("root" in places and "path" in self.recorded))
        if not (folder_alone or self.request.data_from_python or self.dataset.keys() - self.recorded.keys()):
            return None
        if self.request.choices.get("dataset") == "huggingface" and Path(self.dataset.get("path") or "_").is_dir():
            return "huggingface"
        if isinstance(modality, Texts):
            return "table" if places & TABLES else "beir"
        if isinstance(modality, EncodedModality):
            return "table" if places & TABLES else modality.folder_dataset
        if places & FOLDERS:
            raise UserError("This model was trained on arrays, and takes no folders. Name a file: dataset.path=FILE.")
        return "tensor"

    def _compose(self, choice: str | None, dataset: dict[str, Any]) -> dict[str, Any]:
        """Return default settings with the run's scoring, and `dataset` or what another `choice` shares with it."""
        words = [] if choice is None else [f"dataset={choice}"]
        with explain_override_errors(words):
            values = plain_values(compose(words))
        if choice is not None:
            columns = COLUMNS if choice == self.request.choices.get("dataset") == "huggingface" else ()
            kept = dataset.keys() & values["dataset"].keys() & {*LAYOUT, *SPLITTING, *SAFEGUARDS, "on_error", *columns}
            dataset = values["dataset"] | {key: dataset[key] for key in kept}
        values["dataset"] = dataset | {"transform": self.run.card.inputs["transform"], "train_transform": None}
        values["dataset"] |= {"test_sets": self.test_sets} if self.test_sets else {}
        values["evaluation"] = asdict(self.run.card.evaluation) | ({} if self.keeps_files else {"groups": []})
        return values

    def _config(self, values: dict[str, Any], choice: str | None) -> Config:
        return Config(with_values(values, self.keys), {"dataset": choice or self.request.choices.get("dataset", "")})


def _locations(dataset: Mapping[str, Any]) -> set[str]:
    """Return the keys of a `dataset` section whose values are paths."""
    return {name for name, value in dataset.items() if is_location(f"dataset.{name}", value)}


def _pop_test_sets(keys: dict[str, Any]) -> Any:
    """Remove the test sets from typed keys and return them. They may be given whole, or key by key."""
    sets = OmegaConf.create({"test_sets": None})
    for key in [key for key in keys if key.startswith(TEST_SET_KEYS) or (key == "dataset.test_sets" and keys[key])]:
        OmegaConf.update(sets, key.removeprefix("dataset."), keys.pop(key), force_add=True)
    return as_written(sets)["test_sets"]
