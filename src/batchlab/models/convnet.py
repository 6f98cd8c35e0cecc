"""The four-layer convolutional network of the few-shot literature."""

import math
from collections.abc import Sequence

import torch
from torch import nn

from batchlab.errors import whole_number
from batchlab.models.shapes import image_shape

LARGEST_GRID = 4


class ConvNet(nn.Module):
    """Network of four 3x3 convolutions with `width` channels, and a linear layer on a grid of at most 4x4."""

    def __init__(self, input_shape: Sequence[int], embedding_dim: int = 128, width: int = 64) -> None:
        super().__init__()
        channels, rows, columns = image_shape(input_shape)
        whole_number("width", width)
        layers: list[nn.Module] = []
        for layer in range(4):
            pool = 2 if layer < 3 else math.ceil(max(rows, columns) / LARGEST_GRID)
            # Pooling first saves three quarters of the work of the norm and the ReLU.
            layers += [
                nn.Conv2d(channels, width, 3, padding=1, bias=False),
                nn.MaxPool2d(pool, ceil_mode=True) if pool > 1 else nn.Identity(),
                nn.BatchNorm2d(width),
                nn.ReLU(inplace=True),
            ]
            channels, rows, columns = width, math.ceil(rows / pool), math.ceil(columns / pool)
        self.features = nn.Sequential(*layers)
        self.head = nn.Linear(width * rows * columns, whole_number("embedding_dim", embedding_dim))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.head(self.features(images * 2 - 1).flatten(1))
