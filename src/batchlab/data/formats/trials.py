"""Trial lists: the pairs of files to score. Their form is told from their contents."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from batchlab.data.corpus import Trials
from batchlab.data.formats.lfw_lists import is_pair_list, read_pairs
from batchlab.data.formats.table_rows import SUFFIXES
from batchlab.data.formats.text import MOST_HEADING_LINES, Line, cells_of, find_delimiter, read_lines
from batchlab.data.listing import nfc
from batchlab.errors import UserError, first_few
from batchlab.labels import text_array

VERDICTS = {
    **dict.fromkeys(("1", "1.0", "target", "tgt", "true"), True),
    **dict.fromkeys(("0", "0.0", "nontarget", "non-target", "imp", "false"), False),
}
FORMS = "Write each line as `1 a.wav b.wav` (or 0), as `a b target` (or nontarget), or as `a.wav b.wav`."
SNIFFED_LINES = 50


def read_trials(path: Path, option: str = "trials", encoding: str | None = None) -> Trials:
    """Reads voxceleb_trainer's and face_trainer's `label a b`, Kaldi's `a b label`, `a b`, and LFW's pair lists."""
    lines = read_lines(path, option, "a trial list", encoding)
    if not lines:
        raise UserError(f"{path} holds no trials. {FORMS}")
    label: int | None
    if is_pair_list(lines):
        (rows, folds), label = read_pairs(lines, path), 0
    else:
        (rows, label), folds = _rows(lines, path), None

    columns = list(zip(*rows, strict=True))
    targets = None
    if label is not None:
        targets = np.array([VERDICTS[word.lower()] for word in columns.pop(label)])
        if targets.all() or not targets.any():
            raise UserError(
                f"{targets.sum():,} of the {len(targets):,} trials of {path} are targets. Error rates need both "
                "kinds: add the other, or remove the labels to get scores alone."
            )
    names = sorted({*columns[0], *columns[1]})
    numbers = {name: number for number, name in enumerate(names)}
    left, right = (np.array([numbers[name] for name in column]) for column in columns)
    return Trials(text_array(names), left, right, targets, folds)


def match_files(names: Sequence[str], root: Path, files: Sequence[str]) -> list[list[str]]:
    """For each of a list's names, the `files` below `root` that it can mean.

    A name is a path, which may be absolute, start above `root` or have another suffix. Or it is a Kaldi id: the path
    with `_` or `-` for its slashes and no suffix, or the file's own name. The first reading that finds a file counts.
    """
    spellings: list[Callable[[str], str]] = [
        lambda path: path,
        _stem,
        lambda path: _stem(path).replace("/", "_"),
        lambda path: _stem(path).replace("/", "-"),
        lambda path: _stem(path).rpartition("/")[2],
    ]
    prefix = nfc(f"{root.as_posix()}/")
    wanted = [name.replace("\\", "/").removeprefix(prefix).removeprefix("./") for name in names]
    ends = tuple(nfc("/".join(root.parts[first:])) + "/" for first in range(1, len(root.parts)))
    shorter = [
        next(name[len(end) :] for end in ends if name.startswith(end)) if name.startswith(ends) else name
        for name in wanted
    ]
    found: list[list[str]] = [[] for _ in names]
    for spell in spellings:
        if all(found):
            break
        index: dict[str, list[str]] = {}
        for file in files:
            index.setdefault(spell(nfc(file)), []).append(file)
        found = [
            known or index.get(name) or index.get(short) or index.get(_stem(name)) or index.get(_stem(short), [])
            for known, name, short in zip(found, wanted, shorter, strict=True)
        ]
    return found


def one_file_each(
    names: Sequence[str], found: Sequence[Sequence[str]], path: Path, root: Path, how: str = ""
) -> list[str]:
    """`how` tells how a folder is given."""
    if missing := [name for name, files in zip(names, found, strict=True) if not files]:
        raise UserError(
            f"{len(missing):,} of the {len(found):,} files that {path} names are not in {root}: {first_few(missing)}. "
            f"Give the folder that the list's paths start from{how}, or remove their trials."
        )
    for name, files in zip(names, found, strict=True):
        if len(files) > 1:
            raise UserError(f"{name} in {path} could be any of {first_few(files)} in {root}. Write its whole path.")
    return [files[0] for files in found]


def with_another_suffix(names: Sequence[str], files: Sequence[str]) -> list[tuple[str, str]]:
    """Each name and its file, where the name has a suffix of its own that is not the file's."""
    pairs = zip(names, files, strict=True)
    return [
        (name, file)
        for name, file in pairs
        if name.lower().endswith(SUFFIXES) and Path(name).suffix != Path(file).suffix
    ]


def _rows(lines: Sequence[Line], path: Path) -> tuple[list[list[str]], int | None]:
    """The trials' cells, and the label's column."""
    sample = [line for _, line in lines[-SNIFFED_LINES:]]
    delimiter = find_delimiter("\n".join(sample), lambda rows, delimiter: _best_form(rows, delimiter)[:2])
    label = _best_form([cells_of(line, delimiter) for line in sample], delimiter)[2]
    rows = [_trial_cells(cells_of(line, delimiter), delimiter) for _, line in lines]

    fits = [_fits(row, label) for row in rows]
    first = 0
    while first < min(MOST_HEADING_LINES, len(rows) - 1) and _is_heading(rows[first], rows[first + 1 :], label):
        first += 1
    if False in fits[first:]:
        number, line = lines[fits.index(False, first)]
        raise UserError(f"Line {number} of {path} is not a trial like the others: {line[:200]!r}. {FORMS}")
    return rows[first:], label


def _best_form(rows: list[list[str]], delimiter: str) -> tuple[int, int, int | None]:
    """How many rows suit it, its precedence on a tie, and the label's column."""
    rows = [_trial_cells(cells, delimiter) for cells in rows]
    return max((sum(_fits(row, label) for row in rows), rank, label) for rank, label in enumerate((None, 2, 0)))


def _trial_cells(cells: list[str], delimiter: str) -> list[str]:
    """A table's further columns are remarks. After a space, they could be the rest of a name."""
    return list(filter(None, cells))[: None if delimiter == " " else 3]


def _fits(row: Sequence[str], label: int | None) -> bool:
    return len(row) == 2 if label is None else len(row) == 3 and row[label].lower() in VERDICTS


def _is_heading(row: Sequence[str], later: Sequence[Sequence[str]], label: int | None) -> bool:
    """A title or a header names no file: it has no path or long number, and shares no name with a trial."""
    if any(re.search(r"[/\\][^\s/\\]*\.|\.[A-Za-z]\w+$|^\S*\d{3}", cell) for cell in row):
        return False
    # Where names are plain words, nothing tells a header of two from a trial.
    if _fits(row, label) and (label is not None or not re.search(r"[/\\.\d]", "".join(later[-1]))):
        return False
    return {cell for trial in later for cell in trial}.isdisjoint(row)


def _stem(path: str) -> str:
    return re.sub(r"\.[A-Za-z]\w{1,3}$", "", path)
