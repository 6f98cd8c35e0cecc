"""The front end of the speaker models."""

import math
from typing import Literal

import torch
from torch import nn
from torch.nn import functional as F

from batchlab.errors import number_in, one_of, whole_number
from batchlab.speech import HOP, RATE, WINDOW

FFT = 512
Normalize = Literal["instance", "mean", "level"]


class LogMel(nn.Module):
    """Waveforms [items, samples] to log mel energies [items, mels, frames], always in fp32.

    Args:
        normalize: `instance` gives each band mean 0 and variance 1 over the clip, and `mean` only the mean. Both take
            out the colour of the microphone, and with it that of the voice. `level` takes out only the loudness.
    """

    window: torch.Tensor
    filters: torch.Tensor
    basis: torch.Tensor | None

    def __init__(self, n_mels: int, normalize: Normalize = "instance", pre_emphasis: float = 0) -> None:
        super().__init__()
        number_in("n_mels", whole_number("n_mels", n_mels), 8, 112, example=40)  # With more, some would be empty.
        one_of("normalize", normalize, ("instance", "mean", "level"))
        self.normalize, self.pre_emphasis = normalize, pre_emphasis
        self.register_buffer("window", torch.hamming_window(WINDOW), persistent=False)
        self.register_buffer("filters", _mel_filters(n_mels), persistent=False)
        self.register_buffer("basis", None, persistent=False)

    def use_convolution(self) -> None:
        """The same transform without complex numbers, which few of ONNX's runtimes have."""
        window = F.pad(self.window.double(), [(FFT - WINDOW) // 2] * 2)
        self.basis = torch.view_as_real(torch.fft.rfft(window.diag())).flatten(1).T[:, None].float().contiguous()

    def forward(self, waves: torch.Tensor, masks: torch.Tensor | None = None) -> torch.Tensor:
        """`masks` is SpecAugment's [items, masks, frequency or time, width in cells or place from 0 to 1]."""
        with torch.autocast(waves.device.type, enabled=False):
            waves = waves.float()
            if self.pre_emphasis:
                waves = waves - self.pre_emphasis * torch.cat([waves[:, 1:2], waves[:, :-1]], dim=1)
            bands = self._energies(waves).add(1e-6).log()
            if self.normalize == "instance":
                bands = F.instance_norm(bands)
            else:
                bands = bands - bands.mean(dim=2 if self.normalize == "mean" else (1, 2), keepdim=True)
        if masks is None:
            return bands
        masked = (
            _covered(masks[:, :, 0], bands.shape[1])[:, :, None] | _covered(masks[:, :, 1], bands.shape[2])[:, None]
        )
        return bands.masked_fill(masked, 0)

    def _energies(self, waves: torch.Tensor) -> torch.Tensor:
        """[items, mels, frames]. Real and imaginary parts are squared side by side, and the filters sum them."""
        if self.basis is not None:
            spectra = F.conv1d(F.pad(waves[:, None], [FFT // 2] * 2, "reflect"), self.basis, stride=HOP)
            return F.conv1d(spectra.square(), self.filters.T[:, :, None])
        spectra = torch.stft(waves, FFT, HOP, WINDOW, self.window, return_complex=True).mT
        return (torch.view_as_real(spectra).square().flatten(2) @ self.filters).mT


def _mel_filters(count: int) -> torch.Tensor:
    """[2 * bins, mels]: triangles of height 1, evenly spaced on HTK's scale from 0 Hz to half the rate."""
    top = 2595 * math.log10(1 + RATE / 2 / 700)
    corners = 700 * (10 ** (torch.linspace(0, top, count + 2, dtype=torch.float64) / 2595) - 1)
    hertz = torch.linspace(0, RATE / 2, FFT // 2 + 1, dtype=torch.float64)[:, None]
    rising, falling = (hertz - corners[:-2]) / corners.diff()[:-1], (corners[2:] - hertz) / corners.diff()[1:]
    return rising.minimum(falling).clamp(min=0).float().repeat_interleave(2, dim=0)


def _covered(masks: torch.Tensor, size: int) -> torch.Tensor:
    """[items, size], from [items, masks, width or place]."""
    width = masks[:, :, :1].clamp(max=size)
    start, cells = (masks[:, :, 1:] * (size - width + 1)).floor(), torch.arange(size, device=masks.device)
    return ((cells >= start) & (cells < start + width)).any(dim=1)
