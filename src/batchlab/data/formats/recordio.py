"""MXNet's RecordIO, as face datasets use it.

A file is a run of frames: a marker, a word of kind and length, and data padded to 4 bytes. The writer cuts a record
into several frames wherever the marker lies in it at a multiple of 4, so every such marker in a file starts a frame.
"""

import struct
import warnings
from pathlib import Path

import numpy as np

from batchlab.data.containers import Index
from batchlab.errors import UserError
from batchlab.labels import encode
from batchlab.system.progress import progress_bar

MARKER, LENGTH_BITS = 0xCED7230A, 29
MARKER_BYTES = struct.pack("<I", MARKER)
WHOLE, FIRST, MIDDLE, LAST = range(4)
FRAME, HEAD = struct.Struct("<II"), struct.Struct("<If16x")
"""The layouts of a frame's start and of a record's head: a count of label values, a lone label, and two ids."""
BLOCK_BYTES = 1 << 25


def extract_image(record: bytes) -> bytes:
    return _parse_record(record)[1]


def scan_records(path: Path, listing: Path | None) -> Index:
    """Index the records that hold an image, each with the label in its own head.

    The directory that some files have is not used: past 16.7 million, its floats point to the wrong records.

    Args:
        listing: The `.idx` file, which gives the records their keys, and may leave some out.
    """
    starts, words = _find_frames(path)
    offsets, sizes, labels, has_image, causes = _join_frames(path, starts, words)
    names = np.arange(len(offsets))
    if listing is not None:
        names, listed = _read_listing(listing, path)
        places = offsets.searchsorted(listed).clip(max=len(offsets) - 1)
        found = offsets[places] == listed
        _check_listing(listing, path, found, int(has_image.sum() - has_image[places[found]].sum()))
        causes |= dict.fromkeys(listed[~found].tolist(), "no record starts there")
        offsets, sizes, labels, has_image = listed, sizes[places], labels[places], has_image[places]
    for place in np.flatnonzero(has_image & ~((labels >= 0) & (labels < 2**31) & (labels == labels.round()))):
        causes.setdefault(int(offsets[place]), f"its label is {labels[place]:g}, which is no class")

    corrupt = np.isin(offsets, list(causes))
    if not (valid := has_image & ~corrupt).any():
        cause = f" (the first: {causes[min(causes)]})" if causes else ""
        raise UserError(f"No record of {path} has an image and a class{cause}. Name the train.rec of a face dataset.")
    kept = valid | corrupt
    classes, labels = encode(np.where(valid, labels, labels[valid][0])[kept])
    described = np.array([causes[offset] for offset in offsets[corrupt].tolist()], str)
    columns = offsets[kept], sizes[kept], names[kept], labels
    return Index(np.zeros(len(labels), np.uint8), *columns, classes, np.flatnonzero(corrupt[kept]), described)


