"""Time-delay networks: convolutions over time, with the mel bands as channels."""

import torch
from torch import nn

from batchlab.errors import UserError, whole_number
from batchlab.models.log_mel import LogMel, Normalize
from batchlab.models.speaker import SpeakerModel, mean_and_deviation

RES2_GROUPS = 8
BOTTLENECK = 128


def _layer(inputs: int, outputs: int, span: int = 1, dilation: int = 1, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv1d(inputs, outputs, span, stride, dilation * (span // 2), dilation)
    return nn.Sequential(convolution, nn.ReLU(inplace=True), nn.BatchNorm1d(outputs))


class SmallTDNN(SpeakerModel):
    """Four layers at a half and a quarter of the frame rate, and statistics pooling. Quick to train on a CPU."""

    def __init__(
        self, embedding_dim: int = 128, n_mels: int = 80, width: int = 192, normalize: Normalize = "mean"
    ) -> None:
        super().__init__(LogMel(n_mels, normalize))
        whole_number("width", width)
        self.layers = nn.Sequential(
            nn.BatchNorm1d(n_mels),
            _layer(n_mels, width, 5, stride=2),
            _layer(width, width, 3, stride=2),
            _layer(width, width, 3),
            _layer(width, 3 * width),
        )
        self.head = nn.Sequential(
            nn.BatchNorm1d(6 * width), nn.Linear(6 * width, whole_number("embedding_dim", embedding_dim))
        )

    def embed(self, bands: torch.Tensor) -> torch.Tensor:
        return self.head(mean_and_deviation(self.layers(bands)))


class _SERes2Block(nn.Module):
    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        group = width // RES2_GROUPS
        self.first, self.last = _layer(width, width), _layer(width, width)
        self.groups = nn.ModuleList(_layer(group, group, 3, dilation) for _ in range(RES2_GROUPS - 1))
        self.gains = nn.Sequential(nn.Linear(width, BOTTLENECK), nn.ReLU(), nn.Linear(BOTTLENECK, width), nn.Sigmoid())

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        *parts, untouched = self.first(frames).chunk(RES2_GROUPS, dim=1)
        done: list[torch.Tensor] = []
        for layer, part in zip(self.groups, parts, strict=True):  # Each group also sees the one before, and so further.
            done.append(layer(part + done[-1] if done else part))
        change = self.last(torch.cat([*done, untouched], dim=1))
        return torch.addcmul(frames, change, self.gains(change.mean(dim=2))[:, :, None])


class EcapaTDNN(SpeakerModel):
    """ECAPA-TDNN (Desplanques et al., 2020), in the sizes of WeSpeaker's form with global context."""

    def __init__(
        self, embedding_dim: int = 192, n_mels: int = 80, width: int = 512, normalize: Normalize = "mean"
    ) -> None:
        super().__init__(LogMel(n_mels, normalize))
        if whole_number("width", width) % RES2_GROUPS:
            raise UserError(f"width={width} must be a multiple of {RES2_GROUPS}, such as width=512.")
        pooled = min(3 * width, 1536)
        self.stem = _layer(n_mels, width, 5)
        self.blocks = nn.ModuleList(_SERes2Block(width, dilation) for dilation in (2, 3, 4))
        self.mix = nn.Conv1d(3 * width, pooled, 1)
        # The attention's first layer in two parts, so that the clip's statistics need not be copied to every frame.
        self.local, self.context = nn.Conv1d(pooled, BOTTLENECK, 1), nn.Linear(2 * pooled, BOTTLENECK, bias=False)
        self.attention = nn.Conv1d(BOTTLENECK, pooled, 1)
        self.head = nn.Sequential(
            nn.BatchNorm1d(2 * pooled), nn.Linear(2 * pooled, whole_number("embedding_dim", embedding_dim))
        )

    def embed(self, bands: torch.Tensor) -> torch.Tensor:
        levels = [self.stem(bands)]
        for block in self.blocks:
            levels.append(block(levels[-1]))
        frames = self.mix(torch.cat(levels[1:], dim=1)).relu_()
        hidden = self.local(frames) + self.context(mean_and_deviation(frames))[:, :, None]
        return self.head(mean_and_deviation(frames, self.attention(hidden.tanh())))
