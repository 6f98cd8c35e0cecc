"""MobileFaceNet (Chen et al., 2018) at insightface's width, with the tensor names of its `model.pt`."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from batchlab.errors import whole_number
from batchlab.models.shapes import colour_image_size


class MobileFaceNet(nn.Module):
    """Small network for aligned faces: depthwise bottlenecks, then a depthwise convolution over the whole grid."""

    def __init__(self, input_shape: Sequence[int] = (3, 112, 112), embedding_dim: int = 512) -> None:
        super().__init__()
        grid = tuple(math.ceil(side / 16) for side in colour_image_size(input_shape))
        self.layers = nn.Sequential(
            _unit(3, 128, 3, stride=2, padding=1),
            _unit(128, 128, 3, padding=1, groups=64),
            _bottleneck(128, 128, 128, stride=2),
            _stack(128, 4),
            _bottleneck(128, 256, 256, stride=2),
            _stack(256, 6),
            _bottleneck(256, 512, 256, stride=2),
            _stack(256, 2),
        )
        self.conv_sep = _unit(256, 512, 1)
        self.features = _Layers(
            _unit(512, 512, grid, groups=512, linear=True),
            nn.Flatten(),
            nn.Linear(512, whole_number("embedding_dim", embedding_dim), bias=False),
            nn.BatchNorm1d(embedding_dim),
        )
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear):
                nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        grid = self.layers(2 * images.expand(-1, 3, -1, -1) - 1)
        with torch.autocast(grid.device.type, enabled=False):
            return self.features(self.conv_sep(grid.float()))


class _Layers(nn.Module):
    def __init__(self, *layers: nn.Module, residual: bool = False) -> None:
        super().__init__()
        self.layers, self._residual = nn.Sequential(*layers), residual

    def forward(self, grid: torch.Tensor) -> torch.Tensor:
        return grid + self.layers(grid) if self._residual else self.layers(grid)


def _unit(inputs: int, outputs: int, kernel: Any, linear: bool = False, **options: Any) -> _Layers:
    activation = [] if linear else [nn.PReLU(outputs)]
    return _Layers(nn.Conv2d(inputs, outputs, kernel, bias=False, **options), nn.BatchNorm2d(outputs), *activation)


def _bottleneck(inputs: int, middle: int, outputs: int, stride: int) -> _Layers:
    return _Layers(
        _unit(inputs, middle, 1),
        _unit(middle, middle, 3, stride=stride, padding=1, groups=middle),
        _unit(middle, outputs, 1, linear=True),
        residual=stride == 1,
    )


def _stack(width: int, blocks: int) -> _Layers:
    return _Layers(*(_bottleneck(width, width, width, stride=1) for _ in range(blocks)))
