"""A command line's overrides: applying them to stored settings, and explaining those that Hydra refuses."""

import copy
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException, MissingConfigException, OverrideParseException

from batchlab.config.compose import choice_values, compose, config_groups, plain_values
from batchlab.config.quoting import quote_paths
from batchlab.errors import UserError, closest
from batchlab.options.wording import describe_unknown_key
from batchlab.runs.identity import TEST_SET_KEYS, flatten, is_location


def parse_overrides(overrides: Sequence[str]) -> dict[str, Any]:
    """Return the value of each overridden key, with paths made absolute."""
    with explain_override_errors(overrides):
        found = OverridesParser.create().parse_overrides(quote_paths(overrides))
    values = {}
    for override in found:
        if override.is_sweep_override() or override.is_delete():
            raise UserError(f"{override.input_line} must be one KEY=VALUE here. Put quotes around a value with commas.")
        key, value = override.key_or_group, override.value()
        values[key] = str(Path(str(value)).expanduser().absolute()) if is_location(key, value) else value
    return values


def with_values(config: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    changed, known = copy.deepcopy(dict(config)), flatten(config)
    for key, value in values.items():
        if key not in known:
            raise UserError(describe_unknown_key(key, known))
        *sections, name = key.split(".")
        reduce(getitem, sections, changed)[name] = value
    return changed


def add_overrides(words: Sequence[str], overrides: Sequence[str]) -> list[str]:
    """Return a command's words with these overrides added where the old ones end. Hydra takes one unbroken run."""
    keys = {word.partition("=")[0] for word in overrides}
    kept = [word for word in words if word.partition("=")[0] not in keys]
    end = max((place + 1 for place, word in enumerate(kept) if "=" in word and word[0] != "-"), default=len(kept))
    return [*kept[:end], *overrides, *kept[end:]]


@contextmanager
def explain_override_errors(arguments: Sequence[str]) -> Iterator[None]:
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
    if getattr(error.__cause__, "full_key", None) == "hydra.runtime.cwd":
        return (
            f"Hydra takes the ${{ in {Path.cwd()} for a broken interpolation. Rename that folder, or work in another."
        )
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
    if key.rpartition(".")[0].endswith(("options", "transform")) or key.startswith(TEST_SET_KEYS):
        return f"{key} is not in the config file. Add it with a plus: +{key}=VALUE."
    groups = config_groups()
    group, _, option = key.partition(".")
    if key in ("sampler.samples_per_class", "sampler.classes_per_batch"):
        return f"{key} is not a setting of every chosen sampler. group_size=4 sets the groups of all that have them."
    having = [name for name in groups.get(group, []) if option in flatten(choice_values(group, name))]
    if having:
        return f"{key} is not a setting of the chosen {group}. It goes with {group}={' or '.join(having)}."

    choices = [
        f"{name}={first}"
        for name, _, values in (argument.partition("=") for argument in arguments)
        if (first := values.partition(",")[0]) in groups.get(name, [])
    ]
    known = flatten(plain_values(compose(choices), resolve=False))
    return describe_unknown_key(key, [*known, *groups])
