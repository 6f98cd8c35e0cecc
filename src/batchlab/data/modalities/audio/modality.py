"""The modality of audio files, which become int16 waveforms: whole for scoring, and crops for training."""

import io
import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, cast

import numpy as np
import soundfile
import soxr
import torch
from torch import nn

from batchlab.data.encoded import EncodedModality, EncodedSource, Listing, Packed, UnreadableError
from batchlab.data.files import FileSource
from batchlab.data.modalities.audio.clips import ClipsOrWaves, ClipSource
from batchlab.data.modalities.audio.decoding import (
    AUDIO_SUFFIXES,
    DECODERS,
    OTHER_AUDIO_SUFFIXES,
    is_silent,
    quantise,
    read_audio,
    read_packed,
    read_segment,
    segment,
)
from batchlab.data.modalities.audio.scoring import embed_clips, join_clips, split_clips
from batchlab.data.modalities.audio.settings import AudioReading, AudioScoring
from batchlab.data.modalities.audio.spans import Span
from batchlab.data.modalities.audio.vad import speech_in, vad_version
from batchlab.data.modality import Forward, NamedItem, register_modality
from batchlab.data.source import Inputs, Source, spread_indices
from batchlab.errors import UserError, first_few, number_in, whole_number
from batchlab.models.adapter import Adapter
from batchlab.models.mlp import MLP
from batchlab.speech import FEWEST_FRAMES, FULL_SCALE, RATE, SHORTEST_SECONDS, samples_in

PREVIEW_SECONDS = 4


