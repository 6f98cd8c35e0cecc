"""The base class, layers and pooling that the speaker models share."""

from abc import ABC, abstractmethod
from typing import Any, Literal

import torch
from torch import nn

from batchlab.models.front_end import FrontEnd

Tensors = dict[str, torch.Tensor]


class SpeakerModel(nn.Module, ABC):
    """Base class of the models that map 16 kHz waveforms [items, samples], of any one length, to embeddings."""

    modalities = ("audio",)

    def __init__(self, front_end: FrontEnd) -> None:
        super().__init__()
        self.front_end = front_end

    def forward(self, waves: torch.Tensor, masks: torch.Tensor | None = None) -> torch.Tensor:
        return self.embed(self.front_end(waves, masks))

    @abstractmethod
    def embed(self, bands: torch.Tensor) -> torch.Tensor:
        """Compute embeddings from features [items, mels, frames]."""

    def converted(self, checkpoint: Tensors) -> Tensors:
        """Convert a checkpoint of the model's original toolkit to this model's tensors. Our own pass unchanged."""
        return checkpoint


def keep_channels_last(maps: torch.Tensor) -> torch.Tensor:
    """Keep the gradient of `maps` channels-last. Pooling would make it channels-first, and slow the layers below."""
    if torch.compiler.is_compiling() or not maps.is_contiguous(memory_format=torch.channels_last):
        return maps
    return _ChannelsLastGradient.apply(maps)


class _ChannelsLastGradient(torch.autograd.Function):
    @staticmethod
    def forward(_: Any, maps: torch.Tensor) -> torch.Tensor:
        return maps.view_as(maps)

    @staticmethod
    def backward(_: Any, gradient: torch.Tensor) -> torch.Tensor:
        return gradient.contiguous(memory_format=torch.channels_last)


def mean_and_deviation(
    frames: torch.Tensor, attention: torch.Tensor | None = None, floor: float = 1e-5
) -> torch.Tensor:
    """Pool [items, channels, frames] over time into means and standard deviations, [items, 2 * channels].

    Args:
        attention: Logits whose softmax over time weights the frames.
        floor: The smallest variance.
    """
    frames = frames.float()  # A variance is a difference of near numbers, which 16 bits would lose.
    if attention is None:
        mean, square = frames.mean(dim=2), frames.square().mean(dim=2)
    else:
        weighted = frames * attention.float().softmax(dim=2)
        mean, square = weighted.sum(dim=2), (weighted * frames).sum(dim=2)
    return torch.cat([mean, (square - mean.square()).clamp(min=floor).sqrt()], dim=1)


def mean_and_sample_deviation(frames: torch.Tensor) -> torch.Tensor:
    """Pool over time into means and standard deviations with Bessel's correction, as WeSpeaker does."""
    frames = frames.float()
    return torch.cat([frames.mean(dim=2), (frames.var(dim=2) + 1e-7).sqrt()], dim=1)


def time_delay_layer(
    inputs: int, outputs: int, span: int = 1, dilation: int = 1, stride: int = 1, reflect: bool = False
) -> nn.Sequential:
    padding: Literal["reflect", "zeros"] = "reflect" if reflect else "zeros"
    convolution = nn.Conv1d(inputs, outputs, span, stride, dilation * (span // 2), dilation, padding_mode=padding)
    return nn.Sequential(convolution, nn.ReLU(inplace=True), nn.BatchNorm1d(outputs))
