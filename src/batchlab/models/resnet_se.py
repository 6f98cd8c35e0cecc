"""The two ResNets of voxceleb_trainer (Chung et al., 2020; Kwon et al., 2021), with its tensor names."""

from collections.abc import Sequence

import torch
from torch import nn

from batchlab.errors import whole_number
from batchlab.models.log_mel import LogMel
from batchlab.models.speaker import SpeakerModel, keep_channels_last, mean_and_deviation

BLOCKS = (3, 4, 6, 3)
BF16_LANES = 32


class _SqueezeExcite(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.fc = nn.Sequential(nn.Linear(width, width // 8), nn.ReLU(), nn.Linear(width // 8, width), nn.Sigmoid())

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        """Return each channel's gain, [items, channels, 1, 1]."""
        if maps.dtype == torch.bfloat16 and maps.is_cpu and maps.shape[1] < BF16_LANES:
            # Two sums broadcast the gradient a row at a time. One pixel has too few channels to fill a SIMD vector.
            sums = maps.permute(0, 2, 3, 1).sum(dim=1).float().sum(dim=1)
        else:
            sums = maps.sum(dim=(2, 3), dtype=torch.float32 if maps.dtype == torch.float16 else None)
        # The gradient of a mean, like that of addcmul, takes further passes over the maps.
        return self.fc(sums / (maps.shape[2] * maps.shape[3]))[:, :, None, None]


class _Block(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(inputs, width, 3, stride, 1, bias=False), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = nn.Conv2d(width, width, 3, 1, 1, bias=False), nn.BatchNorm2d(width)
        self.se = _SqueezeExcite(width)
        self.downsample: nn.Module = nn.Identity()
        if stride != 1 or inputs != width:
            self.downsample = nn.Sequential(nn.Conv2d(inputs, width, 1, stride, bias=False), nn.BatchNorm2d(width))

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        change = self.bn2(self.conv2(self.bn1(self.conv1(maps).relu_())))
        return (change * self.se(change)).add_(self.downsample(maps)).relu_()


class _ResNetSE34(SpeakerModel):
    def __init__(self, front_end: LogMel, stem: nn.Conv2d, strides: Sequence[int]) -> None:
        super().__init__(front_end)
        self.conv1, self.bn1 = stem, nn.BatchNorm2d(stem.out_channels)
        stages, inputs = [], stem.out_channels
        for stage, (blocks, stride) in enumerate(zip(BLOCKS, strides, strict=True)):
            width = stem.out_channels << stage
            stages.append(
                nn.Sequential(_Block(inputs, width, stride), *(_Block(width, width, 1) for _ in range(blocks - 1)))
            )
            inputs = width
        self.layer1, self.layer2, self.layer3, self.layer4 = stages
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")

    def _stages(self, maps: torch.Tensor) -> torch.Tensor:
        return keep_channels_last(self.layer4(self.layer3(self.layer2(self.layer1(maps)))))


class ResNetSE34L(_ResNetSE34):
    """voxceleb_trainer's light speaker model: ResNet-34 at a quarter of its width, with self-attentive pooling."""

    def __init__(self, embedding_dim: int = 512, n_mels: int = 40) -> None:
        super().__init__(LogMel(n_mels), nn.Conv2d(1, 16, 7, (2, 1), 3, bias=False), strides=(1, 2, 2, 1))
        self.sap_linear = nn.Linear(128, 128)
        self.attention = nn.Parameter(nn.init.xavier_normal_(torch.empty(128, 1)))
        self.fc = nn.Linear(128, whole_number("embedding_dim", embedding_dim))

    def embed(self, bands: torch.Tensor) -> torch.Tensor:
        maps = self._stages(self.bn1(self.conv1(bands[:, None])).relu_())
        frames = maps.permute(0, 2, 3, 1).sum(dim=1) / maps.shape[2]  # [items, frames, channels]
        weights = (self.sap_linear(frames).tanh() @ self.attention).softmax(dim=1)
        return self.fc((frames * weights).sum(dim=1))


class ResNetSE34V2(_ResNetSE34):
    """voxceleb_trainer's stronger speaker model: ResNet-34 at half its width, with attentive statistics pooling."""

    def __init__(self, embedding_dim: int = 512, n_mels: int = 64) -> None:
        super().__init__(LogMel(n_mels, pre_emphasis=0.97), nn.Conv2d(1, 32, 3, 1, 1), strides=(1, 2, 2, 2))
        channels = 256 * -(-n_mels // 8)
        self.attention = nn.Sequential(
            nn.Conv1d(channels, 128, 1), nn.ReLU(), nn.BatchNorm1d(128), nn.Conv1d(128, channels, 1)
        )
        self.fc = nn.Linear(2 * channels, whole_number("embedding_dim", embedding_dim))

    def embed(self, bands: torch.Tensor) -> torch.Tensor:
        frames = self._stages(self.bn1(self.conv1(bands[:, None]).relu_())).flatten(1, 2)
        return self.fc(mean_and_deviation(frames, self.attention(frames)))
