"""torchvision's residual networks, with the classifier as the embedding layer and the same tensor names."""

from collections.abc import Sequence
from typing import Any

import torch
from torchvision.models.resnet import BasicBlock, Bottleneck, ResNet

from batchlab.errors import whole_number
from batchlab.models.shapes import colour_image_size


class _ImageNetResNet(ResNet):
    """Applies ImageNet's normalisation itself, which also spreads a grey image over the three channels."""

    def __init__(self, input_shape: Sequence[int], embedding_dim: int, **architecture: Any) -> None:
        colour_image_size(input_shape)
        super().__init__(num_classes=whole_number("embedding_dim", embedding_dim), **architecture)
        self.register_buffer("mean", torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1), persistent=False)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return super().forward((images - self.mean) / self.std)


class ResNet18(_ImageNetResNet):
    def __init__(self, input_shape: Sequence[int] = (3, 224, 224), embedding_dim: int = 512) -> None:
        super().__init__(input_shape, embedding_dim, block=BasicBlock, layers=[2, 2, 2, 2])


class ResNeXt50(_ImageNetResNet):
    """The 32x4d form."""

    def __init__(self, input_shape: Sequence[int] = (3, 224, 224), embedding_dim: int = 512) -> None:
        super().__init__(
            input_shape, embedding_dim, block=Bottleneck, layers=[3, 4, 6, 3], groups=32, width_per_group=4
        )
