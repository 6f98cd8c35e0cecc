"""Decoding an audio file to 16-bit mono samples at 16 kHz."""

import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import numpy as np
import soxr

from batchlab.data.encoded import Packed, UnreadableError, unreadable
from batchlab.data.modalities.audio.containers import (
    MOST_HOURS,
    READERS,
    TOO_LONG,
    Block,
    not_audio,
    read_blocks,
    seekable,
)
from batchlab.data.modalities.audio.spans import Span, cut
from batchlab.speech import FULL_SCALE, RATE, SHORTEST_SECONDS

AUDIO_SUFFIXES = (".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".m4a", ".aif", ".aiff", ".sph")
OTHER_AUDIO_SUFFIXES = (".aac", ".wma", ".amr", ".3gp", ".webm", ".mp4", ".caf", ".wv1", ".wv2", ".shn")
DECODERS = f"{READERS} soxr {soxr.__version__}"
CANCELLED = 0.1
"""A mean of the channels with less than this share of their mean energy. Two unrelated channels leave a half."""
SILENT_RANGE = 16
"""The range of a silent clip, in steps of 16 bits: a peak of -72 dB, which is no more than dither."""


def read_audio(path: Path) -> np.ndarray:
    return _decode(path, partial(read_blocks, path))


def read_packed(content: Packed) -> np.ndarray:
    """Decode bytes through a temporary file, so that they get every check that a file does."""
    suffix = content.suffix if content.suffix.lower() in AUDIO_SUFFIXES else ""
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, f"clip{suffix}")).write_bytes(content.data)
        try:
            return _decode(path, partial(read_blocks, path), content.location)
        except UnreadableError as error:
            raise unreadable(content, "audio", error.cause) from error


def read_spans(path: Path, spans: Sequence[Span]) -> list[np.ndarray | UnreadableError]:
    """Return each span as `read_audio` would read a file that held it alone, or else its error."""
    clips: dict[int, np.ndarray | UnreadableError] = {}
    try:
        for place, blocks in cut(path, spans):
            try:
                clips[place] = _decode(path, blocks.copy) if isinstance(blocks, list) else blocks
            except UnreadableError as error:
                clips[place] = error
    except UnreadableError as error:
        clips = dict.fromkeys(range(len(spans)), error) | clips
    return [clips[place] for place in range(len(spans))]


def _decode(path: Path, blocks: Callable[[], Iterable[Block]], name: str | None = None) -> np.ndarray:
    """Return the mean of the channels, or the first alone where they cancel each other."""
    pieces, kept = _mono(path, blocks(), slice(None))
    if kept < CANCELLED:
        message = f"The channels of a clip are out of phase, and cancel. Only the first is used.\n  {name or path}"
        warnings.warn(message, stacklevel=2)
        pieces.clear()
        pieces, _ = _mono(path, blocks(), slice(1))
    if not pieces:
        raise not_audio(path, "it is empty")
    peak = max(float(np.abs(piece).max()) for piece in pieces)
    clip = np.empty(end := sum(map(len, pieces)), np.int16)
    while pieces:  # Each is freed as soon as it is converted.
        piece = pieces.pop()
        clip[end - len(piece) : end], end = quantise(piece, peak), end - len(piece)
    return clip


def read_segment(path: Path, count: int, where: float) -> np.ndarray:
    """Return `segment(read_audio(path), count, where)`, by seeking where that gives the very same samples."""
    with seekable(path) as file:
        # A lossy decoder's or a resampler's output depends on where it started, and the mix on the whole file.
        if file and (file.samplerate, file.channels, file.subtype[:3]) == (RATE, 1, "PCM") and file.frames >= count:
            file.seek(_start(file.frames, count, where))
            return quantise(file.read(count, "float32"))
    return segment(read_audio(path), count, where)


def segment(clip: np.ndarray, count: int, where: float) -> np.ndarray:
    """Return `count` samples, from the start if `where` is 0 to the end at nearly 1. A short clip is repeated."""
    if len(clip) < count:
        return np.resize(clip, count)
    start = _start(len(clip), count, where)
    return clip[start : start + count]


def quantise(wave: np.ndarray, peak: float | None = None) -> np.ndarray:
    """Convert floats from -1 to 1 to 16 bits. A louder wave is turned down, not clipped."""
    scaled = wave * np.float32(FULL_SCALE / max(1.0, float(np.abs(wave).max()) if peak is None else peak))
    return scaled.round().clip(max=FULL_SCALE - 1).astype(np.int16)


def is_silent(clip: np.ndarray) -> bool:
    """Return True for a clip that tells nothing of a speaker: it has no sound, or is too short to hold any."""
    return len(clip) < SHORTEST_SECONDS * RATE or int(clip.max()) - int(clip.min()) <= SILENT_RANGE


def _start(length: int, count: int, where: float) -> int:
    return int(where * (length - count + 1))


def _mono(path: Path, blocks: Iterable[Block], channels: slice) -> tuple[list[np.ndarray], float]:
    """Return the mean of these channels at 16 kHz, in pieces, and the share of their energy that it keeps."""
    seconds, energy, mixed_energy = 0.0, 0.0, 0.0

    def mixed() -> Iterator[tuple[np.ndarray, int]]:
        nonlocal seconds, energy, mixed_energy
        for block, rate in blocks:
            if (seconds := seconds + len(block) / rate) > MOST_HOURS * 3600 + 0.5:
                raise not_audio(path, TOO_LONG)
            if not np.isfinite(block := block[:, channels]).all():
                raise not_audio(path, "it holds NaN or infinity")
            wave = np.ascontiguousarray(block[:, 0] if block.shape[1] == 1 else block.mean(axis=1))
            if block.shape[1] > 1:  # By pairs, since many unrelated channels also leave little.
                energy += float(np.square(block, dtype=float).sum()) * 2 / block.shape[1] ** 2
                mixed_energy += float(np.square(wave, dtype=float).sum())
            yield wave, rate

    pieces = []
    for rate, waves in groupby(mixed(), itemgetter(1)):  # Files that were joined may differ in it.
        if rate == RATE:
            pieces += [wave for wave, _ in waves]
        else:
            resampler = soxr.ResampleStream(rate, RATE, 1)
            pieces += [resampler.resample_chunk(wave) for wave, _ in waves]
            pieces.append(resampler.resample_chunk(np.zeros(0, np.float32), last=True))
    return [piece for piece in pieces if len(piece)], mixed_energy / energy if energy else 1
