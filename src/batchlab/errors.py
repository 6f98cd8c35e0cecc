"""The errors and warnings about a user's input, with the range checks and the wording that they share."""

import difflib
import math
from collections.abc import Iterable
from numbers import Integral, Real


class UserError(ValueError):
    """A mistake in the settings or the data. The message names the cause and the way out.

    Write a way out as `option=value`: the command line turns the option into its full config key.
    """


class DataError(UserError):
    """A failure to read or split the data. The message may name people and files, so reports don't quote it."""


class Note(UserWarning):
    """A warning about how the input was handled that leaves the result correct. A run logs it as information."""


def whole_number(name: str, value: object, minimum: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise UserError(f"{name}={value!r} must be a whole number of at least {minimum}, such as {name}={minimum}.")
    return int(value)


def number_in(name: str, value: object, low: float, high: float = math.inf, *, example: float) -> float:
    """Return `value` as a float, or raise a UserError unless it is finite and from `low` to `high` inclusive."""
    if isinstance(value, Real) and math.isfinite(value) and low <= float(value) <= high:
        return float(value)
    allowed = f"of at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
    raise UserError(f"{name}={value!r} must be a number {allowed}, such as {name}={example:g}.")


def positive(name: str, value: object, *, example: float) -> float:
    if isinstance(value, Real) and 0 < float(value) < math.inf:
        return float(value)
    raise UserError(f"{name}={value!r} must be a number above 0, such as {name}={example:g}.")


def one_of(name: str, value: object, choices: Iterable[str]) -> None:
    choices = list(choices)
    if value not in choices:
        example = closest(str(value), choices) or choices[0]
        raise UserError(f"{name}={value} must be one of {', '.join(choices)}, such as {name}={example}.")


def closest(word: str, known: Iterable[str]) -> str | None:
    """Return the known word that `word` is probably a misspelling of, or None."""
    matches = difflib.get_close_matches(word, list(known), n=1)
    return matches[0] if matches else None


def first_few(values: Iterable[object], limit: int = 3) -> str:
    """Join the first `limit` values and count the rest, as in `a, b, c and 9 more`."""
    names = [str(value) for value in values]
    return ", ".join(names[:limit]) + (f" and {len(names) - limit:,} more" if len(names) > limit else "")


def first_line(error: BaseException) -> str:
    """Return the first line of an error's message, to quote as a cause."""
    return str(error).strip().partition("\n")[0] or type(error).__name__


def install_hint(extra: str) -> str:
    """Return the command that installs an extra. It uses the checkout, as batchlab is not on PyPI."""
    return f"In batchlab's checkout, run: pip install '.[{extra}]'"
