"""From Hydra's composed config to checked settings, and to parts that are ready to build."""

import copy
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import hydra
from hydra.errors import InstantiationException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from batchlab.config.schema import (
    DataSettings,
    EvaluationSettings,
    LoaderSettings,
    ModelSettings,
    RunSettings,
    TrainerSettings,
    settle_budget,
)
from batchlab.errors import UserError, number_in
from batchlab.options.checking import check_options, parameters, reworded, unknown_key
from batchlab.runs.request import Request

Settings = TypeVar("Settings")

SUPPLIED = {
    "dataset": ("validation",),
    "augment": ("seed", "cache"),
    "sampler": (
        "labels",
        "labels_2d",
        "batch_size",
        "seed",
        "samples_per_class",
        "classes_per_batch",
        "rank",
        "world_size",
    ),
    "model": ("input_shape",),
    "loss": ("embedding_dim", "embedding_size", "num_classes"),
    "optimizer": ("params",),
    "schedule": ("total_steps", "steps_per_epoch"),
}
"""For each kind of part, the arguments that the run fills in where a class names them."""
SECTIONS: dict[str, Any] = {
    "dataset": DataSettings,
    "model": ModelSettings,
    "trainer": TrainerSettings,
    "loader": LoaderSettings,
    "evaluation": EvaluationSettings,
}


def conf_folder() -> Path:
    """The package's own conf/ in an installed wheel, and the checkout's otherwise."""
    package = Path(__file__).resolve().parents[1]
    return package / "conf" if (package / "conf").is_dir() else package.parents[1] / "conf"


def compose(overrides: Sequence[str]) -> DictConfig:
    """The config that `batchlab train` would get, with its `hydra` node."""
    with hydra.initialize_config_dir(str(conf_folder()), version_base="1.3"):
        return hydra.compose("config", list(overrides), return_hydra_config=True)


def plain_values(config: DictConfig, resolve: bool = True) -> dict[str, Any]:
    """Everything but the `hydra` node, as plain dicts and lists."""
    view = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
    try:
        values: Any = OmegaConf.to_container(view, resolve=resolve, throw_on_missing=resolve)
    except OmegaConfBaseException as error:
        cause = str(error).partition("\n")[0]
        raise UserError(f"{error.full_key} has no usable value ({cause}). Set {error.full_key}=VALUE.") from error
    return values


def choices_of(hydra_node: Any) -> dict[str, str]:
    """The file chosen from each of batchlab's config groups."""
    return {group: name for group, name in hydra_node.runtime.choices.items() if not group.startswith("hydra/")}


def request_of(composed: DictConfig, hydra_node: Any, own_data: bool = False) -> Request:
    overrides: Any = OmegaConf.to_container(hydra_node.overrides.task)  # As typed, with nothing interpolated.
    config_dirs = [source.path for source in hydra_node.runtime.config_sources if source.provider == "command-line"]
    return Request(plain_values(composed), choices_of(hydra_node), overrides, config_dirs, str(Path.cwd()), own_data)


def as_yaml(values: Mapping[str, Any]) -> str:
    return OmegaConf.to_yaml(dict(values))


def instantiate(key: str, value: Any) -> Any:
    """`value`, with each mapping in it that has a `_target_` built by Hydra."""
    if isinstance(value, list):
        return [instantiate(key, entry) for entry in value]
    if not isinstance(value, Mapping):
        return value
    if "_target_" not in value:
        return {name: instantiate(f"{key}.{name}", entry) for name, entry in value.items()}
    _locate(key, value["_target_"])
    try:
        return hydra.utils.instantiate(value, _convert_="all")
    except InstantiationException as error:
        cause = error.__cause__ or error
        raise UserError(f"{key} could not build {value['_target_']}: {cause}. Check its arguments.") from error


