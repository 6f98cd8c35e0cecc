"""Noise, reverberation and SpecAugment on whole batches, as a pure function of seed, step and position."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.fft import next_fast_len

from batchlab.data.augment import copy_to_device
from batchlab.data.encoded import EncodedSource
from batchlab.data.files import FileSource
from batchlab.data.listing import existing_folder, list_files
from batchlab.data.modalities.audio.decoding import AUDIO_SUFFIXES
from batchlab.data.modalities.audio.modality import Audio, read_clip, read_clip_segment
from batchlab.data.source import Inputs
from batchlab.errors import UserError, number_in, whole_number
from batchlab.seeding import Purpose, stream
from batchlab.speech import FULL_SCALE
from batchlab.system.tensors import send_to_device

MUSAN_FOLDERS = {"music": "music", "babble": "speech", "noise": "noise"}
POWER_FLOOR = 1e-4
"""Added to every power, as in the published recipes, so that a silent stretch is not blown up."""


class AudioAugment:
    """Augmentation of audio. Each clip stays clean or gets one of four changes, and its spectrogram may be masked.

    Args:
        noise_root: A folder in MUSAN's layout, with `music`, `speech` and `noise` in it.
        rir_root: A folder of room responses, or one with `simulated_rirs` in it.
        music_snr: The lowest and the highest signal-to-noise ratio, in dB. For babble it is each voice's.
        babble_voices: The fewest and the most.
        time_mask: SpecAugment's widest mask, in frames.
        frequency_mask: The same in mel bands.
        masks: How many of each.
        cache: Puts a source's files into the decode cache.
    """

    modalities = ("audio",)

    def __init__(
        self,
        noise_root: str | Path | None = None,
        rir_root: str | Path | None = None,
        clean: float = 1,
        reverb: float = 0,
        music: float = 0,
        babble: float = 0,
        noise: float = 0,
        music_snr: Sequence[float] = (5, 15),
        babble_snr: Sequence[float] = (13, 20),
        noise_snr: Sequence[float] = (0, 15),
        babble_voices: Sequence[int] = (3, 7),
        time_mask: int = 0,
        frequency_mask: int = 0,
        masks: int = 1,
        seed: int = 0,
        cache: Callable[[EncodedSource], EncodedSource] | None = None,
    ) -> None:
        odds = {"clean": clean, "reverb": reverb, "music": music, "babble": babble, "noise": noise}
        self._odds = {kind: odd for kind, odd in odds.items() if number_in(kind, odd, 0, example=1)}
        if not self._odds:
            raise UserError("All the odds are 0. Give one above that, such as clean=1.")
        ranges = {"music": music_snr, "babble": babble_snr, "noise": noise_snr}
        self._snr = {kind: _range(f"{kind}_snr", bounds) for kind, bounds in ranges.items()}
        self._voices = [whole_number("babble_voices", count) for count in _range("babble_voices", babble_voices)]
        self._widest = [whole_number("frequency_mask", frequency_mask, 0), whole_number("time_mask", time_mask, 0)]
        self._masks, self._seed = whole_number("masks", masks), seed
        found = {kind: _recordings(kind, noise_root, rir_root) for kind in self._odds if kind != "clean"}
        self._recordings: dict[str, EncodedSource] = {
            kind: cache(files) if cache else files for kind, files in found.items()
        }

    @property
    def gives_masks(self) -> bool:
        return any(self._widest)

    def __call__(self, inputs: torch.Tensor, step: int, offset: int = 0) -> Inputs:
        """Return the augmented waves, and with SpecAugment also the masks, which the model's front end applies."""
        if self._recordings:
            inputs = self._add_noise_or_room(inputs, step, offset)
        if not self.gives_masks:
            return inputs
        # [items, masks, frequency or time, width or place]
        masks = stream(self._seed, Purpose.AUGMENT, step).random((offset + len(inputs), self._masks, 2, 2))[offset:]
        masks[..., 0] = np.floor(masks[..., 0] * np.add(self._widest, 1))
        return inputs, copy_to_device(inputs, masks)

    def _add_noise_or_room(self, waves: torch.Tensor, step: int, offset: int) -> torch.Tensor:
        count, length = waves.shape
        chances = np.array([*self._odds.values()]) / sum(self._odds.values())
        added, rooms = np.zeros((count, length), np.float32), {}
        for place in range(count):
            rng = stream(self._seed, Purpose.NOISE, step, offset + place)
            kind = list(self._odds)[rng.choice(len(chances), p=chances)]
            if kind == "reverb":
                rooms[place] = read_clip(self._recordings[kind], int(rng.integers(len(self._recordings[kind]))))
            elif kind != "clean":
                added[place] = self._noise(kind, length, rng)
        power = waves.square().mean(dim=1, keepdim=True) + POWER_FLOOR
        waves = waves + power.sqrt() * copy_to_device(waves, added)
        if rooms:
            places = send_to_device(waves.device, torch.tensor(list(rooms)))
            waves[places] = _reverberate(waves[places], list(rooms.values()))
        return waves

    def _noise(self, kind: str, length: int, rng: np.random.Generator) -> np.ndarray:
        """Return a stretch of noise at its level for a signal of power 1."""
        recordings, total = self._recordings[kind], np.zeros(length, np.float32)
        voices = int(rng.integers(self._voices[0], self._voices[1] + 1)) if kind == "babble" else 1
        for row in rng.choice(len(recordings), voices, replace=voices > len(recordings)).tolist():
            wave = read_clip_segment(recordings, row, length, rng.random()) / np.float32(FULL_SCALE)
            wanted = 10 ** (-rng.uniform(*self._snr[kind]) / 10)
            total += wave * np.float32(np.sqrt(wanted / (np.square(wave).mean() + POWER_FLOOR)))
        return total


