"""Labels for candidates, with the user's renames applied."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence

from batchlab.comparison.grouping import GROUPS, Candidate
from batchlab.comparison.privacy import hide_shared_folders
from batchlab.errors import UserError, closest, first_few

LONG_FRACTION = re.compile(r"-?\d+\.\d{6,}(e[-+]\d+)?")


class Names:
    """The displayed names of candidates, config keys and values.

    Args:
        renames: Strings of the form OLD=NEW, where OLD is a whole label, a KEY=VALUE, a key or a value.
    """

    def __init__(self, candidates: Sequence[Candidate], renames: Sequence[str] = ()) -> None:
        self._new: dict[str, str] = {}
        settings = {setting for candidate in candidates for setting in candidate.values.items()}
        self._short = {key: _shorten_values(v for k, v in settings if k == key) for key, _ in settings}
        words = [(key, self.value(key, value)) for key, value in sorted(settings)]
        known = [*(name for word in words for name in word), *map("=".join, words), *map(self.label, candidates)]
        self._new = dict(_parse_rename(rename, known) for rename in renames)

    def label(self, candidate: Candidate) -> str:
        plain = self._join(candidate.values, {}) or candidate.runs[0].settings["sampler"]
        return self._new.get(plain) or self.words(candidate.values) or plain

    def words(self, values: Mapping[str, str]) -> str:
        return self._join(values, self._new)

    def key(self, key: str) -> str:
        return self._new.get(key, key)

    def value(self, key: str, value: str) -> str:
        short = self._short.get(key, {}).get(value, value)
        return self._new.get(f"{key}={short}") or self._new.get(short, short)

    def _join(self, values: Mapping[str, str], new: Mapping[str, str]) -> str:
        several, words = sum(key in GROUPS for key in values) > 1, []
        for key, value in values.items():
            short = self._short.get(key, {}).get(value, value)
            prefix = "" if key in GROUPS and not several else f"{new.get(key, key)}="
            words.append(new.get(f"{key}={short}") or prefix + new.get(short, short))
        return " ".join(words)


def join_names(words: Iterable[str], most: int = 8) -> str:
    """Join words as `a, b and c`, and end with `and 3 more` if there are over `most`."""
    words = list(words)
    if len(words) > most:
        words = [*words[: most - 1], f"{len(words) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def numeric_order(value: str) -> tuple[float, str]:
    """Return a sort key that puts numbers first, by size, and then other text."""
    try:
        return float(value), ""
    except ValueError:
        return math.inf, value


def _shorten_values(values: Iterable[str]) -> dict[str, str]:
    """Map long numbers, such as a search draws, and paths to the fewest digits and folders that tell them apart."""
    values = hide_shared_folders(values)
    for digits in range(3, 17):
        short = {
            key: f"{float(value):.{digits}g}" if LONG_FRACTION.fullmatch(value) else value
            for key, value in values.items()
        }
        if len(set(short.values())) == len(values):
            return short
    return values


def _parse_rename(rename: str, known: Sequence[str]) -> tuple[str, str]:
    """Split OLD=NEW. Either side may contain an equals sign, so OLD is the longest prefix that is a known name."""
    olds = [name for name in known if rename.startswith(f"{name}=") and rename != f"{name}="]
    if not olds:
        example = closest(rename.rpartition("=")[0] or rename, known) or known[0]
        raise UserError(
            f"--rename {rename} must be OLD=NEW, where OLD is one of {first_few(dict.fromkeys(known), 12)}. "
            f"Try --rename '{example}=NEW'."
        )
    old = max(olds, key=len)
    return old, rename[len(old) + 1 :]
