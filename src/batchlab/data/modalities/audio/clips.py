"""The source whose items are spans or channels of recordings."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from batchlab.data.encoded import EncodedModality, EncodedSource, Listing, UnreadableError
from batchlab.data.files import FileParts, FileSource
from batchlab.data.modalities.audio.containers import header_length
from batchlab.data.modalities.audio.decoding import quantise, read_spans
from batchlab.data.modalities.audio.spans import Clip, Span, Unit
from batchlab.errors import UserError
from batchlab.speech import RATE

SPAN = np.dtype([("start", "<f8"), ("stop", "<f8"), ("in_samples", "?"), ("channel", "<i4")])
"""The stored form of a `Span`, with -1 for None."""


class ClipSource(FileParts):
    """Spans or channels of recordings. `files` names a recording once for each of its `spans`."""

    def __init__(self, files: Listing, modality: EncodedModality, spans: Sequence[Span]) -> None:
        fields = ((s.start, _number(s.stop), s.unit == "samples", _number(s.channel)) for s in spans)
        super().__init__(files, modality, np.array(list(fields), SPAN))
        self._along: np.ndarray = np.zeros(0, int)
        self._decoded: dict[int, np.ndarray | UnreadableError] = {}

    @classmethod
    def of_channel(cls, source: FileSource, channel: int) -> "ClipSource":
        spans = [source.span(index) if isinstance(source, cls) else Span() for index in range(len(source))]
        chosen = cls(source.listing(), source.modality, [span.on(channel) for span in spans])
        chosen.columns = source.columns
        return chosen

    def span(self, index: int) -> Span:
        start, stop, in_samples, channel = self._parts[index].tolist()
        unit: Unit = "samples" if in_samples else "seconds"
        return Span(start, None if stop < 0 else stop, unit, None if channel < 0 else channel)

    def suffix(self, index: int) -> str:
        return self.span(index).suffix

    def content(self, index: int) -> Any:
        if not self.span(index).suffix:
            return self.path(index)
        if index not in self._decoded:
            indices = list({index, *self._along[self.file_numbers[self._along] == self.file_numbers[index]].tolist()})
            self._decoded.update(zip(indices, read_spans(self.path(index), list(map(self.span, indices))), strict=True))
        if isinstance(clip := self._decoded.pop(index), UnreadableError):
            raise clip
        return clip

    def reading(self, indices: np.ndarray) -> EncodedSource:
        source = copy.copy(self)
        source._along, source._decoded = np.unique(indices), {}
        return source

    def blocks(self, indices: np.ndarray, size: int) -> list[np.ndarray]:
        indices = indices[self.file_numbers[indices].argsort(kind="stable")]
        starts = np.flatnonzero(np.diff(self.file_numbers[indices], prepend=-1))
        return np.split(indices, starts[np.flatnonzero(np.diff(starts // size)) + 1]) if len(indices) else []

    def decoded_size(self, index: int) -> int:
        """Estimate a span's bytes from the header, as a compressed recording would have to be decoded up to it."""
        if (header := header_length(self.path(index))) is None:
            return super().decoded_size(index)
        (start, stop), (frames, rate) = self.span(index).frames(header[1]), header
        return 2 * max(0, min(stop or frames, frames) - start) * RATE // rate


class ClipsOrWaves(ClipSource):
    """The paths, Kaldi utterances and waveforms that a user gives to a trained model."""

    def __init__(self, contents: list[Any], modality: EncodedModality, channel: int | None) -> None:
        clips = [Clip(content, Span()) if isinstance(content, Path) else content for content in contents]
        names = [str(clip.path) if isinstance(clip, Clip) else "" for clip in clips]
        spans = [clip.span.on(channel) if isinstance(clip, Clip) else Span() for clip in clips]
        super().__init__([(Path(), names)], modality, spans)
        self._clips = clips

    def content(self, index: int) -> Any:
        if isinstance(self._clips[index], Clip):
            return super().content(index)
        wave = np.asarray(self._clips[index])
        if wave.ndim != 1 or len(wave) <= 2 or not (wave.dtype == np.int16 or wave.dtype.kind == "f"):
            raise UserError(f"Item {index} is not a waveform. Give one channel at 16 kHz, as floats or int16.")
        if not np.isfinite(wave).all():
            raise UserError(f"Item {index} holds NaN or infinity. Fill those values in, or leave it out.")
        return wave if wave.dtype == np.int16 else quantise(wave.astype(np.float32))


def _number(value: float | None) -> float:
    return -1 if value is None else value
