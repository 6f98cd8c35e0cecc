"""Messages that show options as the command line writes them."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

from batchlab.errors import UserError, closest


def as_typed(value: Any) -> str:
    """Format a value as it is written on the command line."""
    if isinstance(value, list | tuple):
        return f"[{','.join(map(as_typed, value))}]"
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def typed_keys(overrides: Collection[str]) -> set[str]:
    """Return the keys that a command line's overrides set."""
    return {word.lstrip("+").partition("=")[0] for word in overrides}


def describe_unknown_key(key: str, known: Collection[str]) -> str:
    """Return the message for an unknown config key, with the likeliest known key or a list of its siblings."""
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
def qualify_errors(key: str = "", names: Collection[str] = (), context: str = "") -> Iterator[None]:
    """Rewrite `option=` as `key.option=`, for each of `names`, in the message of a UserError raised in the block."""
    try:
        yield
    except UserError as error:
        message = re.sub(r"(?<![\w./=])(\w+)=", lambda m: f"{key}.{m[0]}" if m[1] in names else m[0], str(error))
        raise UserError(f"{context}: {message}" if context else message) from error
