"""Log mel energies, as voxceleb_trainer, Kaldi and SpeechBrain each compute them."""

from typing import Literal

import torch
from torch.nn import functional as F

from batchlab.errors import number_in, one_of, whole_number
from batchlab.models.front_end import FrontEnd
from batchlab.speech import FULL_SCALE, HOP, RATE, WINDOW

FFT = 512
PRE_EMPHASIS = 0.97
Normalize = Literal["instance", "mean", "level"]


class LogMel(FrontEnd):
    """The log mel features of voxceleb_trainer.

    Args:
        normalize: `instance` gives each band mean 0 and variance 1 over the clip, and `mean` gives it only mean 0. Both
            remove the frequency response of the microphone, and with it that of the voice. `level` removes only the
            loudness.
    """

    def __init__(self, n_mels: int, normalize: Normalize = "instance", pre_emphasis: float = 0) -> None:
        super().__init__(torch.hamming_window(WINDOW), _triangles(_bins(FFT), _hertz(_corners(n_mels))))
        one_of("normalize", normalize, ("instance", "mean", "level"))
        self.normalize, self.pre_emphasis = normalize, pre_emphasis

    def _features(self, waves: torch.Tensor) -> torch.Tensor:
        if self.pre_emphasis:
            waves = waves - self.pre_emphasis * torch.cat([waves[:, 1:2], waves[:, :-1]], dim=1)
        bands = self._energies(waves).add(1e-6).log()
        if self.normalize == "instance":
            return F.instance_norm(bands)
        return bands - bands.mean(dim=2 if self.normalize == "mean" else (1, 2), keepdim=True)


class KaldiFbank(FrontEnd):
    """Kaldi's filter banks with a Hamming window and each band's mean removed, as WeSpeaker uses them.

    Args:
        dither: The standard deviation of the noise added to each frame in training, in 16-bit steps.
    """

    def __init__(self, n_mels: int, dither: float = 1.0) -> None:
        filters = _triangles(_mel(_bins(FFT)), _corners(n_mels, lowest=20))
        super().__init__(torch.hamming_window(WINDOW, periodic=False), filters)
        self.dither = number_in("dither", dither, 0, example=1)

    def _features(self, waves: torch.Tensor) -> torch.Tensor:
        bands = self._energies(waves * FULL_SCALE).clamp(min=torch.finfo(torch.float32).eps).log()
        return bands - bands.mean(dim=2, keepdim=True)

    def _spectra(self, waves: torch.Tensor) -> torch.Tensor:
        frames = waves.unfold(1, WINDOW, HOP)
        dithers = self.training and self.dither
        return self._transform_frames(frames + self.dither * torch.randn_like(frames) if dithers else frames)

    def _impulse_spectra(self) -> torch.Tensor:
        return self._transform_frames(torch.eye(WINDOW, dtype=torch.float64))

    def _pad(self, waves: torch.Tensor) -> torch.Tensor:
        return waves

    def _transform_frames(self, frames: torch.Tensor) -> torch.Tensor:
        frames = frames - frames.mean(dim=-1, keepdim=True)
        frames = frames - PRE_EMPHASIS * torch.cat([frames[..., :1], frames[..., :-1]], dim=-1)
        return torch.fft.rfft(frames * self.window, FFT)


class SpeechBrainFbank(FrontEnd):
    """SpeechBrain's symmetric filter banks, in decibels down to 80 below the peak, with each band's mean removed."""

    padding = "constant"

    def __init__(self, n_mels: int) -> None:
        corners = _hertz(_corners(n_mels))
        filters = (1 - (_bins(WINDOW) - corners[1:-1]).abs() / corners.diff()[:-1]).clamp(min=0)
        super().__init__(torch.hamming_window(WINDOW), filters)

    def _features(self, waves: torch.Tensor) -> torch.Tensor:
        bands = 10 * self._energies(waves).clamp(min=1e-10).log10()
        bands = bands.maximum(bands.amax(dim=(1, 2), keepdim=True) - 80)
        return bands - bands.mean(dim=2, keepdim=True)


def _mel(hertz: torch.Tensor) -> torch.Tensor:
    """Convert Hz to HTK's mel scale."""
    return 2595 * (1 + hertz / 700).log10()


def _hertz(mel: torch.Tensor) -> torch.Tensor:
    return 700 * (10 ** (mel / 2595) - 1)


def _bins(fft: int) -> torch.Tensor:
    """Return the frequencies of the FFT's bins in Hz, [bins, 1]."""
    return torch.linspace(0, RATE / 2, fft // 2 + 1, dtype=torch.float64)[:, None]


def _corners(n_mels: int, lowest: float = 0) -> torch.Tensor:
    """Return the corners of all the filters in mel, evenly spaced up to half the sample rate."""
    number_in("n_mels", whole_number("n_mels", n_mels), 8, 112, example=40)  # With more, some would be empty.
    low, high = _mel(torch.tensor([lowest, RATE / 2], dtype=torch.float64)).tolist()
    return torch.linspace(low, high, n_mels + 2, dtype=torch.float64)


def _triangles(bins: torch.Tensor, corners: torch.Tensor) -> torch.Tensor:
    """Return triangular filters of height 1, [bins, mels]."""
    rising, falling = (bins - corners[:-2]) / corners.diff()[:-1], (corners[2:] - bins) / corners.diff()[1:]
    return rising.minimum(falling).clamp(min=0)
