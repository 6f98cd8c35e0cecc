"""What the speaker models share."""

from abc import ABC, abstractmethod

import torch
from torch import nn

from batchlab.models.log_mel import LogMel


class SpeakerModel(nn.Module, ABC):
    """Waveforms [items, samples] at 16 kHz, of any one length, to embeddings."""

    def __init__(self, front_end: LogMel) -> None:
        super().__init__()
        self.front_end = front_end

    def forward(self, waves: torch.Tensor, masks: torch.Tensor | None = None) -> torch.Tensor:
        return self.embed(self.front_end(waves, masks))

    @abstractmethod
    def embed(self, bands: torch.Tensor) -> torch.Tensor:
        """From [items, mels, frames]."""


def mean_and_deviation(frames: torch.Tensor, attention: torch.Tensor | None = None) -> torch.Tensor:
    """[items, 2 * channels] over the time of [items, channels, frames], weighted by the softmax of `attention`."""
    frames = frames.float()  # A variance is a difference of near numbers, which 16 bits would lose.
    if attention is None:
        mean, square = frames.mean(dim=2), frames.square().mean(dim=2)
    else:
        weighted = frames * attention.float().softmax(dim=2)
        mean, square = weighted.sum(dim=2), (weighted * frames).sum(dim=2)
    return torch.cat([mean, (square - mean.square()).clamp(min=1e-5).sqrt()], dim=1)
