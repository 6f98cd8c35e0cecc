"""What rows are called."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence

from batchlab.comparison.grouping import GROUPS, Row
from batchlab.comparison.privacy import distinct_without_folders
from batchlab.errors import UserError, closest, first_few

LONG_FRACTION = re.compile(r"-?\d+\.\d{6,}(e[-+]\d+)?")


class Names:
    """Labels for these rows.

    Args:
        renames: Each as OLD=NEW, where OLD is a whole label, a KEY=VALUE, a key or a value.
    """

    def __init__(self, rows: Sequence[Row], renames: Sequence[str] = ()) -> None:
        self._new: dict[str, str] = {}
        settings = {(key, value) for row in rows for key, value in row.values.items()}
        self._short = {key: _shortened(v for k, v in settings if k == key) for key, _ in settings}
        words = [(key, self.value(key, value)) for key, value in sorted(settings)]
        known = [*(name for word in words for name in word), *map("=".join, words), *map(self.label, rows)]
        self._new = dict(_split(rename, known) for rename in renames)

    def label(self, row: Row) -> str:
        plain = self._join(row.values, {}) or row.first.settings["sampler"]
        return self._new.get(plain) or self.words(row.values) or plain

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
    """`a, b and c`."""
    words = list(words)
    if len(words) > most:
        words = [*words[: most - 1], f"{len(words) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def natural(value: str) -> tuple[float, str]:
    """A key that sorts numbers by size."""
    try:
        return float(value), ""
    except ValueError:
        return math.inf, value


def _shortened(values: Iterable[str]) -> dict[str, str]:
    """Long numbers, as a search draws them, in as few digits as tell them apart, and paths in as few folders."""
    values = distinct_without_folders(values)
    for digits in range(3, 17):
        short = {
            key: f"{float(value):.{digits}g}" if LONG_FRACTION.fullmatch(value) else value
            for key, value in values.items()
        }
        if len(set(short.values())) == len(values):
            return short
    return values


def _split(rename: str, known: Sequence[str]) -> tuple[str, str]:
    """Either side may have an equals sign of its own, so OLD is the longest start that names something."""
    olds = [name for name in known if rename.startswith(f"{name}=") and rename != f"{name}="]
    if not olds:
        example = closest(rename.rpartition("=")[0] or rename, known) or known[0]
        raise UserError(
            f"--rename {rename} must be OLD=NEW, with one of these rows' {first_few(dict.fromkeys(known), 12)} as OLD. "
            f"Try --rename '{example}=NEW'."
        )
    old = max(olds, key=len)
    return old, rename[len(old) + 1 :]
