"""The file that gives each class its superclass."""

import warnings
from collections.abc import Sequence
from itertools import compress
from pathlib import Path

from batchlab.class_names import plain_spelling
from batchlab.data.formats.table import read_table, simplify_heading
from batchlab.errors import UserError, first_few
from batchlab.labels import find_unlabelled
from batchlab.system.files import escape_formula

CLASS_HEADERS = ("class", "classname", "classid", "label")
SUPERCLASS_HEADERS = ("superclass", "superclassname", "superclassid", "superlabel")


def read_superclasses(path: Path, classes: Sequence[str], encoding: str | None = None) -> list[str]:
    """Return the superclass of each of `classes`, from rows of class, superclass."""
    known = set(classes)

    def count_classes(rows: list[list[str]], delimiter: str) -> int:
        return len(dict(_find_pairs(rows, delimiter, known)))

    table = read_table(path, "superclasses", "a CSV file of class,superclass", encoding, count_classes)
    found: dict[str, str] = {}
    for name, superclass in _find_pairs(table.cells, table.delimiter, known):
        if found.setdefault(name, superclass) != superclass:
            raise UserError(f"{path} puts {name} under both {found[name]} and {superclass}. Keep one row.")
    found = dict.fromkeys(compress(classes, find_unlabelled(classes)), "") | found
    missing = [name for name in classes if name not in found]
    if missing:
        raise UserError(
            f"{path} gives no superclass for {len(missing)} of the {len(classes)} classes: {first_few(missing)}. "
            f"Add a row for each, with the name of its folder first: {missing[0]},SUPERCLASS"
        )
    spellings: dict[str, str] = {}
    firsts = {name: spellings.setdefault(plain_spelling(name), name) for name in found.values()}
    if twins := [f"both {first} and {name}" for name, first in firsts.items() if first != name]:
        warnings.warn(
            f"Superclasses that differ only in spelling count as different ones.\n  {path} has {first_few(twins)}",
            stacklevel=2,
        )
    return [found[name] for name in classes]


def _find_pairs(rows: list[list[str]], delimiter: str, known: set[str]) -> list[tuple[str, str]]:
    """Return the class and superclass of each row that names a known class, which skips titles and headers."""
    if delimiter == " ":  # Spaces can't tell a further column from a superclass of two words, so the rest is one name.
        rows = [[row[0], " ".join(row[1:])] for row in rows]
    left, right = 0, 1
    for number, row in enumerate(rows):
        words = list(map(simplify_heading, row))
        inner = [place for place, word in enumerate(words) if word in CLASS_HEADERS]
        outer = [place for place, word in enumerate(words) if word in SUPERCLASS_HEADERS]
        if inner and outer:
            left, right, rows = inner[0], outer[0], rows[number + 1 :]
            break
    pairs = [(row[left].replace("\\", "/"), row[right]) for row in rows if len(row) > max(left, right)]
    pairs = [
        (name[1:] if name not in known and escape_formula(name[1:]) == name else name, parent) for name, parent in pairs
    ]
    return [(name, superclass) for name, superclass in pairs if name in known and superclass]