def _find_frames(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return each frame's offset, and [frames, 4] of its words: kind and length, and three that give the label."""
    wanted, size, starts, words = np.array([1, 2, 3, 8]), path.stat().st_size, [], []
    with path.open("rb") as file, progress_bar("MB", 0, size >> 20) as show:
        if file.read(4) != MARKER_BYTES:
            raise UserError(f"{path} does not start as a RecordIO file does. Get it again, or unpack it first.")
        for first in range(0, size, BLOCK_BYTES):
            file.seek(first)
            content = bytearray(min(BLOCK_BYTES, -(-(size - first) // 4) * 4) + 4 * wanted[-1])
            file.readinto(content)
            block = np.frombuffer(content, "<u4")
            places = np.flatnonzero(block[: -wanted[-1]] == MARKER)
            starts.append(first + 4 * places)
            words.append(block[places[:, None] + wanted])
            show(first >> 20, "")
    return np.concatenate(starts), np.concatenate(words)


def _join_frames(
    path: Path, starts: np.ndarray, words: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[int, str]]:
    """Return the records' offsets, sizes, labels and image flags, and the fault of each corrupt one by offset."""
    size, (kinds, lengths) = path.stat().st_size, np.divmod(words[:, 0].astype(np.int64), 1 << LENGTH_BITS)
    ends, nexts = starts + FRAME.size + (lengths + 3) // 4 * 4, np.r_[starts[1:], size]
    continued = np.r_[False, (np.isin(kinds, (FIRST, MIDDLE)) & (ends == nexts))[:-1]] & np.isin(kinds, (MIDDLE, LAST))
    offsets = np.sort(np.r_[starts[~continued], ends[ends < nexts]])  # What lies between two frames counts as a record.
    sizes, image_bytes = np.diff(offsets, append=size), lengths - HEAD.size - 4 * words[:, 1].astype(np.int64)

    plain = (kinds == WHOLE) & (ends <= nexts) & (image_bytes >= 0)
    places, floats = offsets.searchsorted(starts[plain]), words.view("<f4")
    labels, has_image, causes = np.zeros(len(offsets), np.float32), np.zeros(len(offsets), bool), {}
    labels[places] = np.where(words[:, 1] == 0, floats[:, 2], floats[:, 3])[plain]
    has_image[places] = image_bytes[plain] > 0
    sizes = sizes.clip(max=FRAME.size + (1 << LENGTH_BITS))
    with path.open("rb") as file:
        for place in np.delete(np.arange(len(offsets)), places).tolist():
            file.seek(offsets[place])
            try:
                labels[place], image = _parse_record(file.read(sizes[place]))
                has_image[place] = bool(image)
            except ValueError as error:
                causes[int(offsets[place])] = str(error)
    return offsets, sizes, labels, has_image, causes


def _parse_record(record: bytes) -> tuple[float, bytes]:
    """Return a record's label and image, or raise ValueError."""
    pieces: list[bytes] = []
    start, kind = 0, FIRST
    while kind in (FIRST, MIDDLE):
        if len(record) < start + FRAME.size:
            raise ValueError("it is cut short")
        marker, word = FRAME.unpack_from(record, start)
        kind, length = divmod(word, 1 << LENGTH_BITS)
        if marker != MARKER or kind not in ((MIDDLE, LAST) if pieces else (WHOLE, FIRST)):
            raise ValueError("no record starts there")
        pieces.append(record[start + FRAME.size : start + FRAME.size + length])
        if len(pieces[-1]) < length:
            raise ValueError("it is cut short")
        start += FRAME.size + (length + 3) // 4 * 4
    payload = MARKER_BYTES.join(pieces)
    count, label = HEAD.unpack_from(payload.ljust(HEAD.size))
    if len(payload) < HEAD.size + 4 * count:
        raise ValueError("its head is corrupt")
    return struct.unpack_from("<f", payload, HEAD.size)[0] if count else label, payload[HEAD.size + 4 * count :]


def _read_listing(listing: Path, path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return the keys and offsets of an `.idx` file, in the order of the records."""
    way_out = f"Get it again, or move it away: {path.name} can be read without it."
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")  # An empty file gets only a warning.
            keys, offsets = np.loadtxt(listing, np.int64, ndmin=2, encoding="utf-8-sig").T
    except (ValueError, UserWarning) as error:
        raise UserError(f"{listing} is not lines of a key and an offset ({str(error)[:200]}). {way_out}") from error
    if (beyond := int((offsets >= (size := path.stat().st_size)).sum())) > 0:
        raise UserError(
            f"{path} ends at byte {size:,}, before {beyond:,} of the {len(keys):,} records that {listing.name} lists. "
            f"It is cut short, or they are not a pair. Get both again, or move {listing.name} away to use the rest."
        )
    offsets, places = np.unique(offsets, return_index=True)
    return keys[places], offsets


def _check_listing(listing: Path, path: Path, found: np.ndarray, left_out: int) -> None:
    if 2 * found.sum() < len(found):
        raise UserError(
            f"Only {found.sum():,} of the {len(found):,} records that {listing} lists are where it says. Get both "
            f"files again, or move it away: {path.name} can be read without it."
        )
    if left_out:
        warnings.warn(f"Left out {left_out:,} images that the index does not list.\n  {listing}", stacklevel=2)
