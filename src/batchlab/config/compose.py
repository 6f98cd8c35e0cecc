"""Composing the config with Hydra."""

import copy
import filecmp
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Any

import hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.singleton import Singleton
from hydra.core.utils import JobRuntime
from hydra.version import VersionBase
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from batchlab.errors import UserError
from batchlab.options.settings import common_defaults, conf_folder
from batchlab.options.wording import typed_keys
from batchlab.runs.environment import Environment
from batchlab.runs.identity import flatten
from batchlab.runs.request import Request
from batchlab.runs.upgrade import ADDED_CHOICES


def choice_values(group: str, name: str | None) -> dict[str, Any]:
    """Return the values that a shipped file sets in its own group, and none for a choice that is not shipped."""
    path = conf_folder() / group / f"{name}.yaml"
    values: Any = OmegaConf.to_container(OmegaConf.load(path)) if path.is_file() else {}
    return values.get(group, values)


@contextmanager
def own_hydra() -> Iterator[None]:
    """Set the caller's own Hydra app aside for the block. Hydra's singletons can't be initialised twice."""
    kinds: list[type] = [GlobalHydra, HydraConfig, JobRuntime, VersionBase]
    theirs = {kind: Singleton._instances.pop(kind) for kind in kinds if kind in Singleton._instances}
    try:
        yield
    finally:
        for kind in kinds:
            Singleton._instances.pop(kind, None)
        Singleton._instances.update(theirs)


def as_written(node: Any) -> Any:
    """Return a node as plain values without resolving it, since a path that Hydra wrote may have `${` in it."""
    return OmegaConf.to_container(node)


def compose(overrides: Sequence[str]) -> DictConfig:
    """Return the config that `batchlab train` would get, with its `hydra` node."""
    with own_hydra(), hydra.initialize_config_dir(str(conf_folder()), version_base="1.3"):
        return hydra.compose("config", list(overrides), return_hydra_config=True)


def plain_values(config: DictConfig, resolve: bool = True) -> dict[str, Any]:
    """Return the config without `hydra`, as plain dicts and lists, with defaults for the common keys it lacks."""
    view = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
    try:
        values: Any = OmegaConf.to_container(view, resolve=resolve, throw_on_missing=resolve)
    except OmegaConfBaseException as error:
        cause = str(error).partition("\n")[0]
        raise UserError(f"{error.full_key} has no usable value ({cause}). Set {error.full_key}=VALUE.") from error
    for key, default in copy.deepcopy(common_defaults()).items():  # A user's copy of config.yaml may be older.
        section = values.setdefault(key, default)
        if isinstance(default, dict) and isinstance(section, dict):
            section |= {name: value for name, value in default.items() if name not in section}
    return values


def read_choices(hydra_node: Any) -> dict[str, str]:
    """Return the file chosen from each of batchlab's config groups."""
    return {group: name for group, name in hydra_node.runtime.choices.items() if not group.startswith("hydra/")}


def make_request(hydra_config: DictConfig, hydra_node: Any, data_from_python: bool = False) -> Request:
    overrides, sources = as_written(hydra_node.overrides.task), as_written(hydra_node.runtime.config_sources)
    config_dirs = [source["path"] for source in sources if source["provider"] == "command-line"]
    values, choices = plain_values(hydra_config), read_choices(hydra_node)
    _check_none_is_hidden(choices, config_dirs)
    environment = Environment.of(plain_values(hydra_config, resolve=False))
    explicit = explicit_keys(values, choices, overrides)
    return Request(values, choices, overrides, config_dirs, str(Path.cwd()), data_from_python, environment, explicit)


def _check_none_is_hidden(choices: dict[str, str], config_dirs: Sequence[str]) -> None:
    """Refuse a choice for which Hydra would pass the user's own file over, since batchlab has one of that name."""
    for (group, name), folder in product(choices.items(), config_dirs):
        own = Path(folder.removeprefix("file://"), file := f"{group}/{name}.yaml")
        if name in ADDED_CHOICES.get(group, ()) and own.is_file() and not filecmp.cmp(own, conf_folder() / file):
            raise UserError(f"{group}={name} is one of batchlab's own choices, and hides {own}. Rename that file.")


def explicit_keys(values: dict[str, Any], choices: dict[str, str], overrides: Sequence[str]) -> list[str]:
    """Return the keys that were typed, that a recipe sets, or that a file of the user's changes from our default.

    They matter only to a run that starts from other weights, so any other run has none.
    """
    if not section_keys(values).get("model.weights"):
        return []
    keys, defaults = typed_keys(overrides), flatten(common_defaults())
    for group in ("dataset", "model"):
        defaults |= flatten({group: choice_values(group, choices.get(group))})
    keys |= flatten(choice_values("experiment", choices.get("experiment"))).keys()
    return [key for key, value in section_keys(values).items() if key in keys or (key, value) not in defaults.items()]


def section_keys(values: dict[str, Any]) -> dict[str, Any]:
    """Return the value of each `section.key`. Deeper mappings stay whole."""
    sections = {key: section for key, section in values.items() if isinstance(section, dict)}
    return {f"{key}.{name}": value for key, section in sections.items() for name, value in section.items()}


def config_groups() -> dict[str, list[str]]:
    groups = sorted(path for path in conf_folder().iterdir() if path.is_dir())
    return {group.name: sorted(file.stem for file in group.glob("*.yaml")) for group in groups}