@register_modality
@dataclass(frozen=True)
class Audio(EncodedModality):
    """Audio files, as mono at 16 kHz. A training crop is taken at a random place of its clip.

    Attributes:
        crop_frames: The length of a training crop, in frames of 10 ms.
        speeds: Each one makes a new training class of every speaker, since it changes the voice.
        vad: Keep only the speech of each clip.
        channel: The channel to take of the files that a trained model is given. It is not stored.
    """

    crop_frames: int = 200
    speeds: Sequence[float] = (1,)
    vad: bool = False
    channel: int | None = None

    name, noun, default_model = "audio", "clip", "tdnn"
    class_weight, backbone_lr_factor = 2, 0.1
    keys: ClassVar = {
        "dataset.channel": "audio files",
        "dataset.vad": "audio files",
        "evaluation.crops": "audio",
        "large_margin.crop_frames": "audio",
    }
    fixed_keys = ("crop_frames", "speeds", "vad")
    folder_dataset, reads_kaldi = "audio_folder", True
    suffixes, unread_suffixes, usual_suffix = AUDIO_SUFFIXES, OTHER_AUDIO_SUFFIXES, "wav"
    slow_suffixes = (".m4a", ".sph")

    def __post_init__(self) -> None:
        whole_number("crop_frames", self.crop_frames, FEWEST_FRAMES)
        if self.channel is not None:
            whole_number("channel", self.channel, 0)
        for speed in self.speeds:
            number_in("speeds", speed, 0.5, 2, example=1.1)
        if not self.speeds or len(set(self.variants)) < len(self.speeds):
            raise UserError(f"speeds={list(self.speeds)} must list different speeds, such as speeds=[0.9,1,1.1].")

    @property
    def recipe(self) -> str:
        return f"audio {RATE} {DECODERS}" + (f" silero-vad {vad_version()}" if self.vad else "")

    @property
    def variants(self) -> Sequence[str]:
        return ["" if speed == 1 else f"@{speed:g}" for speed in self.speeds]

    @property
    def crops_at_random(self) -> bool:
        return True

    @property
    def training_shape(self) -> tuple[int]:
        return (samples_in(self.crop_frames),)

    def decode(self, content: Path | Packed | np.ndarray) -> np.ndarray:
        content = read_packed(content) if isinstance(content, Packed) else content
        clip = read_audio(content) if isinstance(content, Path) else content
        return speech_in(clip) if self.vad else clip

    def decoded_bytes(self, source: EncodedSource, indices: np.ndarray) -> int:
        sample = []
        for place in spread_indices(len(indices), about=20):
            with suppress(UnreadableError):
                sample.append(source.decoded_size(indices[place]))
        return sum(sample) * len(indices) // max(1, len(sample))

    def is_silent(self, decoded: np.ndarray) -> bool:
        return is_silent(decoded.view(np.int16))

    def read(
        self, source: EncodedSource, indices: np.ndarray, variants: np.ndarray, draws: np.ndarray | None
    ) -> Inputs:
        if draws is None:
            source = source.reading(indices)
            return join_clips([read_clip(source, index) for index in indices.tolist()])
        places = zip(indices.tolist(), self._segment_lengths(variants), draws, strict=True)
        return self._resample_to_crops([read_clip_segment(source, *place) for place in places])

    def load(self, source: EncodedSource, index: int) -> torch.Tensor:
        return torch.from_numpy(read_clip(source, index) / np.float32(FULL_SCALE))

    def to_tensor(self, item: Any) -> torch.Tensor:
        wave = np.asarray(item).squeeze()
        if wave.ndim != 1 or wave.dtype.kind != "f" or not len(wave) or not np.isfinite(wave).all():
            raise UserError("dataset.transform must return a waveform: finite floats from -1 to 1, in one channel.")
        return torch.from_numpy(quantise(wave))

    def collate(self, items: list[torch.Tensor], variants: np.ndarray, draws: np.ndarray | None) -> Inputs:
        clips = [item.numpy() for item in items]
        if draws is None:
            return join_clips(clips)
        places = zip(clips, self._segment_lengths(variants), draws, strict=True)
        return self._resample_to_crops([segment(*place) for place in places])

    def source_of_parts(self, files: Listing, parts: Sequence[Span | None]) -> EncodedSource:
        return ClipSource(files, self, [span or Span() for span in parts])

    def configure(self, section: str, settings: Any) -> "Audio":
        self.check_keys(section, settings)
        if section == "dataset":
            return replace(self, vad=settings.vad)
        return replace(self, crop_frames=settings.crop_frames or self.crop_frames)

    def cut_items(self, source: Source, settings: AudioReading) -> Source:
        if not isinstance(settings.channel, int):
            return source
        if not isinstance(source, FileSource):
            raise UserError(f"dataset.channel={settings.channel} is for audio files. Use dataset.channel=null.")
        return ClipSource.of_channel(source, settings.channel) if len(source) else source

    def check_model(self, model: nn.Module, choice: str | None) -> None:
        super().check_model(model, choice)
        if isinstance(model, MLP):
            raise UserError(f"model={choice} does not take audio. Use model={self.default_model}.")
        if isinstance(model, Adapter) and model.backbone is None:
            raise UserError("Audio needs a backbone. Use model.weights=RUN, or model.backbone=openai/whisper-tiny.")

    def augment_folders(self, options: dict[str, Any]) -> dict[str, Path]:
        named = [name for name in ("noise_root", "rir_root") if isinstance(options.get(name), str)]
        return {name: Path(options[name]).expanduser().absolute() for name in named}

    def embed_batch(self, embed: Forward, batch: Inputs, settings: Any) -> torch.Tensor:
        return embed_clips(embed, split_clips(batch), settings, settings.batch_size)

    def describe_scoring(self, settings: AudioScoring) -> dict[str, Any]:
        if not settings.crops:
            return {"clips": "whole"}
        return {"score": "minus the mean distance", "crops": settings.crops, "crop_frames": settings.crop_frames}

    def measure(self, column: str, source: Source, indices: np.ndarray) -> np.ndarray | None:
        if column != "duration":
            return None
        return np.array([len(read_clip(cast(EncodedSource, source), index)) / RATE for index in indices.tolist()])

    def preview(self, batch: Inputs) -> tuple[str, bytes]:
        file = io.BytesIO()
        soundfile.write(file, split_clips(batch)[0][: PREVIEW_SECONDS * RATE], RATE, format="FLAC")
        return "audio/flac", file.getvalue()

    def store(self, example: torch.Tensor, transformed: bool) -> dict[str, Any]:
        return {"crop_frames": self.crop_frames} | ({"vad": True} if self.vad else {})

    @classmethod
    def restore(cls, stored: Mapping[str, Any], folder: Path, options: Mapping[str, Any]) -> "Audio":
        return cls(stored["crop_frames"], vad=stored.get("vad", False), channel=options["channel"])

    @classmethod
    def inherit(
        cls, stored: Mapping[str, Any], folder: Path, own: Mapping[str, Any], explicit: Collection[str]
    ) -> dict[str, Any]:
        keys = {"crop_frames": stored["crop_frames"], "vad": stored.get("vad", False)}
        return {name: value for name, value in keys.items() if name in own}

    def source_of(self, items: Sequence[NamedItem]) -> Source:
        return ClipsOrWaves([item.content for item in items], self, self.channel)

    def check_batch(self, batch: Inputs, names: Sequence[str]) -> None:
        """Refuse a silent clip, which would match any other silence."""
        if silent := [name for name, clip in zip(names, split_clips(batch), strict=True) if is_silent(clip)]:
            raise UserError(
                f"There is {'no speech' if self.vad else 'only silence'}, or less than {SHORTEST_SECONDS:g} s of "
                f"sound, in {first_few(silent)}, which tells of no speaker. Check the recording, or leave it out."
            )

    def export_examples(self, shape: Sequence[int], generator: torch.Generator) -> list[Inputs]:
        sizes = (2, RATE), (1, samples_in(FEWEST_FRAMES)), (3, 3 * RATE + 123)
        return [0.1 * torch.randn(size, generator=generator) for size in sizes]

    @property
    def export_axes(self) -> dict[int, str]:
        return {0: "batch", 1: "samples"}

    def keys_outside_graph(self, settings: AudioScoring) -> list[str]:
        return [key for key, value in {"dataset.vad": self.vad, "evaluation.crops": settings.crops}.items() if value]

    def _segment_lengths(self, variants: np.ndarray) -> list[int]:
        """Return the number of samples that make one crop at each variant's speed."""
        return [math.ceil(samples_in(self.crop_frames) * self.speeds[variant]) for variant in variants]

    def _resample_to_crops(self, segments: list[np.ndarray]) -> torch.Tensor:
        """Play each segment fast or slowly enough to last one crop."""
        length = samples_in(self.crop_frames)
        crops = np.empty((len(segments), length), np.int16)
        for crop, samples in zip(crops, segments, strict=True):
            if len(samples) != length:
                samples = quantise(soxr.resample(samples / np.float32(FULL_SCALE), len(samples), length, "MQ"))
            crop[:] = segment(samples, length, 0)
        return torch.from_numpy(crops)


def read_clip(source: EncodedSource, index: int) -> np.ndarray:
    """Return a whole clip as int16, from the cache if it is there."""
    return source.decode(index) if (cached := source.cached_bytes(index)) is None else cached.view(np.int16)


def read_clip_segment(source: EncodedSource, index: int, count: int, where: float) -> np.ndarray:
    """Return a `segment` of a clip. A file that is not in the cache is read only as far as it has to be."""
    if (cached := source.cached_bytes(index)) is not None:
        return segment(cached.view(np.int16), count, where)
    if isinstance(content := source.content(index), Path) and not cast(Audio, source.modality).vad:
        return read_segment(content, count, where)
    return segment(source.modality.decode(content), count, where)
