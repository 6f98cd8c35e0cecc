"""A time-delay network: convolutions over time, with the mel bands as channels."""

from typing import cast

import torch
from torch import nn
from torch.nn import functional as F

from batchlab.errors import whole_number
from batchlab.models.log_mel import LogMel, Normalize
from batchlab.models.speaker import SpeakerModel, mean_and_deviation, time_delay_layer


class SmallTDNN(SpeakerModel):
    """Speaker model that is quick to train on a CPU: four time-delay layers, and statistics pooling."""

    def __init__(
        self, embedding_dim: int = 128, n_mels: int = 80, width: int = 192, normalize: Normalize = "mean"
    ) -> None:
        super().__init__(LogMel(n_mels, normalize))
        whole_number("width", width)
        self.layers = nn.Sequential(
            nn.BatchNorm1d(n_mels),
            time_delay_layer(n_mels, width, 5, stride=2),
            time_delay_layer(width, width, 3, stride=2),
            time_delay_layer(width, width, 3),
            time_delay_layer(width, 3 * width),
        )
        self.head = nn.Sequential(
            nn.BatchNorm1d(6 * width), nn.Linear(6 * width, whole_number("embedding_dim", embedding_dim))
        )

    def embed(self, bands: torch.Tensor) -> torch.Tensor:
        first, *layers = self.layers
        frames = _normalise_frames(first, bands.transpose(1, 2))
        for convolution, activation, norm in cast(list[nn.Sequential], layers):
            frames = _normalise_frames(norm, activation(_convolve(cast(nn.Conv1d, convolution), frames)))
        return self.head(mean_and_deviation(frames.transpose(1, 2)))


def _convolve(layer: nn.Conv1d, frames: torch.Tensor) -> torch.Tensor:
    """Apply `layer` to [items, frames, channels], a layout that is faster on CPUs and that only conv2d keeps."""
    geometry = (1, *layer.stride), (0, int(layer.padding[0])), (1, *layer.dilation)
    return (
        F.conv2d(frames.unsqueeze(1).permute(0, 3, 1, 2), layer.weight[:, :, None], layer.bias, *geometry)
        .squeeze(2)
        .transpose(1, 2)
    )


def _normalise_frames(norm: nn.Module, frames: torch.Tensor) -> torch.Tensor:
    return norm(frames.flatten(0, 1)).view(frames.shape)
