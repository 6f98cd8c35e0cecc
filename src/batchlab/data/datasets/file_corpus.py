"""Building a corpus from listed files, their labels and their trial lists."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import cast

import numpy as np

from batchlab.data.corpus import TEST, Corpus, Items, Trials
from batchlab.data.datasets.labelling import Labeller
from batchlab.data.encoded import EncodedModality, Listing
from batchlab.data.files import FileSource
from batchlab.data.formats.enrollment import enroll_models, make_unused_list_error
from batchlab.data.formats.entry import Cut
from batchlab.data.formats.paths import match_files, require_one_file_each, warn_of_other_suffixes
from batchlab.data.formats.superclasses import read_superclasses
from batchlab.data.formats.trials import read_trials
from batchlab.data.listing import nfc
from batchlab.errors import UserError, first_few
from batchlab.labels import encode

log = logging.getLogger(__name__)

Files = dict[int, tuple[Path, list[str]]]
"""A folder and the paths below it, for each of TRAIN, VALIDATION and TEST."""
Lists = Mapping[int, str | Path]
"""The trial lists of the parts that have one."""


def build_corpus(
    files: Files,
    labeller: Labeller,
    modality: EncodedModality,
    superclasses: str | Path | None = None,
    lists: Lists | None = None,
    conventional: bool = False,
    ids: Mapping[str, str] | None = None,
    encoding: str | None = None,
    enrollment: str | Path | None = None,
    cuts: Mapping[tuple[Path, str], Cut] | None = None,
) -> Corpus:
    """Return the corpus of these files. A part with a trial list keeps only the files that the list names.

    Args:
        ids: Other names that a trial list may have for files, and their paths.
        encoding: The encoding of the trial lists and the superclass file.
        cuts: The span or box of each item that is only a part of its file.
    """
    files, trials = _apply_trials(files, lists or {}, labeller, ids or {}, encoding, enrollment)
    names = [name for _, names in files.values() for name in names]
    tags = [labeller(root, name) for root, names in files.values() for name in names]
    distinct = {tag: place for place, tag in enumerate(dict.fromkeys(tags))}
    places = np.fromiter(map(distinct.__getitem__, tags), np.int64, len(tags))
    classes, labels = encode([label for label, _, _ in distinct])
    labels = labels[places]

    parents = recordings = own_names = None
    if superclasses is not None:
        parents = encode(read_superclasses(Path(superclasses).expanduser(), classes.tolist(), encoding))[1][labels]
    elif any(superclass for _, superclass, _ in distinct):
        parents = encode([superclass or "" for _, superclass, _ in distinct])[1][places]
    if any(recording for _, _, recording in distinct):  # A file without one is a recording of its own.
        recordings = encode([tag[2] or nfc(name) for tag, name in zip(tags, names, strict=True)])[1]
        own_names = encode([(recording or "").removeprefix(f"{label}/") for label, _, recording in distinct])[1]
        own_names = np.where([bool(recording) for _, _, recording in distinct], own_names, -1)[places]

    source = build_source(list(files.values()), modality, cuts or {})
    items = Items(source, np.arange(len(names)), labels, classes, parents, recordings)
    parts = np.repeat(list(files), [len(names) for _, names in files.values()])
    return Corpus(items, parts, conventional, trials, recording_names=own_names)


def build_source(items: Listing, modality: EncodedModality, cuts: Mapping[tuple[Path, str], Cut]) -> FileSource:
    """Return the source of these items. The name of a span or a box is that of its file plus the cut's suffix."""
    if not cuts:
        return FileSource(items, modality)
    own = [[cuts.get((root, name)) for name in names] for root, names in items]
    files = [
        (root, [name.removesuffix(cut.suffix) if cut else name for name, cut in zip(names, each, strict=True)])
        for (root, names), each in zip(items, own, strict=True)
    ]
    return cast(FileSource, modality.source_of_parts(files, [cut for each in own for cut in each]))


def _apply_trials(
    files: Files,
    lists: Lists,
    labeller: Labeller,
    ids: Mapping[str, str],
    encoding: str | None,
    enrollment: str | Path | None,
) -> tuple[Files, dict[int, Trials]]:
    trials, listed = {}, {}
    for part, given in lists.items():
        path = Path(given).expanduser()
        trials[part] = read_trials(path, "trials" if part == TEST else "validation", encoding)
        with_models = enroll_models(trials[part], Path(enrollment).expanduser(), encoding) if enrollment else None
        trials[part], named = with_models or (trials[part], trials[part].names.tolist())
        wanted = [ids.get(name, name) for name in named]
        homes = [files[TEST]] if part == TEST and TEST in files else list(files.values())
        searched = ((root, match_files(wanted, root, names)) for root, names in homes)
        root, found = max(searched, key=lambda result: sum(map(bool, result[1])))
        listed[part] = root, require_one_file_each(named, found, path, root)
        warn_of_other_suffixes(wanted, listed[part][1], path)
    if enrollment and not any(listed.templates for listed in trials.values()):
        raise make_unused_list_error(Path(enrollment))
    paths = [{root / name for name in names} for root, names in listed.values()]
    if len(paths) == 2 and (shared := sorted(paths[0] & paths[1])):
        raise UserError(
            f"The validation and the test trials share {len(shared):,} files ({first_few(shared)}), so the weights "
            "would be chosen on test data. Give other trials, or use validation=none."
        )
    rest = {
        part: (root, _drop_listed_classes(root, names, listed, labeller))
        for part, (root, names) in files.items()
        if part not in listed
    }
    return dict(sorted((rest | listed).items())), trials


def _drop_listed_classes(root: Path, names: Sequence[str], listed: Files, labeller: Labeller) -> list[str]:
    held = {labeller(root, name)[0] for home, named in listed.values() if home == root for name in named}
    others = [name for name in names if labeller(root, name)[0] not in held] if held else list(names)
    if len(others) < len(names):
        log.info(f"The classes of {root} that a trial list names are used for nothing else.")
    return others
