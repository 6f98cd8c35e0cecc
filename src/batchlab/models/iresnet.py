"""insightface's improved ResNet (Duta et al., 2020), with the tensor names of its `model.pt`."""

import math
from collections.abc import Sequence
from typing import Literal

import torch
from torch import nn

from batchlab.errors import number_in, one_of, whole_number
from batchlab.models.shapes import colour_image_size

BLOCKS = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 14, 3), 100: (3, 13, 30, 3)}


class IResNet(nn.Module):
    """insightface's ResNet for aligned faces: four stages that each halve the size, and a linear layer on the grid."""

    def __init__(
        self,
        input_shape: Sequence[int] = (3, 112, 112),
        depth: Literal[18, 34, 50, 100] = 50,
        embedding_dim: int = 512,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        one_of("depth", str(depth), map(str, BLOCKS))
        cells, blocks = math.prod(math.ceil(side / 16) for side in colour_image_size(input_shape)), BLOCKS[depth]
        self.conv1, self.bn1, self.prelu = _convolution(3, 64), nn.BatchNorm2d(64), nn.PReLU(64)
        self.layer1 = _stage(64, 64, blocks[0])
        self.layer2 = _stage(64, 128, blocks[1])
        self.layer3 = _stage(128, 256, blocks[2])
        self.layer4 = _stage(256, 512, blocks[3])
        self.bn2, self.dropout = nn.BatchNorm2d(512), nn.Dropout(number_in("dropout", dropout, 0, 0.9, example=0.4))
        self.fc = nn.Linear(512 * cells, whole_number("embedding_dim", embedding_dim))
        self.features = nn.BatchNorm1d(embedding_dim)
        self.features.weight.requires_grad_(False)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        grid = self.prelu(self.bn1(self.conv1(2 * images.expand(-1, 3, -1, -1) - 1)))
        grid = self.bn2(self.layer4(self.layer3(self.layer2(self.layer1(grid)))))
        with torch.autocast(grid.device.type, enabled=False):  # A sum of 25,088 terms is too much for 16 bits.
            return self.features(self.fc(self.dropout(grid.flatten(1)).float()))


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.bn1, self.conv1 = nn.BatchNorm2d(inputs), _convolution(inputs, outputs)
        self.bn2, self.prelu = nn.BatchNorm2d(outputs), nn.PReLU(outputs)
        self.conv2, self.bn3 = _convolution(outputs, outputs, stride=stride), nn.BatchNorm2d(outputs)
        self.downsample: nn.Module = nn.Identity()
        if stride > 1:
            self.downsample = nn.Sequential(_convolution(inputs, outputs, 1, stride), nn.BatchNorm2d(outputs))

    def forward(self, grid: torch.Tensor) -> torch.Tensor:
        return self.bn3(self.conv2(self.prelu(self.bn2(self.conv1(self.bn1(grid)))))) + self.downsample(grid)


def _stage(inputs: int, outputs: int, blocks: int) -> nn.Sequential:
    return nn.Sequential(_Block(inputs, outputs, 2), *(_Block(outputs, outputs, 1) for _ in range(blocks - 1)))


def _convolution(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2, bias=False)
    nn.init.normal_(layer.weight, std=0.1)
    return layer
