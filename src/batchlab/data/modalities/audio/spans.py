"""Parts of recordings: a stretch of time, one channel, or both."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from batchlab.data.encoded import UnreadableError
from batchlab.data.modalities.audio.containers import Block, not_audio, read_blocks, seekable

Unit = Literal["seconds", "samples"]
OVERSHOOT = 0.5
"""The seconds by which a span may pass the end of its recording, as in Kaldi."""
SEEKS_EXACTLY = ("PCM", "FLOAT", "DOUBLE", "ULAW", "ALAW")


class Span(NamedTuple):
    """A part of a recording. A `stop` of None is its end, samples are at its own rate, and channels count from 0."""

    start: float = 0
    stop: float | None = None
    unit: Unit = "seconds"
    channel: int | None = None

    @property
    def suffix(self) -> str:
        """The text that follows the file's name in the item's name, such as `#1.5-3s`."""
        channel = "" if self.channel is None else f"#channel{self.channel}"
        if not self.start and self.stop is None:
            return channel
        stop = "" if self.stop is None else f"{self.stop:.12g}"
        return f"#{self.start:.12g}-{stop}{'s' * (self.unit == 'seconds')}{channel}"

    def on(self, channel: int | None) -> "Span":
        """Return the span on this channel, unless it names a channel of its own."""
        return self._replace(channel=channel) if self.channel is None else self

    def frames(self, rate: int) -> tuple[int, int | None]:
        scale = rate if self.unit == "seconds" else 1
        return round(self.start * scale), None if self.stop is None else round(self.stop * scale)


class Clip(NamedTuple):
    path: Path
    span: Span


def cut(path: Path, spans: Sequence[Span]) -> Iterator[tuple[int, list[Block] | UnreadableError]]:
    """Yield each span's index in `spans`, and what a file of its own would hold, at the recording's rate.

    A recording that can't be read by seeking is decoded in one pass, up to the end of its last span.
    """
    waiting: dict[int, list[Block]] = {place: [] for place in range(len(spans))}
    with seekable(path) as file:
        if file is not None and file.subtype.startswith(SEEKS_EXACTLY):
            for place, span in enumerate(spans):
                start, stop = span.frames(file.samplerate)
                file.seek(min(start, file.frames))
                block = file.read(-1 if stop is None else stop - start, "float32", always_2d=True)
                yield place, _check_span(path, span, [(block, file.samplerate)], file.frames, file.samplerate)
            return
    done, rate, bounds = 0, 0, np.zeros((0, 2))
    for block, own_rate in read_blocks(path):
        if not rate:
            rate, frames = own_rate, [span.frames(own_rate) for span in spans]
            bounds = np.array([(start, np.inf if stop is None else stop) for start, stop in frames])
        elif own_rate != rate:
            raise not_audio(path, "its rate changes, so it has to be encoded again before it is cut")
        for place in np.flatnonzero((bounds[:, 0] < done + len(block)) & (bounds[:, 1] > done)).tolist():
            first, last = (bounds[place] - done).clip(0, len(block)).astype(int)
            waiting[place].append((block[first:last], rate))
            if bounds[place, 1] <= done + len(block):
                yield place, _check_span(path, spans[place], waiting.pop(place), done + len(block), rate)
        if not waiting:
            return
        done += len(block)
    for place, blocks in waiting.items():
        yield place, _check_span(path, spans[place], blocks, done, rate or 1)


def _check_span(path: Path, span: Span, blocks: list[Block], length: int, rate: int) -> list[Block] | UnreadableError:
    start, stop = span.frames(rate)
    if start >= length or (stop or 0) > length + OVERSHOOT * rate:
        return not_audio(path, f"it ends at {length / rate:.2f} s, before the span does; check dataset.span_unit")
    if span.channel is None or not blocks:
        return blocks
    if span.channel >= (channels := min(block.shape[1] for block, _ in blocks)):
        return not_audio(path, f"channels count from 0, and it has {channels}")
    return [(block[:, span.channel, None], rate) for block, _ in blocks]
