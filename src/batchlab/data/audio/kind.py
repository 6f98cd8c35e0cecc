"""Sound files as int16 waveforms: whole for scoring, and as crops of one length for training."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import soxr
import torch

from batchlab.data.audio.decoding import (
    DECODERS,
    find_ffmpeg,
    needs_ffmpeg,
    quantised,
    read_sound,
    read_stretch,
    stretch,
)
from batchlab.data.corpus import Clips, spread_rows
from batchlab.data.files import FileSource, Listing, UnreadableError
from batchlab.errors import UserError, number_in, whole_number
from batchlab.speech import FEWEST_FRAMES, FULL_SCALE, RATE, samples_in


class AudioFiles(FileSource):
    """A training crop is taken at a random place of its clip.

    Args:
        crop_frames: Its length, in frames of 10 ms.
        speeds: Each one makes a new training class of every speaker, since it changes the voice.
    """

    audio = True

    def __init__(self, files: Listing, crop_frames: int = 200, speeds: Sequence[float] = (1,)) -> None:
        super().__init__(files)
        self.crop_frames = whole_number("crop_frames", crop_frames, FEWEST_FRAMES)
        self.crop = samples_in(self.crop_frames)
        self._speeds = [number_in("speeds", speed, 0.5, 2, example=1.1) for speed in speeds]
        self.variants = ["" if speed == 1 else f"@{speed:g}" for speed in self._speeds]
        if not speeds or len(set(self.variants)) < len(speeds):
            raise UserError(f"speeds={list(speeds)} must list different speeds, such as speeds=[0.9,1,1.1].")
        if m4a := next((root / name for root, names in files for name in names if needs_ffmpeg(name)), None):
            find_ffmpeg(m4a)

    @property
    def recipe(self) -> str:
        return f"audio {RATE} {DECODERS}"

    def decode(self, row: int) -> np.ndarray:
        return read_sound(self.path(row))

    def decoded_bytes(self, rows: np.ndarray) -> int:
        sample = []
        for place in spread_rows(len(rows), about=20):
            with suppress(UnreadableError):
                sample.append(self.decode(rows[place]).nbytes)
        return sum(sample) * len(rows) // max(1, len(sample))

    def clip(self, row: int) -> np.ndarray:
        return self.decode(row) if (kept := self._kept(row)) is None else kept

    def stretch(self, row: int, count: int, where: float) -> np.ndarray:
        kept = self._kept(row)
        return read_stretch(self.path(row), count, where) if kept is None else stretch(kept, count, where)

    def read(self, rows: np.ndarray, draws: np.ndarray | None = None) -> torch.Tensor | Clips:
        if draws is None:
            return Clips.of([self.clip(row) for row in rows.tolist()])
        places = zip((rows % len(self)).tolist(), self._needed(rows), draws, strict=True)
        return self._crops([self.stretch(*place) for place in places])

    def load(self, row: int) -> torch.Tensor:
        return torch.from_numpy(self.clip(row % len(self)) / np.float32(FULL_SCALE))

    def finish(self, item: Any) -> torch.Tensor:
        wave = np.asarray(item).squeeze()
        if wave.ndim != 1 or wave.dtype.kind != "f" or not len(wave) or not np.isfinite(wave).all():
            raise UserError("dataset.transform must return a waveform: finite floats from -1 to 1, in one channel.")
        return torch.from_numpy(quantised(wave))

    def collate(self, items: list[torch.Tensor], rows: np.ndarray, draws: np.ndarray | None) -> torch.Tensor | Clips:
        clips = [item.numpy() for item in items]
        if draws is None:
            return Clips.of(clips)
        return self._crops([stretch(*place) for place in zip(clips, self._needed(rows), draws, strict=True)])

    def _kept(self, row: int) -> np.ndarray | None:
        return None if (kept := self.kept(row)) is None else kept.view(np.int16)

    def _needed(self, rows: np.ndarray) -> list[int]:
        """The samples that make one crop at each row's speed."""
        return [math.ceil(self.crop * self._speeds[variant]) for variant in rows // len(self)]

    def _crops(self, stretches: list[np.ndarray]) -> torch.Tensor:
        """Each stretch played fast or slowly enough to last one crop."""
        crops = np.empty((len(stretches), self.crop), np.int16)
        for crop, part in zip(crops, stretches, strict=True):
            if len(part) != self.crop:
                part = quantised(soxr.resample(part / np.float32(FULL_SCALE), len(part), self.crop, "MQ"))
            crop[:] = stretch(part, self.crop, 0)
        return torch.from_numpy(crops)
