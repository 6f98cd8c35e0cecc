"""Checks of options against a signature, which give any class a typed config."""

import sys
from collections import abc
from collections.abc import Callable, Collection, Mapping
from functools import cache
from inspect import Parameter
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, NewType, Union, get_args, get_origin

from pydantic import TypeAdapter, ValidationError

from batchlab.errors import UserError
from batchlab.options.signatures import parameters
from batchlab.options.wording import as_typed, describe_unknown_key

PathText = NewType("PathText", str)
WORDING: dict[Any, tuple[str, str]] = {
    PathText: ("a path", "./PATH"),
    int: ("a whole number", "10"),
    float: ("a number", "0.1"),
    str: ("text", "TEXT"),
    bool: ("true or false", "true"),
    NoneType: ("null", "null"),
    dict: ("a mapping", "{}"),
}
"""The name and an example of each type that a config can hold, for messages."""
LIBRARIES = ("torch.optim.", "torchvision.transforms.", "pytorch_metric_learning.")
"""The module prefixes of the libraries whose constructors check their own options."""

_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def check_options(
    target: Callable[..., Any], options: Mapping[str, Any], key: str, supplied: Collection[str] = ()
) -> None:
    """Raise a UserError if an option is unknown to `target`, missing, or of the wrong type.

    Args:
        key: The config key of the options, for messages.
        supplied: The arguments that the caller fills in if they are left out or are "auto".
    """
    prefix = f"{key}." if key else ""
    known, takes_others = parameters(target)
    for name, value in options.items():
        if name not in known:
            if takes_others:
                continue
            raise UserError(describe_unknown_key(f"{prefix}{name}", [prefix + other for other in known]))
        if not (value == "auto" and name in supplied):
            _check_type(f"{prefix}{name}", value, known[name])
    for name, parameter in known.items():
        if parameter.default is Parameter.empty and name not in options and name not in supplied:
            raise UserError(f"{prefix}{name} is required. Add +{prefix}{name}={_example(_expected_type(parameter))}.")


def rejects_options(error: BaseException) -> bool:
    """Return True if an error, caught directly around a constructor's call, is due to its options and not to a bug.

    That is the case if the options did not fit the signature, or if the constructor belongs to one of `LIBRARIES`.
    """
    called = error.__traceback__ and error.__traceback__.tb_next
    by_library = called is None or called.tb_frame.f_globals.get("__name__", "").startswith(LIBRARIES)
    return by_library and isinstance(error, ValueError | TypeError | AssertionError)


def _check_type(key: str, value: Any, parameter: Parameter) -> None:
    if (isinstance(value, Mapping) and "_target_" in value) or (value is None and parameter.default is None):
        return
    expected = _expected_type(parameter)
    if expected is Any and type(parameter.default) in (int, float) and isinstance(value, str):
        expected = float
    try:
        _adapter(expected).validate_python(list(value) if isinstance(value, tuple) else value, strict=True)
    except ValidationError:
        usual = parameter.default
        example = _example(expected) if usual is None or usual is Parameter.empty else as_typed(usual)
        raise UserError(f"{key}={as_typed(value)} must be {_describe(expected)}, such as {key}={example}.") from None


def _expected_type(parameter: Parameter) -> Any:
    hint = parameter.annotation
    if isinstance(hint, str):  # Postponed annotations are understood as far as they name plain types.
        plain = {"None": None, **{kind.__name__: kind for kind in (bool, int, float, str, Path)}}
        hint = Union[tuple(plain.get(name.strip(), Any) for name in hint.split("|"))]  # noqa: UP007
    return _yaml_type(hint)


def _yaml_type(hint: Any) -> Any:
    """Return the YAML type that stands for `hint`. Other classes map to Any, since many accept a name instead."""
    origin, arguments = get_origin(hint) or hint, [argument for argument in get_args(hint) if argument is not ...]
    if origin in (Union, UnionType):
        tensor = getattr(sys.modules.get("torch"), "Tensor", None)  # As in torch's `lr: float | Tensor`.
        return Union[tuple(_yaml_type(argument) for argument in arguments if argument is not tensor)]  # noqa: UP007
    if origin in (list, tuple, abc.Sequence, abc.Iterable):
        return list[Union[tuple(map(_yaml_type, arguments or [Any]))]]  # type: ignore[misc]  # noqa: UP007
    if origin is Literal:
        return hint
    return {Path: PathText, abc.Mapping: dict}.get(origin, origin if origin in WORDING else Any)


def _describe(expected: Any) -> str:
    origin, arguments = get_origin(expected), get_args(expected)
    if origin is Literal:
        return " or ".join(map(as_typed, arguments))
    if origin is list:
        (entry,) = arguments
        return "a list" if Any in (entry, *get_args(entry)) else f"a list (each entry {_describe(entry)})"
    return " or ".join(map(_describe, arguments)) or WORDING[expected][0]


def _example(expected: Any) -> str:
    return next((example for kind, (_, example) in WORDING.items() if kind in (expected, *get_args(expected))), "VALUE")
