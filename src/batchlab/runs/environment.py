"""Keeping the values of environment variables, which may be secrets, out of what a run stores and sends."""

import hashlib
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from batchlab.errors import UserError
from batchlab.runs.identity import flatten

MENTION = re.compile(r"\$\{\s*oc\.env\s*:\s*['\"]?([\w.-]+)")
REFERENCE = re.compile(r"\$\{oc\.env:([\w.-]+)\}")
"""The reference that a stored text has in place of a variable's value."""
DIGEST_LENGTH = 4
"""A digest's hexadecimal digits: enough to notice another value, and too few to confirm a guess at a password."""
SHORTEST_IN_PROSE = 6
"""The shortest value that is concealed in a message. A shorter one, such as 1, would be found all over it."""


@dataclass(frozen=True)
class Environment:
    """The variables that a config takes through `${oc.env:NAME}`.

    Args:
        digests: A digest of each variable's value, by its name.
        keys: The settings that are interpolations, and so may hold such a value.
    """

    digests: dict[str, str] = field(default_factory=dict)
    keys: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, unresolved: Mapping[str, Any]) -> "Environment":
        written = {key: str(value) for key, value in flatten(unresolved).items() if "${" in str(value)}
        names = {name for text in written.values() for name in MENTION.findall(text)}
        digests = {name: _digest(name) for name in sorted(names) if os.environ.get(name)}
        return cls(digests, list(written) if digests else [])

    def refreshed(self) -> "Environment":
        """Return a copy with the digests of the values that the variables have now."""
        return Environment({name: _digest(name) for name in self.digests}, self.keys)

    def conceal(self, value: Any, key: str = "") -> Any:
        """Return a config, or its part at `key`, with a reference in place of each variable's value."""
        if key in self.keys:
            return _map_texts(value, lambda text: self.conceal_text(text, shortest=1))
        if isinstance(value, Mapping) and self.keys:
            return {name: self.conceal(each, f"{key}.{name}".lstrip(".")) for name, each in value.items()}
        return value

    def conceal_text(self, text: str, shortest: int = SHORTEST_IN_PROSE) -> str:
        names = {value: name for name in self.digests if len(value := os.environ.get(name, "")) >= shortest}
        if not names:
            return text
        values = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
        return re.sub(values, lambda found: f"${{oc.env:{names[found[0]]}}}", text)

    def reveal_if_set(self, value: Any) -> Any:
        """Undo `conceal` for the variables that are set, for settings that may not be needed."""
        return self.refreshed().reveal_unchanged(value)

    def reveal_unchanged(self, value: Any) -> Any:
        """Undo `conceal` for the variables that still have the value that they had."""

        def resolved(found: re.Match[str]) -> str:
            return os.environ[found[1]] if self.digests.get(found[1]) == _digest(found[1]) != "" else found[0]

        return _map_texts(value, lambda text: REFERENCE.sub(resolved, text))


def reveal(value: Any) -> Any:
    """Return stored settings with the variables' present values in place of their references."""

    def resolved(found: re.Match[str]) -> str:
        if found[1] not in os.environ:
            raise UserError(
                f"The run took a setting from the environment variable {found[1]}, and did not store it. Set it again."
            )
        return os.environ[found[1]]

    return _map_texts(value, lambda text: REFERENCE.sub(resolved, text))


def _digest(name: str) -> str:
    return hashlib.sha256(os.fsencode(os.environ[name])).hexdigest()[:DIGEST_LENGTH] if name in os.environ else ""


def _map_texts(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, Mapping):
        return {name: _map_texts(each, change) for name, each in value.items()}
    if isinstance(value, list):
        return [_map_texts(each, change) for each in value]
    return change(value) if isinstance(value, str) else value
