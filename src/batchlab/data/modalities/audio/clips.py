"""The source whose rows are spans or channels of recordings."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from batchlab.data.encoded import EncodedModality, EncodedSource, UnreadableError
from batchlab.data.files import FileParts, FileSource, Listing
from batchlab.data.modalities.audio.containers import header_length
from batchlab.data.modalities.audio.decoding import read_spans
from batchlab.data.modalities.audio.spans import Span, Unit
from batchlab.speech import RATE

SPAN = np.dtype([("start", "<f8"), ("stop", "<f8"), ("in_samples", "?"), ("channel", "<i4")])
"""With -1 for None."""


class ClipSource(FileParts):
    """`files` names a recording once for each of its `spans`."""

    def __init__(self, files: Listing, kind: EncodedModality, spans: Sequence[Span]) -> None:
        fields = ((s.start, _number(s.stop), s.unit == "samples", _number(s.channel)) for s in spans)
        super().__init__(files, kind, np.array(list(fields), SPAN))
        self._along: np.ndarray = np.zeros(0, int)
        self._decoded: dict[int, np.ndarray | UnreadableError] = {}

    @classmethod
    def of_channel(cls, source: FileSource, channel: int) -> "ClipSource":
        spans = [source.span(row) if isinstance(source, cls) else Span() for row in range(len(source))]
        chosen = cls(source.listing(), source.modality, [span.on(channel) for span in spans])
        chosen.columns = source.columns
        return chosen

    def span(self, row: int) -> Span:
        start, stop, in_samples, channel = self._parts[row].tolist()
        unit: Unit = "samples" if in_samples else "seconds"
        return Span(start, None if stop < 0 else stop, unit, None if channel < 0 else channel)

    def suffix(self, row: int) -> str:
        return self.span(row).suffix

    def content(self, row: int) -> Any:
        if not self.span(row).suffix:
            return self.path(row)
        if row not in self._decoded:
            rows = list({row, *self._along[self.file_numbers[self._along] == self.file_numbers[row]].tolist()})
            self._decoded.update(zip(rows, read_spans(self.path(row), list(map(self.span, rows))), strict=True))
        if isinstance(clip := self._decoded.pop(row), UnreadableError):
            raise clip
        return clip

    def reading(self, rows: np.ndarray) -> EncodedSource:
        source = copy.copy(self)
        source._along, source._decoded = np.unique(rows), {}
        return source

    def blocks(self, rows: np.ndarray, size: int) -> list[np.ndarray]:
        rows = rows[self.file_numbers[rows].argsort(kind="stable")]
        starts = np.flatnonzero(np.diff(self.file_numbers[rows], prepend=-1))
        return np.split(rows, starts[np.flatnonzero(np.diff(starts // size)) + 1]) if len(rows) else []

    def decoded_size(self, row: int) -> int:
        """From the header, as a compressed recording would have to be decoded up to the span."""
        if (header := header_length(self.path(row))) is None:
            return super().decoded_size(row)
        (start, stop), (frames, rate) = self.span(row).frames(header[1]), header
        return 2 * max(0, min(stop or frames, frames) - start) * RATE // rate


def _number(value: float | None) -> float:
    return -1 if value is None else value
