"""The items that a table or a Kaldi folder lists, each matched to its file."""

import logging
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from batchlab.data.corpus import TEST, TRAIN, VALIDATION
from batchlab.data.files import FileSource
from batchlab.data.formats.archives import data_folder, is_archive
from batchlab.data.formats.entry import Cut, Entry, ListOptions
from batchlab.data.formats.item_tables import read_entries
from batchlab.data.formats.kaldi import is_kaldi, read_kaldi
from batchlab.data.formats.paths import FileFinder, is_exact, is_item_name, normalize_path, warn_of_loose_matches
from batchlab.data.listing import nfc
from batchlab.data.modalities.audio.containers import header_length
from batchlab.data.modalities.audio.spans import Span
from batchlab.data.source import spread_indices
from batchlab.errors import UserError, first_few
from batchlab.labels import text_array

log = logging.getLogger(__name__)

Parts = dict[int, dict[str, Entry]]
"""The entries of each part, by whole path plus the suffix of any span or box."""
LENGTH_TOLERANCE = 0.06
"""The seconds by which a listed length may be off: lists round it, and decoders of MP3 disagree on it."""


class NamedEntries(NamedTuple):
    """Entries by their names below the folder that they share. The names don't depend on where the data is kept."""

    home: Path
    entries: dict[str, Entry]

    @classmethod
    def from_paths(cls, by_path: Mapping[str, Entry]) -> "NamedEntries":
        """Name and sort the entries. Spans are sorted as if they were files named by id, in a folder per class."""
        home = Path(os.path.commonpath(list({name.rpartition("/")[0] or "/" for name in by_path})))
        start, has_spans = len(home.as_posix().rstrip("/")) + 1, any(entry.span.suffix for entry in by_path.values())

        def sort_key(name: str) -> tuple[str, str, float]:
            entry = by_path[name]
            if not has_spans:
                return nfc(name), "", 0
            return f"{entry.label}/{entry.id or ''}", nfc(name.removesuffix(entry.span.suffix)), entry.span.start

        return cls(home, {name[start:]: by_path[name] for name in sorted(by_path, key=sort_key)})

    @property
    def cuts(self) -> dict[tuple[Path, str], Cut]:
        return {(self.home, name): entry.cut for name, entry in self.entries.items() if entry.cut.suffix}

    @property
    def ids(self) -> dict[str, str]:
        """The other names that a trial list may use for an item: its id, or its file's name, if that is unique."""
        known = [(entry.id, name) for name, entry in self.entries.items() if entry.id]
        known += [(nfc(name.removesuffix(cut.suffix)), name) for (_, name), cut in self.cuts.items()]
        counts = Counter(other for other, _ in known)
        return {other: nfc(name) for other, name in known if counts[other] == 1}


def add_columns(source: FileSource, entries: Mapping[tuple[Path, str], Entry]) -> None:
    if columns := {name for entry in entries.values() for name in entry.columns}:
        listed = [entries.get((home, name)) for home, names in source.item_listing() for name in names]
        source.columns = {
            name: text_array([entry.columns.get(name, "") if entry else "" for entry in listed]) for name in columns
        }


def is_list(path: Path) -> bool:
    return is_kaldi(path) or (path.is_file() and not is_archive(path))


def read_all_entries(
    path: str | Path, root: str | Path | None, options: ListOptions, labelled: bool = True
) -> NamedEntries:
    parts = read_parts(path, "path", root, "root", options, labelled)
    return NamedEntries.from_paths({name: entry for part in parts.values() for name, entry in part.items()})


