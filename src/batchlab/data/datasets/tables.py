"""Datasets that a table lists."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, cast

import numpy as np

from batchlab.data.corpus import TEST, TRAIN, Corpus
from batchlab.data.datasets.file_corpus import Files, corpus_of
from batchlab.data.datasets.folders import files_in, held_out
from batchlab.data.datasets.labelling import Tags
from batchlab.data.datasets.layout import Layout
from batchlab.data.datasets.lists import Listed, Parts, add_columns, read_list
from batchlab.data.encoded import EncodedModality
from batchlab.data.files import FileSource
from batchlab.data.formats.entry import Entry, ListOptions
from batchlab.data.formats.span_columns import SpanUnit
from batchlab.data.formats.table_rows import SUFFIXES
from batchlab.data.listing import nfc
from batchlab.data.modalities.audio.decoding import AUDIO_SUFFIXES, OTHER_AUDIO_SUFFIXES
from batchlab.data.modalities.audio.modality import Audio
from batchlab.data.modalities.image.framing import Framing, ImageSize
from batchlab.data.modalities.image.modality import Images
from batchlab.errors import UserError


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
    enrollment: str | Path | None = None,
    span_unit: SpanUnit = "auto",
    channel_column: str | None = None,
    group_columns: Sequence[str] = (),
    boxes: bool = True,
) -> Corpus:
    """Images or audio files, from a list of path and label. See `image_folder` and `audio_folder` for the rest.

    Args:
        path: A list or a CSV file, or a Kaldi folder.
        root: Where its paths start. By default its own folder, the current one, or one of the two above its own.
        test_path: Another, with the test files. If it has rows that are marked as such, only those.
        test_root: Where those paths start. Without `test_path`, a folder of test files.
        recordings: The column that names each file's recording or camera. For a Kaldi folder, such a file in it.
        span_unit: That of the columns that cut a recording, such as start and stop.
        channel_column: The one that names each item's channel.
        group_columns: Those to keep, for error rates by group.
        boxes: Crop each picture to the box that its row gives, if the table has such columns.
    """
    if path is None and test_path is None:
        raise UserError("No data is named. Set path=FILE, to a list or a CSV file of path, label.")
    options = ListOptions(encoding, recordings, span_unit, channel_column, group_columns, boxes)
    parts = {} if path is None else read_list(path, "path", root, "root", options)
    if test_path is not None:
        tested, test_root = read_list(test_path, "test_path", test_root or root, "test_root", options), None
        parts[TEST] = tested.get(TEST) or {name: entry for part in tested.values() for name, entry in part.items()}
    folders, lists = held_out(test_root, validation, trials)
    parts = {part: entries for part, entries in parts.items() if part not in folders}

    framing = Framing(image_size, zoom, crop_size)
    modality = _media(parts, Images(framing, channels), Audio(crop_frames, speeds))
    if modality.name == "audio" and (framing, channels) != (Framing(64), 3):
        raise UserError("The table lists audio files. Leave image_size, channels, zoom and crop_size as they were.")
    if modality.name == "images" and (crop_frames, list(speeds)) != (200, [1]):
        raise UserError("The table lists images. Leave crop_frames and speeds as they were.")

    listed = {part: Listed.of(by_path) for part, by_path in parts.items()}
    files: Files = {part: (own.home, list(own.entries)) for part, own in listed.items()}
    entries = {(own.home, name): entry for own in listed.values() for name, entry in own.entries.items()}
    layout = Layout(modality, class_depth=1)
    by_folder = layout.labeller

    def tags(home: Path, name: str) -> Tags:
        if (entry := entries.get((home, name))) is None:
            return by_folder(home, name)
        return entry.label, entry.superclass, entry.recording or _recording(f"{home.as_posix()}/{name}", entry.label)

    ids = {other: name for own in listed.values() for other, name in own.ids.items()}
    cuts = {place: cut for own in listed.values() for place, cut in own.cuts.items()}
    files |= files_in(folders, layout, lists)
    corpus = corpus_of(files, tags, modality, superclasses, lists, False, ids, encoding, enrollment, cuts)
    add_columns(cast(FileSource, corpus.items.source), entries)
    own_labels = {entry.label: entry.own_label for entry in entries.values() if entry.own_label is not None}
    return _with_roles(replace(corpus, own_labels=own_labels), entries)


def _media(parts: Parts, pictures: EncodedModality, clips: EncodedModality) -> EncodedModality:
    kinds = {
        bool(entry.span.suffix) or name.lower().endswith(AUDIO_SUFFIXES + OTHER_AUDIO_SUFFIXES): name
        for entries in parts.values()
        for name, entry in entries.items()
        if entry.span.suffix or name.lower().endswith(SUFFIXES)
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
    listed = (entries.get((home, name)) for home, names in source.item_listing() for name in names)
    roles = np.array([(entry and entry.roles) or (True, True) for entry in listed])
    roles[corpus.parts == TRAIN] = True  # Validation data may be drawn from these.
    return replace(corpus, items=replace(corpus.items, roles=roles))
