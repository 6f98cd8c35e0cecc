"""Datasets that a table lists."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, cast

import numpy as np

from batchlab.data.corpus import TEST, TRAIN, VALIDATION, Corpus
from batchlab.data.datasets.file_corpus import Files, build_corpus
from batchlab.data.datasets.folders import find_held_out, list_part_files
from batchlab.data.datasets.labelling import Tags
from batchlab.data.datasets.layout import Layout
from batchlab.data.datasets.lists import NamedEntries, Parts, add_columns, read_parts
from batchlab.data.datasets.texts import text_table
from batchlab.data.encoded import EncodedModality
from batchlab.data.files import FileSource
from batchlab.data.formats.entry import Entry, ListOptions
from batchlab.data.formats.paths import is_image_name, is_item_name
from batchlab.data.formats.span_columns import SpanUnit
from batchlab.data.formats.text_tables import lists_texts
from batchlab.data.listing import nfc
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
    column: str | None = None,
    label: str | None = None,
) -> Corpus:
    """Read labelled images, audio files or texts from a table. See `image_folder` and `audio_folder` for the rest.

    Args:
        path: A list or a CSV file, or a Kaldi folder.
        root: The folder that the paths start from. By default the list's own, the current one, or one of the two above.
        test_path: A list of the test files. If it marks some rows as test rows, only those count.
        test_root: The folder that the test paths start from. Without `test_path`, a folder of test files.
        recordings: The column that names each file's recording or camera. In a Kaldi folder, the file that does.
        span_unit: The unit of the columns that cut a recording, such as start and stop.
        channel_column: The column that names each item's channel.
        group_columns: The columns to keep, for error rates by group.
        boxes: Crop each picture to the box that its row gives, if the table has such columns.
        column: The column of the texts, if it is not called text. `label` is that of their classes.
    """
    if path is None and test_path is None:
        raise UserError("No data is named. Set path=FILE, to a list or a CSV file of path, label.")
    if column is not None or lists_texts(Path(path or test_path or "").expanduser()):
        for_files = root, test_root, trials, enrollment, crop_size, channel_column
        if any(for_files) or (image_size, channels, zoom, crop_frames, list(speeds)) != (64, 3, 1, 200, [1]):
            raise UserError("The table has texts. Leave out the keys for files, such as root, trials and image_size.")
        named = {TRAIN: ("path", path), VALIDATION: ("validation", validation), TEST: ("test_path", test_path)}
        paths = {part: (option, file) for part, (option, file) in named.items() if file is not None}
        return text_table(paths, column, label, superclasses, recordings, encoding, group_columns)
    if label is not None:
        raise UserError(f"label={label} is for a table of texts. Set column=NAME too, or call the column label.")
    options = ListOptions(encoding, recordings, span_unit, channel_column, group_columns, boxes)
    parts = {} if path is None else read_parts(path, "path", root, "root", options)
    if test_path is not None:
        tested, test_root = read_parts(test_path, "test_path", test_root or root, "test_root", options), None
        parts[TEST] = tested.get(TEST) or {name: entry for part in tested.values() for name, entry in part.items()}
    folders, lists = find_held_out(test_root, validation, trials)
    parts = {part: entries for part, entries in parts.items() if part not in folders}

    modality = _choose_modality(
        parts, Images(Framing(image_size, zoom, crop_size), channels), Audio(crop_frames, speeds)
    )

    listed = {part: NamedEntries.from_paths(by_path) for part, by_path in parts.items()}
    files: Files = {part: (own.home, list(own.entries)) for part, own in listed.items()}
    entries = {(own.home, name): entry for own in listed.values() for name, entry in own.entries.items()}
    layout = Layout(modality, class_depth=1)
    by_folder = layout.labeller

    def label_file(home: Path, name: str) -> Tags:
        if (entry := entries.get((home, name))) is None:
            return by_folder(home, name)
        recording = entry.recording or _find_recording(f"{home.as_posix()}/{name}", entry.label)
        return entry.label, entry.superclass, recording

    ids = {other: name for own in listed.values() for other, name in own.ids.items()}
    cuts = {place: cut for own in listed.values() for place, cut in own.cuts.items()}
    files |= list_part_files(folders, layout, lists)
    corpus = build_corpus(files, label_file, modality, superclasses, lists, False, ids, encoding, enrollment, cuts)
    add_columns(cast(FileSource, corpus.items.source), entries)
    own_labels = {entry.label: entry.own_label for entry in entries.values() if entry.own_label is not None}
    return _add_roles(replace(corpus, own_labels=own_labels), entries)


def _choose_modality(parts: Parts, images: Images, audio: Audio) -> EncodedModality:
    """Return the modality of the listed files. The options of the other one must have their defaults."""
    kinds = {
        bool(entry.span.suffix) or not is_image_name(name): name
        for entries in parts.values()
        for name, entry in entries.items()
        if entry.span.suffix or is_item_name(name)
    }
    if len(kinds) == 2:
        raise UserError(f"The table has both images and audio files: {kinds[False]}, {kinds[True]}. Keep one kind.")
    if True in kinds and images != Images(Framing(64), 3):
        raise UserError("The table lists audio files. Leave image_size, channels, zoom and crop_size as they were.")
    if True not in kinds and (audio.crop_frames, list(audio.speeds)) != (200, [1]):
        raise UserError("The table lists images. Leave crop_frames and speeds as they were.")
    return audio if True in kinds else images


def _find_recording(name: str, label: str) -> str | None:
    """Return the recording in a path such as `speaker/video/clip.wav`."""
    levels = nfc(name).split("/")
    return "/".join(levels[-3:-1]) if len(levels) > 2 and levels[-3] == label else None


def _add_roles(corpus: Corpus, entries: Mapping[tuple[Path, str], Entry]) -> Corpus:
    source = corpus.items.source
    if not any(entry.roles or entry.is_camera for entry in entries.values()) or not isinstance(source, FileSource):
        return corpus
    listed = (entries.get((home, name)) for home, names in source.item_listing() for name in names)
    roles = np.array([(entry and entry.roles) or (True, True) for entry in listed])
    roles[corpus.parts == TRAIN] = True  # Validation data may be drawn from these.
    return replace(corpus, items=replace(corpus.items, roles=roles))
