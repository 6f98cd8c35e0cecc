"""Residual networks for images, built from torchvision's blocks."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import nn
from torchvision.models.resnet import BasicBlock, Bottleneck, ResNet
from torchvision.ops import Conv2dNormActivation

from batchlab.errors import whole_number
from batchlab.models.shapes import colour_image_size, image_shape


class _ImageNetResNet(ResNet):
    """torchvision's ResNet, with the same tensor names and its classifier as the embedding layer.

    It applies ImageNet's normalisation itself, which also broadcasts a grey image to three channels.
    """

    def __init__(self, input_shape: Sequence[int], embedding_dim: int, **architecture: Any) -> None:
        colour_image_size(input_shape)
        super().__init__(num_classes=whole_number("embedding_dim", embedding_dim), **architecture)
        self.register_buffer("mean", torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1), persistent=False)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return super().forward((images - self.mean) / self.std)


class ResNet18(_ImageNetResNet):
    """torchvision's ResNet-18, with its classifier as the embedding layer."""

    def __init__(self, input_shape: Sequence[int] = (3, 224, 224), embedding_dim: int = 512) -> None:
        super().__init__(input_shape, embedding_dim, block=BasicBlock, layers=[2, 2, 2, 2])


class ResNeXt50(_ImageNetResNet):
    """torchvision's ResNeXt-50 32x4d, with its classifier as the embedding layer."""

    def __init__(self, input_shape: Sequence[int] = (3, 224, 224), embedding_dim: int = 512) -> None:
        super().__init__(
            input_shape, embedding_dim, block=Bottleneck, layers=[3, 4, 6, 3], groups=32, width_per_group=4
        )


class SmallResNet(nn.Module):
    """Residual network for images of about 32 pixels: a 3x3 stem, and three stages that each halve the size.

    Args:
        width: The channels of the stem and the first stage. Each later stage doubles them.
        blocks: The residual blocks in each stage. One gives a network of 8 layers.
    """

    def __init__(self, input_shape: Sequence[int], embedding_dim: int = 128, width: int = 32, blocks: int = 1) -> None:
        super().__init__()
        width, blocks = whole_number("width", width), whole_number("blocks", blocks)
        self.features = nn.Sequential(
            *Conv2dNormActivation(image_shape(input_shape)[0], width),
            *residual_stage(width, width, blocks),
            *residual_stage(width, 2 * width, blocks),
            *residual_stage(2 * width, 4 * width, blocks),
        )
        self.head = nn.Linear(4 * width, whole_number("embedding_dim", embedding_dim))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.head(self.features(images * 2 - 1).mean(dim=(2, 3)))


def residual_stage(inputs: int, outputs: int, blocks: int, stride: int = 2) -> nn.Sequential:
    # The shortcut is made even if it is not used: its random draws are part of what a seed's weights depend on.
    shortcut = Conv2dNormActivation(inputs, outputs, 1, stride, activation_layer=None)
    first = BasicBlock(inputs, outputs, stride, shortcut if stride > 1 else None)
    return nn.Sequential(first, *(BasicBlock(outputs, outputs) for _ in range(blocks - 1)))
