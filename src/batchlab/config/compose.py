"""Composing the config with Hydra."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import hydra
import yaml
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.singleton import Singleton
from hydra.core.utils import JobRuntime
from hydra.version import VersionBase
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from batchlab.errors import UserError
from batchlab.runs.environment import Environment
from batchlab.runs.request import Request


def conf_folder() -> Path:
    """The package's own conf/ in an installed wheel, and the checkout's otherwise."""
    package = Path(__file__).resolve().parents[1]
    return package / "conf" if (package / "conf").is_dir() else package.parents[1] / "conf"


@cache
def common_defaults() -> dict[str, Any]:
    """The settings of conf/config.yaml, which go with every choice."""
    values = yaml.safe_load((conf_folder() / "config.yaml").read_bytes())
    return {key: value for key, value in values.items() if key not in ("defaults", "hydra")}


def choice_values(group: str, name: str) -> dict[str, Any]:
    """What a shipped file sets in its own group. A file that sets other sections too nests its own."""
    values: Any = OmegaConf.to_container(OmegaConf.load(conf_folder() / group / f"{name}.yaml"))
    return values.get(group, values)


@contextmanager
def own_hydra() -> Iterator[None]:
    """Hydra keeps its state in singletons, and can't be initialised twice. The caller's own app is set aside."""
    kinds: list[type] = [GlobalHydra, HydraConfig, JobRuntime, VersionBase]
    theirs = {kind: Singleton._instances.pop(kind) for kind in kinds if kind in Singleton._instances}
    try:
        yield
    finally:
        for kind in kinds:
            Singleton._instances.pop(kind, None)
        Singleton._instances.update(theirs)


def as_written(node: Any) -> Any:
    """For what Hydra has put into its config itself, such as a path with `${` in it, which is no interpolation."""
    return OmegaConf.to_container(node)


def compose(overrides: Sequence[str]) -> DictConfig:
    """The config that `batchlab train` would get, with its `hydra` node."""
    with own_hydra(), hydra.initialize_config_dir(str(conf_folder()), version_base="1.3"):
        return hydra.compose("config", list(overrides), return_hydra_config=True)


def plain_values(config: DictConfig, resolve: bool = True) -> dict[str, Any]:
    """Everything but the `hydra` node, as plain dicts and lists, with defaults for the common keys that it lacks."""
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


def choices_of(hydra_node: Any) -> dict[str, str]:
    """The file chosen from each of batchlab's config groups."""
    return {group: name for group, name in hydra_node.runtime.choices.items() if not group.startswith("hydra/")}


def request_of(hydra_config: DictConfig, hydra_node: Any, data_from_python: bool = False) -> Request:
    overrides, sources = as_written(hydra_node.overrides.task), as_written(hydra_node.runtime.config_sources)
    config_dirs = [source["path"] for source in sources if source["provider"] == "command-line"]
    values, choices = plain_values(hydra_config), choices_of(hydra_node)
    environment = Environment.of(plain_values(hydra_config, resolve=False))
    return Request(values, choices, overrides, config_dirs, str(Path.cwd()), data_from_python, environment)


def config_groups() -> dict[str, list[str]]:
    groups = sorted(path for path in conf_folder().iterdir() if path.is_dir())
    return {group.name: sorted(file.stem for file in group.glob("*.yaml")) for group in groups}
