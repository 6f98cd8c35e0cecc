"""The classes and functions that a config names by `_target_`."""

import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import hydra
from hydra.errors import InstantiationException

from batchlab.config.schema import section_fields
from batchlab.errors import UserError
from batchlab.options.checking import check_options, rejects_options
from batchlab.options.signatures import parameters
from batchlab.options.wording import as_typed, qualify_errors
from batchlab.runs.upgrade import without_implied

SUPPLIED = {
    "dataset": ("validation", "channel_column", "group_columns"),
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
"""The arguments that a run fills in where a class names them, by group."""
RESOLVED = ("sampler.small_classes", "model.embedding_dim", "loss.class_weight", "optimizer.lr")
"""The other options that may be `auto`, until the data is known."""


@dataclass(frozen=True)
class Component:
    """A class or function from a config group, and its checked options."""

    key: str
    choice: str
    target: Callable[..., Any]
    options: dict[str, Any]

    @classmethod
    def of(cls, key: str, section: Mapping[str, Any], choice: str | None = None) -> "Component":
        common = {field.name: field for field in section_fields(key)}
        kept_back = [name for name, field in common.items() if not field.metadata["passed_on"]]
        options = {name: value for name, value in section.items() if name not in kept_back}
        if "_target_" not in options:
            raise UserError(f"{key}._target_ is missing. Name a class, such as {key}._target_=my_module.MyClass.")
        target = locate(key, options.pop("_target_"))
        choice, (known, takes_others) = choice or target.__name__, parameters(target)
        in_use = without_implied({f"{key}.{name}": value for name, value in options.items()})
        options = {name: value for name, value in options.items() if name in known or f"{key}.{name}" in in_use}
        for name, field in common.items():
            if name in options and name not in known and not takes_others:
                raise UserError(
                    f"{key}={choice} has no use for {key}.{name}. Use {key}.{name}={as_typed(field.default)}."
                )
        resolved = [name for name in options if f"{key}.{name}" in RESOLVED]
        check_options(target, options, key, supplied=[*SUPPLIED[key], *resolved])
        return cls(key, choice, target, options)

    def without_download(self) -> "Component":
        """Return the component with `pretrained` off, for a model whose weights will be replaced."""
        if self.options.get("pretrained") is not True:
            return self
        return replace(self, options=self.options | {"pretrained": False})

    def takes(self, name: str) -> bool:
        return name in parameters(self.target)[0]

    def filled(self, supplied: Mapping[str, Any]) -> dict[str, Any]:
        """Return the options, with each `auto` that the run has a value for replaced."""
        return {name: supplied.get(name, value) if value == "auto" else value for name, value in self.options.items()}

    def build(self, **supplied: Any) -> Any:
        wanted = {name: value for name, value in supplied.items() if self.takes(name)}
        arguments = wanted | instantiate(self.key, self.filled(supplied))
        names = {*self.options, *(field.name for field in section_fields(self.key))} - {"batch_size", "seed"}
        with qualify_errors(self.key, names, context=f"{self.key}={self.choice}"):
            try:
                return self.target(**arguments)
            except Exception as error:
                if rejects_options(error):
                    raise UserError(str(error)) from error
                raise


def instantiate(key: str, value: Any) -> Any:
    """Return `value`, with each mapping in it that has a `_target_` built by Hydra."""
    if isinstance(value, list):
        return [instantiate(key, entry) for entry in value]
    if not isinstance(value, Mapping):
        return value
    if "_target_" not in value:
        return {name: instantiate(f"{key}.{name}", entry) for name, entry in value.items()}
    locate(key, value["_target_"])
    try:
        return hydra.utils.instantiate(value, _convert_="all")
    except InstantiationException as error:
        cause = error.__cause__ or error
        if not (isinstance(cause, InstantiationException | ImportError | UserError) or rejects_options(cause)):
            raise cause from cause.__cause__
        raise UserError(f"{key} could not build {value['_target_']}: {cause}. Check its arguments.") from error


def locate(key: str, path: Any) -> Callable[..., Any]:
    try:
        # Hydra logs the failure as well as raising it.
        hydra.utils.log.disabled = True
        target = hydra.utils.get_object(str(path))
    except (ImportError, ValueError) as error:
        cause = error.__cause__ or error
        if (
            not (cause is error or isinstance(cause, ImportError))
            and len(traceback.extract_tb(cause.__traceback__)) > 1
        ):
            raise cause from cause.__cause__  # The module was found, and its own code failed.
        raise UserError(
            f"{key}._target_={path} can't be imported ({cause}). Write module.Class, with "
            "the module installed or in the current folder."
        ) from error
    finally:
        hydra.utils.log.disabled = False
    if not callable(target):
        raise UserError(f"{key}._target_={path} is not a class or a function. Write module.Class.")
    return target
