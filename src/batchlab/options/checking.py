"""Checking options against the signature that they are for, so that any class gets a typed config."""

import inspect
import re
import sys
from collections import abc
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from inspect import Parameter
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from batchlab.errors import UserError, closest

# For each plain type: what a config may give for it, its name in a message, and an example.
PLAIN: dict[Any, tuple[tuple[type, ...], str, str]] = {
    bool: ((bool,), "true or false", "true"),
    int: ((int,), "a whole number", "10"),
    float: ((int, float), "a number", "0.1"),
    str: ((str,), "text", "TEXT"),
    Path: ((str,), "a path", "./PATH"),
    NoneType: ((NoneType,), "null", "null"),
}
LISTS = (list, tuple, abc.Sequence, abc.Iterable)
MAPPINGS = (dict, abc.Mapping)


def parameters(target: Callable[..., Any]) -> tuple[dict[str, Parameter], bool]:
    """The named arguments of `target`, and whether it takes any others. `**kwargs` is followed to the bases."""
    functions = [target]
    if inspect.isclass(target):
        functions = [vars(base)["__init__"] for base in target.__mro__[:-1] if "__init__" in vars(base)]
    found: dict[str, Parameter] = {}
    for function in functions:
        listed = list(inspect.signature(function).parameters.values())[inspect.isclass(target) :]
        for parameter in listed:
            if parameter.kind in (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY):
                inherited = function is not functions[0] and not _forwards_positionals(functions[0])
                # A subclass often fills its base's required arguments itself.
                optional = inherited and parameter.default is Parameter.empty
                found.setdefault(parameter.name, parameter.replace(default=None) if optional else parameter)
        if not any(parameter.kind is Parameter.VAR_KEYWORD for parameter in listed):
            return found, False
    return found, bool(functions)


def check_options(
    target: Callable[..., Any], options: Mapping[str, Any], key: str, supplied: Collection[str] = ()
) -> None:
    """Refuse options that are unknown, missing or of the wrong type.

    Args:
        key: Where the options stand in the config, for messages.
        supplied: Arguments that the caller fills in, when they are left out or are "auto".
    """
    prefix = f"{key}." if key else ""
    known, takes_others = parameters(target)
    for name, value in options.items():
        if name not in known:
            if takes_others:
                continue
            raise UserError(unknown_key(f"{prefix}{name}", [prefix + other for other in known]))
        if not (value == "auto" and name in supplied):
            _check_type(f"{prefix}{name}", value, known[name])
    for name, parameter in known.items():
        if parameter.default is Parameter.empty and name not in options and name not in supplied:
            raise UserError(f"{prefix}{name} is required. Add +{prefix}{name}={_example(parameter)}.")


def unknown_key(key: str, known: Collection[str]) -> str:
    parent = key.rpartition(".")[0]
    siblings = {other.rpartition(".")[2]: other for other in known if other.rpartition(".")[0] == parent}
    name = key.rpartition(".")[2]
    elsewhere = [other for other in known if other.rpartition(".")[2] == name]
    guess = siblings.get(closest(name, siblings) or "") or next(iter(elsewhere), None)
    if guess is None and not siblings:
        guess = closest(key, known)
    if guess is not None:
        return f"{key} is not a setting. Did you mean {guess}?"
    listed = ", ".join(other for other in siblings if other != "_target_") or "none"
    return f"{key} is not a setting. {parent or 'The config'} has: {listed}."


@contextmanager
def reworded(key: str = "", names: Collection[str] = (), context: str = "") -> Iterator[None]:
    """Reword a ValueError from a part for the command line: its `option=` becomes `key.option=`."""
    try:
        yield
    except ValueError as error:
        message = re.sub(r"(?<![\w./=])(\w+)=", lambda m: f"{key}.{m[0]}" if m[1] in names else m[0], str(error))
        raise UserError(f"{context}: {message}" if context else message) from error


def _forwards_positionals(function: Callable[..., Any]) -> bool:
    return any(p.kind is Parameter.VAR_POSITIONAL for p in inspect.signature(function).parameters.values())


def _hint(parameter: Parameter) -> Any:
    hint = parameter.annotation
    if isinstance(hint, str):  # Postponed annotations are understood as far as they name plain types.
        names = {"None": NoneType, **{kind.__name__: kind for kind in PLAIN}}
        parts = [names.get(part.strip()) for part in hint.split("|")]
        return Any if None in parts else Union[tuple(parts)]  # noqa: UP007
    if hint is Parameter.empty:
        return Any
    return hint


def _check_type(key: str, value: Any, parameter: Parameter) -> None:
    hint, default = _hint(parameter), parameter.default
    if hint is Any and type(default) in (int, float) and isinstance(value, str):
        hint = float
    built_later = isinstance(value, Mapping) and "_target_" in value
    if built_later or (value is None and default is None) or _fits(value, hint):
        return
    raise UserError(f"{key}={as_typed(value)} must be {_describe(hint)}, such as {key}={_example(parameter)}.")


def _fits(value: Any, hint: Any) -> bool:
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if origin in (Union, UnionType):
        return any(_fits(value, argument) for argument in arguments)
    if origin is Literal:
        return any(value == choice and type(value) is type(choice) for choice in arguments)
    if origin in PLAIN:
        return type(value) in PLAIN[origin][0]
    if origin in LISTS:
        kinds = [argument for argument in arguments if argument is not Ellipsis] or [Any]
        return isinstance(value, list | tuple) and all(any(_fits(v, kind) for kind in kinds) for v in value)
    if origin in MAPPINGS:
        return isinstance(value, Mapping)
    # A tensor can't come from a config. Other classes are not judged: many accept a name in their place.
    return origin is not getattr(sys.modules.get("torch"), "Tensor", None)


def _describe(hint: Any) -> str:
    origin = get_origin(hint) or hint
    if origin in (Union, UnionType):
        return " or ".join(dict.fromkeys(filter(None, map(_describe, get_args(hint)))))
    if origin is Literal:
        return " or ".join(map(as_typed, get_args(hint)))
    if origin in LISTS:
        entries = _describe(get_args(hint)[0]) if get_args(hint) else ""
        return f"a list (each entry {entries})" if entries else "a list"
    return "a mapping" if origin in MAPPINGS else PLAIN[origin][1] if origin in PLAIN else ""


def _example(parameter: Parameter) -> str:
    if parameter.default is not Parameter.empty and parameter.default is not None:
        return as_typed(parameter.default)
    hints = [_hint(parameter), *get_args(_hint(parameter))]
    examples = [PLAIN[kind][2] for kind in (Path, int, float, str, bool, NoneType) if kind in hints]
    return examples[0] if examples else "VALUE"


def as_typed(value: Any) -> str:
    """As it is written on the command line."""
    if isinstance(value, list | tuple):
        return f"[{','.join(map(as_typed, value))}]"
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
