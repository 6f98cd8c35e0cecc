"""The source whose rows are spans or channels of recordings."""

import copy
import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from batchlab.data.audio.containers import header_length
from batchlab.data.audio.decoding import read_spans
from batchlab.data.audio.spans import Span, Unit
from batchlab.data.encoded import KEY_BYTES, EncodedSource, Media, UnreadableError
from batchlab.data.files import FileSource, Listing
from batchlab.data.listing import nfc
from batchlab.data.source import spread_rows
from batchlab.labels import encode
from batchlab.speech import RATE

FINGERPRINTED_BYTES = 1 << 20
SPAN = np.dtype([("start", "<f8"), ("stop", "<f8"), ("in_samples", "?"), ("channel", "<i4")])
"""With -1 for None."""


class ClipSource(FileSource):
    """`files` names a recording once for each of its `spans`."""

    def __init__(self, files: Listing, kind: Media, spans: Sequence[Span]) -> None:
        super().__init__(files, kind)
        fields = ((s.start, _number(s.stop), s.unit == "samples", _number(s.channel)) for s in spans)
        self._spans = np.array(list(fields), SPAN)
        self._recordings = encode([f"{root}/{name}" for root, names in files for name in names])[1]
        self._along: np.ndarray = np.zeros(0, int)
        self._decoded: dict[int, np.ndarray | UnreadableError] = {}

    @classmethod
    def of_channel(cls, source: FileSource, channel: int) -> "ClipSource":
        spans = [source.span(row) if isinstance(source, cls) else Span() for row in range(len(source))]
        chosen = cls(source.listing(), source.kind, [span.on(channel) for span in spans])
        chosen.columns = source.columns
        return chosen

    def span(self, row: int) -> Span:
        start, stop, in_samples, channel = self._spans[row].tolist()
        unit: Unit = "samples" if in_samples else "seconds"
        return Span(start, None if stop < 0 else stop, unit, None if channel < 0 else channel)

    def name(self, row: int) -> str:
        return super().name(row) + self.span(row).suffix

    def item_listing(self) -> Listing:
        names = map(self.name, range(len(self)))
        return [(root, list(islice(names, len(files)))) for root, files in self.listing()]

    def location(self, row: int) -> str:
        return super().location(row) + self.span(row).suffix

    def content(self, row: int) -> Any:
        if not self.span(row).suffix:
            return self.path(row)
        if row not in self._decoded:
            rows = list({row, *self._along[self._recordings[self._along] == self._recordings[row]].tolist()})
            self._decoded.update(zip(rows, read_spans(self.path(row), list(map(self.span, rows))), strict=True))
        if isinstance(clip := self._decoded.pop(row), UnreadableError):
            raise clip
        return clip

    def reading(self, rows: np.ndarray) -> EncodedSource:
        source = copy.copy(self)
        source._along, source._decoded = np.unique(rows), {}
        return source

    def blocks(self, rows: np.ndarray, size: int) -> list[np.ndarray]:
        rows = rows[self._recordings[rows].argsort(kind="stable")]
        starts = np.flatnonzero(np.diff(self._recordings[rows], prepend=-1))
        return np.split(rows, starts[np.flatnonzero(np.diff(starts // size)) + 1]) if len(rows) else []

    def decoded_size(self, row: int) -> int:
        """From the header, as a compressed recording would have to be decoded up to the span."""
        if (header := header_length(self.path(row))) is None:
            return super().decoded_size(row)
        (start, stop), (frames, rate) = self.span(row).frames(header[1]), header
        return 2 * max(0, min(stop or frames, frames) - start) * RATE // rate

    def keys(self, rows: np.ndarray) -> np.ndarray:
        pairs = zip(super().keys(rows).tolist(), self._spans[rows], strict=True)
        digests = [hashlib.blake2b(key + span.tobytes(), digest_size=KEY_BYTES).digest() for key, span in pairs]
        return np.array(digests, f"S{KEY_BYTES}")

    def fingerprint(self, rows: np.ndarray) -> bytes:
        digest = hashlib.sha256(ascii([nfc(self.name(row)) for row in rows.tolist()]).encode())
        digest.update(self._stamps["size"][rows].tobytes())
        for path in dict.fromkeys(self.path(rows[place]) for place in spread_rows(len(rows))):
            with suppress(OSError), path.open("rb") as file:
                digest.update(file.read(FINGERPRINTED_BYTES))
        return digest.digest()

    def whole_files(self, rows: np.ndarray) -> tuple[FileSource, np.ndarray]:
        firsts = np.unique(self._recordings[rows], return_index=True)[1]
        return FileSource(self.listing(), self.kind), rows[np.sort(firsts)]


def source_of(items: Listing, kind: Media, spans: Mapping[tuple[Path, str], Span]) -> FileSource:
    """An item with a span is named by its file and the span's suffix."""
    if not spans:
        return FileSource(items, kind)
    own = [[spans.get((root, name), Span()) for name in names] for root, names in items]
    files = [
        (root, [name.removesuffix(span.suffix) for name, span in zip(names, each, strict=True)])
        for (root, names), each in zip(items, own, strict=True)
    ]
    return ClipSource(files, kind, [span for each in own for span in each])


def _number(value: float | None) -> float:
    return -1 if value is None else value