@dataclass(frozen=True)
class Part:
    """A class or function from a config group, and its options."""

    key: str
    choice: str
    target: Callable[..., Any]
    options: dict[str, Any]

    @classmethod
    def of(cls, key: str, section: Mapping[str, Any], choice: str | None = None) -> "Part":
        common = _names(SECTIONS.get(key))
        options = {name: value for name, value in section.items() if name not in common}
        if "_target_" not in options:
            raise UserError(f"{key}._target_ is missing. Name a class, such as {key}._target_=my_module.MyClass.")
        target = _locate(key, options.pop("_target_"))
        check_options(target, options, key, supplied=SUPPLIED[key])
        return cls(key, choice or target.__name__, target, options)

    def without_download(self) -> "Part":
        """For a model whose pretrained weights would be fetched only to be replaced."""
        return (
            replace(self, options=self.options | {"pretrained": False})
            if self.options.get("pretrained") is True
            else self
        )

    def takes(self, name: str) -> bool:
        return name in parameters(self.target)[0]

    def filled(self, supplied: Mapping[str, Any]) -> dict[str, Any]:
        """The options, with each `auto` that the run has a value for replaced."""
        return {name: supplied.get(name, value) if value == "auto" else value for name, value in self.options.items()}

    def build(self, **supplied: Any) -> Any:
        wanted = {name: value for name, value in supplied.items() if self.takes(name)}
        build = partial(self.target, **wanted | instantiate(self.key, self.filled(supplied)))
        names = {*self.options, *_names(SECTIONS.get(self.key))} - {"batch_size", "seed"}
        with reworded(self.key, names, context=f"{self.key}={self.choice}"):
            return build()


class Config:
    """A run's config, checked as far as it can be without the data.

    Attributes:
        values: What config.yaml will hold. The run writes its choices over the `auto`s in it.
        choices: The file chosen from each config group.
    """

    def __init__(self, values: Mapping[str, Any], choices: Mapping[str, str], overrides: Sequence[str]) -> None:
        self.values = copy.deepcopy(dict(values))
        self.choices = dict(choices)
        self._check_sections()
        settle_budget(self.values["trainer"], overrides)
        self.run = self._settings(RunSettings, "")
        self.data = self._settings(DataSettings, "dataset")
        self.model = self._settings(ModelSettings, "model")
        self.trainer = self._settings(TrainerSettings, "trainer")
        self.loader = self._settings(LoaderSettings, "loader")
        self.evaluation = self._settings(EvaluationSettings, "evaluation")
        if self.values["sampler"].get("batch_size", self.run.batch_size) != self.run.batch_size:
            size = self.values["sampler"]["batch_size"]
            raise UserError(f"sampler.batch_size is set by the run. Use batch_size={size} instead.")

        for key in SUPPLIED:
            if key not in ("model", "augment") or self.values[key].get("_target_") != "auto":
                self.part(key)
        # torch checks these too, but only once the data is read, and without naming the key.
        for name, example in (("lr", 0.001), ("weight_decay", 0), ("momentum", 0.9)):
            number_in(f"optimizer.{name}", self.values["optimizer"].get(name, example), 0, example=example)

    def part(self, key: str) -> Part:
        """The part as `values` now has it."""
        return Part.of(key, self.values[key], self.choices.get(key))

    def settle(self, key: str, choice: str) -> None:
        """Make `key=auto` this file of its group. Any other choice of the user's stands."""
        if self.values[key].get("_target_") == "auto":
            chosen: Any = OmegaConf.to_container(OmegaConf.load(conf_folder() / key / f"{choice}.yaml"))
            self.values[key] = chosen | self.values[key] | {"_target_": chosen["_target_"]}
            self.choices[key] = choice

    def _check_sections(self) -> None:
        sections = [*SUPPLIED, *SECTIONS]
        known = [*_names(RunSettings), *dict.fromkeys(sections)]
        for key in self.values:
            if key not in known:
                raise UserError(unknown_key(key, known))
        for key in sections:
            if not isinstance(self.values.get(key), dict):
                raise UserError(
                    f"{key} is a section and can't be replaced or removed. Set a key in it: {key}.KEY=VALUE."
                )

    def _settings(self, kind: type[Settings], key: str) -> Settings:
        values = self.values[key] if key else self.values
        if not key or key in SUPPLIED:
            values = {name: value for name, value in values.items() if name in _names(kind)}
        check_options(kind, values, key)
        with reworded(key, _names(kind) if key else ()):
            return kind(**values)


def _names(kind: Any) -> Collection[str]:
    return [] if kind is None else [field.name for field in fields(kind)]


def _locate(key: str, path: Any) -> Callable[..., Any]:
    try:
        # Hydra logs the failure as well as raising it.
        hydra.utils.log.disabled = True
        target = hydra.utils.get_object(str(path))
    except (ImportError, ValueError) as error:
        raise UserError(
            f"{key}._target_={path} can't be imported ({error.__cause__ or error}). Write module.Class, with "
            "the module installed or in the current folder."
        ) from error
    finally:
        hydra.utils.log.disabled = False
    if not callable(target):
        raise UserError(f"{key}._target_={path} is not a class or a function. Write module.Class.")
    return target
