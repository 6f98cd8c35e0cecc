"""The parameters of a class or function."""

import inspect
from collections.abc import Callable
from inspect import Parameter
from typing import Any


def parameters(target: Callable[..., Any]) -> tuple[dict[str, Parameter], bool]:
    """Return the named parameters of `target`, and whether it takes any others. Follow `**kwargs` to base classes."""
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


def _forwards_positionals(function: Callable[..., Any]) -> bool:
    return any(p.kind is Parameter.VAR_POSITIONAL for p in inspect.signature(function).parameters.values())
