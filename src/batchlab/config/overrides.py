"""Reading a command line's overrides: which sampler each is for, and what is wrong with those that Hydra refuses."""

import copy
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, reduce
from operator import getitem
from pathlib import Path
from typing import Any, cast

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import OmegaConf

from batchlab.config.validate import Config, choices_of, compose, conf_folder, plain_values
from batchlab.errors import UserError, closest
from batchlab.options.checking import unknown_key
from batchlab.runs.identity import ADDED_SETTINGS, flatten, is_location


def config_groups() -> dict[str, list[str]]:
    groups = sorted(path for path in conf_folder().iterdir() if path.is_dir())
    return {group.name: sorted(file.stem for file in group.glob("*.yaml")) for group in groups}


def sampler_configs(
    overrides: Sequence[str], config_dir: Path | None = None
) -> tuple[Config, dict[str, Config | UserError], Path]:
    """The config as typed, the same with each sampler in turn (or why it can't be had), and the output folder.

    A `sampler.KEY` goes to the sampler that was chosen, and to every other that has that key.
    """
    names = config_groups()["sampler"]
    if config_dir is not None:
        if not config_dir.is_dir():
            raise UserError(f"--config-dir {config_dir} is not a folder. Name one that holds sampler/NAME.yaml.")
        names += sorted(file.stem for file in config_dir.glob("sampler/*.yaml"))
        overrides = [*overrides, f"hydra.searchpath=['file://{config_dir.absolute()}']"]
    options = {word: found[1] for word in overrides if (found := re.match(r"\+*sampler\.(\w+)", word))}
    common = [word for word in overrides if word not in options and not word.startswith("sampler=")]

    once = cache(lambda *words: compose(words))

    def configure(words: Sequence[str]) -> Config:
        composed = once(*words)
        return Config(plain_values(composed), choices_of(composed.hydra), words)

    with explained(overrides):
        keys = {name: once(*common, f"sampler={name}").sampler for name in names}
        base = once(*(word for word in overrides if word not in options))
        chosen = base.hydra.runtime.choices.sampler
        # An option that no sampler has goes to the chosen one, to be refused or added there.
        unclaimed = [word for word, key in options.items() if not any(key in known for known in keys.values())]
        configs: dict[str, Config | UserError] = {}
        for name, known in keys.items():
            own = [word for word, key in options.items() if key in known or (name == chosen and word in unclaimed)]
            try:
                configs[name] = configure([*common, f"sampler={name}", *own])
            except UserError as error:
                if name == chosen:
                    raise
                configs[name] = error
    return cast(Config, configs[chosen]), configs, Path(base.hydra.run.dir).absolute()


def parsed(overrides: Sequence[str]) -> dict[str, Any]:
    """The value of each key, for settings that were composed earlier. Paths are made absolute."""
    with explained(overrides):
        found = OverridesParser.create().parse_overrides(list(overrides))
    values = {}
    for override in found:
        if override.is_sweep_override() or override.is_delete():
            raise UserError(f"{override.input_line} must be one KEY=VALUE here. Put quotes around a value with commas.")
        key, value = override.key_or_group, override.value()
        values[key] = str(Path(str(value)).expanduser().absolute()) if is_location(key, value) else value
    return values


def with_values(config: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    changed, known = copy.deepcopy(dict(config)), ADDED_SETTINGS | flatten(config)
    for key, value in values.items():
        if key not in known:
            raise UserError(unknown_key(key, known))
        *sections, name = key.split(".")
        reduce(getitem, sections, changed)[name] = value
    return changed


def overridden(words: Sequence[str], overrides: Sequence[str]) -> list[str]:
    """Hydra takes the overrides only as one unbroken run, so the new ones go where the old ones end."""
    keys = {word.partition("=")[0] for word in overrides}
    kept = [word for word in words if word.partition("=")[0] not in keys]
    end = max((place + 1 for place, word in enumerate(kept) if "=" in word and word[0] != "-"), default=len(kept))
    return [*kept[:end], *overrides, *kept[end:]]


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
    if key in ("sampler.samples_per_class", "sampler.classes_per_batch"):
        return f"{key} is not a setting of every chosen sampler. group_size=4 sets the groups of all that have them."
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