def read_parts(
    given: str | Path,
    option: str,
    root: str | Path | None,
    root_option: str,
    options: ListOptions,
    labelled: bool = True,
) -> Parts:
    """Read the list that `option` names, and find its files below the folder that `root_option` names."""
    path = Path(given).expanduser().absolute()
    if path.is_dir() and not is_kaldi(path):
        raise UserError(f"{option}={given} is a folder without a wav.scp. Name a list, or use dataset=folder.")
    entries = read_kaldi(path, option, options, labelled) if is_kaldi(path) else read_entries(path, option, options)
    entries = _resolve_superclasses(entries, path)
    if options.recordings is not None:  # A camera that saw several classes is a recording of each.
        entries = [
            entry._replace(recording=entry.recording and f"{entry.label}/{entry.recording}") for entry in entries
        ]

    finder, beside = FileFinder(), path if path.is_dir() else path.parent
    roots = [beside, Path.cwd(), *beside.parents[:2], *_folders_named_after(path)]
    if root is not None:
        folder = data_folder(root_option, root)
        roots = [folder, *folder.parents[:2]] if is_archive(root) else [folder]  # With its lone folders, or without.
    sample = [entries[index].path for index in spread_indices(len(entries))]
    best = max(roots, key=lambda folder: sum(finder.find(folder, written) is not None for written in sample))
    home = Path(os.path.normpath(best))
    found = [finder.find(home, entry.path) for entry in entries]
    if 2 * len(missing := [entry.path for entry, file in zip(entries, found, strict=True) if not file]) > len(found):
        of_texts = "" if is_item_name(missing[0]) else " For a table of texts, set dataset.column=NAME."
        raise UserError(
            f"{len(missing):,} of the {len(found):,} files that {path} names are not in {home}: {first_few(missing)}. "
            f"Set {root_option}=FOLDER to the folder that its paths start from.{of_texts}"
        )
    matches = [(entry.path, file) for entry, file in zip(entries, found, strict=True) if file]
    warn_of_loose_matches([match for match in matches if not is_exact(home, *match)], len(entries), path)
    # A few missing files are listed later, with those that are unreadable.
    files = [file or (home / normalize_path(entry.path)).as_posix() for entry, file in zip(entries, found, strict=True)]
    if any(entry.span.stop for entry in entries) and all(map(_is_whole, (e.span for e in entries), map(Path, files))):
        entries = [entry._replace(span=Span(channel=entry.span.channel)) for entry in entries]
    return _group_by_part(entries, files, path)


def _folders_named_after(path: Path) -> list[Path]:
    """Return the folders that Kaggle puts beside a table. Those of other parts may hold other files of the same ids."""
    part = found[0] if (found := re.search("train|test|val(id(ation)?)?", path.stem.lower())) else "train"
    return [path.parent / name for name in (path.stem, part, f"{part}/{part}", f"{part}_images", "images")]


def _group_by_part(entries: Sequence[Entry], files: Sequence[str], path: Path) -> Parts:
    parts: Parts = {}
    firsts: dict[str, Entry] = {}
    repeats = []
    for entry, file in zip(entries, files, strict=True):
        file += entry.cut.suffix
        if (first := firsts.setdefault(file, entry)).label != entry.label:
            raise UserError(
                f"Lines {first.line} and {entry.line} of {path} give {entry.path} two labels, "
                f"{first.label} and {entry.label}. Keep one."
            )
        part = parts.setdefault(TRAIN if entry.part is None else entry.part, {})
        if (earlier := part.setdefault(file, entry)) is not entry:
            if earlier.roles and entry.roles and earlier.roles != entry.roles:
                part[file] = entry._replace(roles=(True, True))
            else:
                repeats.append(entry.path)
    if repeats:
        log.info(f"{path} lists {first_few(repeats)} more than once. Each is used once.")
    if TEST not in parts and any(entry.roles for entry in parts.get(VALIDATION, {}).values()):
        parts[TEST] = parts.pop(VALIDATION)  # open-metric-learning's name for what it reports on.
    return parts


def _resolve_superclasses(entries: list[Entry], path: Path) -> list[Entry]:
    """Make two classes of a label under two superclasses, except in a table of queries, where the first counts."""
    if not any(entry.superclass for entry in entries):
        return entries
    if blank := next((entry for entry in entries if not entry.superclass), None):
        raise UserError(f"Line {blank.line} of {path} has no superclass. Give it one, or remove the column.")
    first: dict[str, str | None] = {}
    split = sorted({e.label for e in entries if first.setdefault(e.label, e.superclass) != e.superclass})
    if not split:
        return entries
    if any(entry.roles for entry in entries):
        log.info(f"{path} has labels under several superclasses: {first_few(split)}. Each keeps its first.")
        return [entry._replace(superclass=first[entry.label]) for entry in entries]
    return [entry._replace(label=f"{entry.superclass}/{entry.label}", own_label=entry.label) for entry in entries]


def _is_whole(span: Span, file: Path) -> bool:
    """Return True if a span covers its whole file, as SpeechBrain's and NeMo's lists give whole files."""
    if span.start or span.stop is None or (header := header_length(file)) is None:
        return not span.start
    return abs((span.frames(header[1])[1] or 0) - header[0]) < LENGTH_TOLERANCE * header[1]
