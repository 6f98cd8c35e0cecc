"""Audio as int16 waveforms: whole for scoring, and as crops of one length for training."""

import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import numpy as np
import soxr
import torch

from batchlab.data.encoded import EncodedModality, EncodedSource, Packed, UnreadableError
from batchlab.data.modalities.audio.decoding import (
    AUDIO_SUFFIXES,
    DECODERS,
    OTHER_AUDIO_SUFFIXES,
    is_silent,
    quantised,
    read_audio,
    read_packed,
    read_segment,
    segment,
)
from batchlab.data.modalities.audio.vad import speech_in, vad_version
from batchlab.data.source import Clips, spread_rows
from batchlab.errors import UserError, number_in, whole_number
from batchlab.speech import FEWEST_FRAMES, FULL_SCALE, RATE, samples_in


class Audio(EncodedModality):
    """A training crop is taken at a random place of its clip.

    Args:
        crop_frames: Its length, in frames of 10 ms.
        speeds: Each one makes a new training class of every speaker, since it changes the voice.
        vad: Keep only the speech of each clip.
    """

    name, noun = "audio", "clip"
    suffixes, unread_suffixes, usual_suffix = AUDIO_SUFFIXES, OTHER_AUDIO_SUFFIXES, "wav"
    slow_suffixes = (".m4a", ".sph")

    def __init__(self, crop_frames: int = 200, speeds: Sequence[float] = (1,), vad: bool = False) -> None:
        self.vad = vad
        self._crop_frames = whole_number("crop_frames", crop_frames, FEWEST_FRAMES)
        self._crop_samples = samples_in(self._crop_frames)
        self.training_shape = (self._crop_samples,)
        self._speeds = [number_in("speeds", speed, 0.5, 2, example=1.1) for speed in speeds]
        self.variants = ["" if speed == 1 else f"@{speed:g}" for speed in self._speeds]
        if not speeds or len(set(self.variants)) < len(speeds):
            raise UserError(f"speeds={list(speeds)} must list different speeds, such as speeds=[0.9,1,1.1].")

    @property
    def recipe(self) -> str:
        return f"audio {RATE} {DECODERS}" + (f" silero-vad {vad_version()}" if self.vad else "")

    @property
    def preprocessing(self) -> dict[str, Any]:
        return {"crop_frames": self._crop_frames} | ({"vad": True} if self.vad else {})

    def cropped_to(self, crop_frames: int) -> "Audio":
        """It decodes as this one does, so the two share what is cached."""
        return Audio(crop_frames, self._speeds, self.vad)

    def with_vad(self) -> "Audio":
        return Audio(self._crop_frames, self._speeds, vad=True)

    def is_silent(self, decoded: np.ndarray) -> bool:
        return is_silent(decoded.view(np.int16))

    def decode(self, content: Path | Packed | np.ndarray) -> np.ndarray:
        content = read_packed(content) if isinstance(content, Packed) else content
        clip = read_audio(content) if isinstance(content, Path) else content
        return speech_in(clip) if self.vad else clip

    def decoded_bytes(self, source: EncodedSource, rows: np.ndarray) -> int:
        sample = []
        for place in spread_rows(len(rows), about=20):
            with suppress(UnreadableError):
                sample.append(source.decoded_size(rows[place]))
        return sum(sample) * len(rows) // max(1, len(sample))

    def read(
        self, source: EncodedSource, rows: np.ndarray, variants: np.ndarray, draws: np.ndarray | None
    ) -> torch.Tensor | Clips:
        if draws is None:
            source = source.reading(rows)
            return Clips.of([clip_of(source, row) for row in rows.tolist()])
        places = zip(rows.tolist(), self._lengths(variants), draws, strict=True)
        return self._crops([segment_of(source, *place) for place in places])

    def load(self, source: EncodedSource, row: int) -> torch.Tensor:
        return torch.from_numpy(clip_of(source, row) / np.float32(FULL_SCALE))

    def to_tensor(self, item: Any) -> torch.Tensor:
        wave = np.asarray(item).squeeze()
        if wave.ndim != 1 or wave.dtype.kind != "f" or not len(wave) or not np.isfinite(wave).all():
            raise UserError("dataset.transform must return a waveform: finite floats from -1 to 1, in one channel.")
        return torch.from_numpy(quantised(wave))

    def collate(
        self, items: list[torch.Tensor], variants: np.ndarray, draws: np.ndarray | None
    ) -> torch.Tensor | Clips:
        clips = [item.numpy() for item in items]
        if draws is None:
            return Clips.of(clips)
        return self._crops([segment(*place) for place in zip(clips, self._lengths(variants), draws, strict=True)])

    def _lengths(self, variants: np.ndarray) -> list[int]:
        """The samples that make one crop at each variant's speed."""
        return [math.ceil(self._crop_samples * self._speeds[variant]) for variant in variants]

    def _crops(self, segments: list[np.ndarray]) -> torch.Tensor:
        """Each segment played fast or slowly enough to last one crop."""
        length = self._crop_samples
        crops = np.empty((len(segments), length), np.int16)
        for crop, samples in zip(crops, segments, strict=True):
            if len(samples) != length:
                samples = quantised(soxr.resample(samples / np.float32(FULL_SCALE), len(samples), length, "MQ"))
            crop[:] = segment(samples, length, 0)
        return torch.from_numpy(crops)


def clip_of(source: EncodedSource, row: int) -> np.ndarray:
    return source.decode(row) if (cached := source.cached_bytes(row)) is None else cached.view(np.int16)


def segment_of(source: EncodedSource, row: int, count: int, where: float) -> np.ndarray:
    """See `segment`. A file that is not in the cache is read only as far as it has to be."""
    if (cached := source.cached_bytes(row)) is not None:
        return segment(cached.view(np.int16), count, where)
    if isinstance(content := source.content(row), Path) and not cast(Audio, source.modality).vad:
        return read_segment(content, count, where)
    return segment(source.modality.decode(content), count, where)
