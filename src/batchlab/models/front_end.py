"""The base class of the transforms from waveforms to a speaker model's features."""

from abc import ABC, abstractmethod

import torch
from torch import nn
from torch.nn import functional as F

from batchlab.speech import HOP, WINDOW


class FrontEnd(nn.Module, ABC):
    """A transform from waveforms [items, samples] to features [items, mels, frames], always in fp32.

    Args:
        window: The analysis window, of `WINDOW` samples.
        filters: The mel filters, [bins, mels], over the bins of an FFT from 0 Hz to half the sample rate.
    """

    window: torch.Tensor
    filters: torch.Tensor
    basis: torch.Tensor | None
    padding = "reflect"
    """The mode of the padding that centres the frames, which is half an FFT at each end."""

    def __init__(self, window: torch.Tensor, filters: torch.Tensor) -> None:
        super().__init__()
        self.fft = 2 * (len(filters) - 1)
        self.register_buffer("window", window, persistent=False)
        # Real and imaginary parts are squared side by side, and the filters sum them.
        self.register_buffer("filters", filters.float().repeat_interleave(2, dim=0), persistent=False)
        self.register_buffer("basis", None, persistent=False)

    def forward(self, waves: torch.Tensor, masks: torch.Tensor | None = None) -> torch.Tensor:
        """Compute the features, and zero the cells under any SpecAugment `masks`.

        `masks` is [items, masks, frequency or time, width in cells or position from 0 to 1].
        """
        with torch.autocast(waves.device.type, enabled=False):
            bands = self._features(waves.float())
        if masks is None:
            return bands
        masked = (
            _mask_cells(masks[:, :, 0], bands.shape[1])[:, :, None]
            | _mask_cells(masks[:, :, 1], bands.shape[2])[:, None]
        )
        return bands.masked_fill(masked, 0)

    def use_convolution(self) -> None:
        """Switch to an equivalent transform without complex numbers, which few ONNX runtimes support."""
        self.basis = torch.view_as_real(self._impulse_spectra()).flatten(1).T[:, None].float().contiguous()

    @abstractmethod
    def _features(self, waves: torch.Tensor) -> torch.Tensor: ...

    def _energies(self, waves: torch.Tensor) -> torch.Tensor:
        """Return the mel energies, [items, mels, frames]."""
        if self.basis is None:
            return (torch.view_as_real(self._spectra(waves)).square().flatten(2) @ self.filters).transpose(1, 2)
        spectra = F.conv1d(self._pad(waves[:, None]), self.basis, stride=HOP)
        return F.conv1d(spectra.square(), self.filters.T[:, :, None])

    def _spectra(self, waves: torch.Tensor) -> torch.Tensor:
        """Return the complex spectra, [items, frames, bins]."""
        return torch.stft(
            waves, self.fft, HOP, WINDOW, self.window, pad_mode=self.padding, return_complex=True
        ).transpose(1, 2)

    def _impulse_spectra(self) -> torch.Tensor:
        """Return each sample's contribution to its frame's spectrum, [samples, bins]."""
        return torch.fft.rfft(F.pad(self.window.double(), [(self.fft - WINDOW) // 2] * 2).diag())

    def _pad(self, waves: torch.Tensor) -> torch.Tensor:
        return F.pad(waves, [self.fft // 2] * 2, self.padding)


def _mask_cells(masks: torch.Tensor, size: int) -> torch.Tensor:
    """Return the masked cells [items, size] along one axis, from [items, masks, width or position]."""
    width = masks[:, :, :1].clamp(max=size)
    start, cells = (masks[:, :, 1:] * (size - width + 1)).floor(), torch.arange(size, device=masks.device)
    return ((cells >= start) & (cells < start + width)).any(dim=1)
