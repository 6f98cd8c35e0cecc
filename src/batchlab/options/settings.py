"""Declaring the common settings, which go with every choice, and reading their defaults without importing torch."""

from dataclasses import dataclass, field, fields
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from batchlab.errors import whole_number

YAML_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def setting(default: Any, description: str, *, at_least: int | None = None, passed_on: bool = False) -> Any:
    """Declare a field of a `Settings` class. `make settings` copies it to conf/common.yaml and the manual.

    The default of a new setting must keep the behaviour that runs had without it.

    Args:
        at_least: The lowest value, where the value is a whole number.
        passed_on: Give the value to the section's component as an argument too, if that takes it.
    """
    return field(default=default, metadata={"description": description, "at_least": at_least, "passed_on": passed_on})


@dataclass(frozen=True)
class Settings:
    """The base of a config section. Its fields are declared with `setting`."""

    def __post_init__(self) -> None:
        for each in fields(self):
            value, minimum = getattr(self, each.name), each.metadata["at_least"]
            if minimum is not None and isinstance(value, int):
                whole_number(each.name, value, minimum)


def conf_folder() -> Path:
    """Return the package's own conf/ in an installed wheel, and the checkout's otherwise."""
    package = Path(__file__).resolve().parents[1]
    return package / "conf" if (package / "conf").is_dir() else package.parents[1] / "conf"


@cache
def common_defaults() -> dict[str, Any]:
    """Return the default of each common setting, by section, from conf/common.yaml."""
    return yaml.load((conf_folder() / "common.yaml").read_bytes(), YAML_LOADER)