def _reverberate(waves: torch.Tensor, rooms: list[np.ndarray]) -> torch.Tensor:
    """Convolve each wave with its room's response of energy 1, and cut it to its own length."""
    length = waves.shape[1]
    responses = np.zeros((len(rooms), min(length, max(map(len, rooms)))), np.float32)
    for response, room in zip(responses, rooms, strict=True):
        response[: len(room)] = room[:length] / max(1.0, np.sqrt(np.square(room, dtype=float).sum()))
    size = next_fast_len(length + responses.shape[1], real=True)
    spectra = torch.fft.rfft(waves, size) * torch.fft.rfft(copy_to_device(waves, responses), size)
    return torch.fft.irfft(spectra, size)[:, :length]


def _recordings(kind: str, noise_root: str | Path | None, rir_root: str | Path | None) -> FileSource:
    option, root = ("rir_root", rir_root) if kind == "reverb" else ("noise_root", noise_root)
    if root is None:
        source = "room responses (openslr.org/28)" if kind == "reverb" else "MUSAN (openslr.org/17)"
        raise UserError(f"There are no recordings for {kind}. Set {option}=FOLDER to {source}, or use {kind}=0.")
    folder = existing_folder(option, root)
    if kind != "reverb":
        folder /= MUSAN_FOLDERS[kind]
    elif (folder / "simulated_rirs").is_dir():  # Its neighbours hold noises too.
        folder /= "simulated_rirs"
    names = list_files(folder, AUDIO_SUFFIXES) if folder.is_dir() else []
    if not names:
        raise UserError(f"There is no audio file in {folder}. Check {option}={root}, or use {kind}=0.")
    return FileSource([(folder, names)], Audio())


def _range(name: str, bounds: Sequence[Any]) -> Sequence[Any]:
    if len(bounds) != 2 or not -np.inf < bounds[0] <= bounds[1] < np.inf:
        raise UserError(f"{name}={list(bounds)} must be [lowest,highest], such as {name}=[5,15].")
    return bounds
