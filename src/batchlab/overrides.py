"""Hydra's complaints about a command line, in words that name the way out."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import OmegaConf

from batchlab.config import compose, conf_folder, plain_values
from batchlab.errors import UserError, closest
from batchlab.identity import flatten
from batchlab.options import unknown_key


def config_groups() -> dict[str, list[str]]:
    groups = sorted(path for path in conf_folder().iterdir() if path.is_dir())
    return {group.name: sorted(file.stem for file in group.glob("*.yaml")) for group in groups}


@contextmanager
def explained(arguments: Sequence[str]) -> Iterator[None]:
    try:
        yield
    except HydraException as error:
        raise UserError(_explain(error, arguments)) from error


def _explain(error: HydraException, arguments: Sequence[str]) -> str:
    if isinstance(error, MissingConfigException) and error.options and error.missing_cfg_file:
        group, _, name = error.missing_cfg_file.rpartition("/")
        guess = closest(name, error.options)
        hint = f" Did you mean {group}={guess}?" if guess else ""
        return f"{group}={name} does not exist.{hint} The choices are: {', '.join(error.options)}."
    if isinstance(error, OverrideParseException):
        key, equals, value = error.override.partition("=")
        if not equals:
            return f"{error.override} is not of the form KEY=VALUE, such as sampler=meta or trainer.steps=100."
        return f"Hydra can't parse {error.override}. Quote the value, inside the shell's quotes: \"{key}='{value}'\""
    if found := re.match(r"Could not override '([^']+)'\.\s+To append to your config", str(error)):
        return _explain_key(found[1], arguments)
    if found := re.match(r"Ambiguous value for argument '([^=]+)=(.*)'", str(error)):
        key, value = found.groups()
        return (
            f"{key}={value} has several values. Add -m to run a sweep over them, write a list as "
            f"'{key}=[{value}]', or quote text: \"{key}='{value}'\""
        )
    return "\n".join(filter(None, [str(error), str(error.__cause__ or "").partition("\n")[0]]))


def _explain_key(key: str, arguments: Sequence[str]) -> str:
    if key.rpartition(".")[0].endswith(("options", "transform")):
        return f"{key} is not in the config file. Add it with a plus: +{key}=VALUE."
    groups = config_groups()
    group, _, option = key.partition(".")
    having = [name for name in groups.get(group, []) if option in _options_in(group, name)]
    if having:
        return f"{key} is not a setting of the chosen {group}. It goes with {group}={' or '.join(having)}."

    choices = [
        f"{name}={first}"
        for name, _, values in (argument.partition("=") for argument in arguments)
        if (first := values.partition(",")[0]) in groups.get(name, [])
    ]
    known = flatten(plain_values(compose(choices), resolve=False))
    return unknown_key(key, [*known, *groups])


def _options_in(group: str, name: str) -> dict[str, object]:
    values = OmegaConf.to_container(OmegaConf.load(conf_folder() / group / f"{name}.yaml"))
    assert isinstance(values, dict)
    return flatten(values.get(group, values))  # A file that sets other sections too nests its own.
