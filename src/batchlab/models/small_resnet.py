"""A residual network for images of about 32 pixels."""

from collections.abc import Sequence

import torch
from torch import nn
from torchvision.models.resnet import BasicBlock

from batchlab.errors import whole_number
from batchlab.models.shapes import image_shape


class SmallResNet(nn.Module):
    """A 3x3 stem and three stages, each of which halves the picture. One block a stage makes 8 layers.

    Args:
        input_shape: Channels, height and width.
        width: Channels of the stem and the first stage. Each later stage doubles them.
        blocks: Residual blocks in each stage.
    """

    def __init__(self, input_shape: Sequence[int], embedding_dim: int = 128, width: int = 32, blocks: int = 1) -> None:
        super().__init__()
        channels = whole_number("width", width)
        layers: list[nn.Module] = [
            nn.Conv2d(image_shape(input_shape)[0], width, 3, padding=1, bias=False),
            nn.BatchNorm2d(width),
            nn.ReLU(inplace=True),
        ]
        for wider in (width, 2 * width, 4 * width):
            shortcut = nn.Sequential(nn.Conv2d(channels, wider, 1, stride=2, bias=False), nn.BatchNorm2d(wider))
            layers.append(BasicBlock(channels, wider, stride=2, downsample=shortcut))
            layers += [BasicBlock(wider, wider) for _ in range(whole_number("blocks", blocks) - 1)]
            channels = wider
        self.features = nn.Sequential(*layers)
        self.head = nn.Linear(channels, whole_number("embedding_dim", embedding_dim))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.head(self.features(images * 2 - 1).mean(dim=(2, 3)))
