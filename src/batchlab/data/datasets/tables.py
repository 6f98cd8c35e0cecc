"""Datasets that a table lists."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from batchlab.data.audio.decoding import AUDIO_SUFFIXES, OTHER_AUDIO_SUFFIXES
from batchlab.data.audio.kind import Audio
from batchlab.data.corpus import TEST, TRAIN, VALIDATION, Corpus
from batchlab.data.datasets.file_corpus import Files, corpus_of
from batchlab.data.datasets.folders import files_in, held_out
from batchlab.data.datasets.labelling import Tags
from batchlab.data.datasets.layout import Layout
from batchlab.data.encoded import Media
from batchlab.data.files import FileSource
from batchlab.data.formats.archives import data_folder, is_archive
from batchlab.data.formats.entry import Entry
from batchlab.data.formats.kaldi import is_kaldi, read_kaldi
from batchlab.data.formats.paths import Finder, best_root, is_exact, plain_path, warn_of_loose_matches
from batchlab.data.formats.table_rows import SUFFIXES, read_table
from batchlab.data.formats.text import warn_of_near_twins
from batchlab.data.image.framing import Framing, ImageSize
from batchlab.data.image.kind import Images
from batchlab.data.listing import nfc
from batchlab.data.source import spread_rows
from batchlab.errors import UserError, first_few

Parts = dict[int, dict[str, Entry]]
"""For each part, its entries by their whole paths."""


def table(
    path: str | Path | None = None,
    root: str | Path | None = None,
    test_path: str | Path | None = None,
    test_root: str | Path | None = None,
    validation: str | Path | None = None,
    trials: str | Path | None = None,
    superclasses: str | Path | None = None,
    image_size: ImageSize = 64,
    channels: Literal[1, 3] = 3,
    zoom: float = 1,
    crop_size: ImageSize | None = None,
    crop_frames: int = 200,
    speeds: Sequence[float] = (1,),
    encoding: str | None = None,
    recordings: str | None = None,
) -> Corpus:
    """Images or audio files, from a list of path and label. See `image_folder` and `audio_folder` for the rest.

    Args:
        path: A list or a CSV file, or a Kaldi folder.
        root: Where its paths start. By default its own folder, the current one, or one of the two above its own.
        test_path: Another, with the test files. If it has rows that are marked as such, only those.
        test_root: Where those paths start. Without `test_path`, a folder of test files.
        recordings: The column that names each file's recording or camera. For a Kaldi folder, such a file in it.
    """
    if path is None and test_path is None:
        raise UserError("No data is named. Set path=FILE, to a list or a CSV file of path, label.")
    parts = {} if path is None else _read(path, "path", root, "root", encoding, recordings)
    if test_path is not None:
        tested, test_root = _read(test_path, "test_path", test_root or root, "test_root", encoding, recordings), None
        parts[TEST] = tested.get(TEST) or {name: entry for part in tested.values() for name, entry in part.items()}
    folders, lists = held_out(test_root, validation, trials)
    parts = {part: entries for part, entries in parts.items() if part not in folders}

    framing = Framing(image_size, zoom, crop_size)
    media = _media(parts, Images(framing, channels), Audio(crop_frames, speeds))
    if media.name == "audio" and (framing, channels) != (Framing(64), 3):
        raise UserError("The table lists audio files. Leave image_size, channels, zoom and crop_size as they were.")
    if media.name == "images" and (crop_frames, list(speeds)) != (200, [1]):
        raise UserError("The table lists images. Leave crop_frames and speeds as they were.")

    files: Files = {}
    entries: dict[tuple[Path, str], Entry] = {}
    for part, by_path in parts.items():
        # Named from the folder that they share, they are the same data wherever they and the table are kept.
        home = Path(os.path.commonpath(list({name.rpartition("/")[0] or "/" for name in by_path})))
        start = len(home.as_posix().rstrip("/")) + 1
        files[part] = home, sorted((name[start:] for name in by_path), key=nfc)
        entries |= {(home, name[start:]): entry for name, entry in by_path.items()}
    layout = Layout(media, class_depth=1)
    by_folder = layout.labeller

    def tags(home: Path, name: str) -> Tags:
        if (entry := entries.get((home, name))) is None:
            return by_folder(home, name)
        return entry.label, entry.superclass, entry.recording or _recording(f"{home.as_posix()}/{name}", entry.label)

    ids = {entry.id: nfc(name) for (_, name), entry in entries.items() if entry.id}
    corpus = corpus_of(
        files | files_in(folders, layout, lists), tags, media, superclasses, lists, ids=ids, encoding=encoding
    )
    return _with_roles(corpus, entries)


def _read(
    given: str | Path,
    option: str,
    root: str | Path | None,
    root_option: str,
    encoding: str | None,
    recordings: str | None,
) -> Parts:
    path = Path(given).expanduser().absolute()
    if path.is_dir() and not is_kaldi(path):
        raise UserError(f"{option}={given} is a folder without a wav.scp. Name a list, or use dataset=folder.")
    entries = _with_superclasses(
        (read_kaldi if is_kaldi(path) else read_table)(path, option, encoding, recordings), path
    )
    if recordings is not None:  # A camera that saw several classes is a recording of each.
        entries = [
            entry._replace(recording=entry.recording and f"{entry.label}/{entry.recording}") for entry in entries
        ]
    warn_of_near_twins((entry.label for entry in entries), path, "classes")

    finder, beside = Finder(SUFFIXES), path if path.is_dir() else path.parent
    roots = [beside, Path.cwd(), *beside.parents[:2]]
    if root is not None:
        folder = data_folder(root_option, root)
        roots = [folder, *folder.parents[:2]] if is_archive(root) else [folder]  # With its lone folders, or without.
    home = Path(os.path.normpath(best_root(finder, roots, [entries[row].path for row in spread_rows(len(entries))])))
    found = [finder.find(home, entry.path) for entry in entries]
    if 2 * len(missing := [entry.path for entry, file in zip(entries, found, strict=True) if not file]) > len(found):
        raise UserError(
            f"{len(missing):,} of the {len(found):,} files that {path} names are not in {home}: {first_few(missing)}. "
            f"Set {root_option}=FOLDER to the folder that its paths start from."
        )
    matches = [(entry.path, file) for entry, file in zip(entries, found, strict=True) if file]
    warn_of_loose_matches([match for match in matches if not is_exact(home, *match)], len(entries), path)
    # A few missing files are listed later, with those that are unreadable.
    files = [file or (home / plain_path(entry.path)).as_posix() for entry, file in zip(entries, found, strict=True)]
    return _by_part(entries, files, path)


def _by_part(entries: Sequence[Entry], files: Sequence[str], path: Path) -> Parts:
    parts: Parts = {}
    firsts: dict[str, Entry] = {}
    repeats = []
    for entry, file in zip(entries, files, strict=True):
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
        warnings.warn(f"{path} lists {first_few(repeats)} more than once. Each is used once.", stacklevel=2)
    if TEST not in parts and any(entry.roles for entry in parts.get(VALIDATION, {}).values()):
        parts[TEST] = parts.pop(VALIDATION)  # open-metric-learning's name for what it reports on.
    return parts


def _with_superclasses(entries: list[Entry], path: Path) -> list[Entry]:
    """A label under two superclasses is two classes, except in a table of queries, whose labels stand alone."""
    if not any(entry.superclass for entry in entries):
        return entries
    if blank := next((entry for entry in entries if not entry.superclass), None):
        raise UserError(f"Line {blank.line} of {path} has no superclass. Give it one, or remove the column.")
    first: dict[str, str | None] = {}
    split = sorted({e.label for e in entries if first.setdefault(e.label, e.superclass) != e.superclass})
    if not split:
        return entries
    alone = any(entry.roles for entry in entries)
    outcome = "Each keeps its first" if alone else "Each is another class under each"
    warnings.warn(f"{path} has labels under several superclasses: {first_few(split)}. {outcome}.", stacklevel=2)
    if alone:
        return [entry._replace(superclass=first[entry.label]) for entry in entries]
    return [entry._replace(label=f"{entry.superclass}/{entry.label}") for entry in entries]


def _media(parts: Parts, pictures: Media, clips: Media) -> Media:
    kinds = {
        name.lower().endswith(AUDIO_SUFFIXES + OTHER_AUDIO_SUFFIXES): name
        for entries in parts.values()
        for name in entries
        if name.lower().endswith(SUFFIXES)
    }
    if len(kinds) == 2:
        raise UserError(f"The table has both images and audio files: {kinds[False]}, {kinds[True]}. Keep one kind.")
    return clips if True in kinds else pictures


def _recording(name: str, label: str) -> str | None:
    """As in `speaker/video/clip.wav`."""
    levels = nfc(name).split("/")
    return "/".join(levels[-3:-1]) if len(levels) > 2 and levels[-3] == label else None


def _with_roles(corpus: Corpus, entries: Mapping[tuple[Path, str], Entry]) -> Corpus:
    source = corpus.items.source
    if not any(entry.roles or entry.is_camera for entry in entries.values()) or not isinstance(source, FileSource):
        return corpus
    listed = (entries.get((home, name)) for home, names in source.listing() for name in names)
    roles = np.array([(entry and entry.roles) or (True, True) for entry in listed])
    roles[corpus.parts == TRAIN] = True  # Validation data may be drawn from these.
    return replace(corpus, items=replace(corpus.items, roles=roles))
