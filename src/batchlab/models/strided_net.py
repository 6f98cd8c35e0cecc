"""A convolutional network that does its work on a coarse grid."""

import math
from collections.abc import Sequence

import torch
from torch import nn
from torchvision.ops import Conv2dNormActivation

from batchlab.errors import whole_number
from batchlab.models.shapes import image_shape


class StridedNet(nn.Module):
    """Network of two strided convolutions, `depth` more at a quarter of the size, and a last one pooled to 2x2.

    On a CPU, norms and pooling on a fine grid cost more than the convolutions, so this network avoids them.

    Args:
        width: The channels of the middle layers. The first layer has half as many, and the last twice as many.
    """

    def __init__(self, input_shape: Sequence[int], embedding_dim: int = 128, width: int = 64, depth: int = 2) -> None:
        super().__init__()
        channels, *sides = image_shape(input_shape)
        whole_number("width", width, 2)
        layers = list(Conv2dNormActivation(channels, width // 2, kernel_size=5, stride=2))
        layers += Conv2dNormActivation(width // 2, width, stride=2)
        for _ in range(whole_number("depth", depth, 0)):
            layers += Conv2dNormActivation(width, width)
        last, *rest = Conv2dNormActivation(width, 2 * width)
        rows, columns = (math.ceil(side / 8) for side in sides)
        self.features = nn.Sequential(*layers, last, nn.MaxPool2d((rows, columns), ceil_mode=True), *rest)
        cells = math.prod(min(2, math.ceil(side / 4)) for side in sides)
        self.head = nn.Linear(2 * width * cells, whole_number("embedding_dim", embedding_dim))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        # White becomes 0, so that the padding continues the paper of a drawing.
        return self.head(self.features(1 - images).flatten(1))
