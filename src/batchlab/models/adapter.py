"""A small head that adapts features which are already good."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from batchlab.errors import UserError, number_in, positive, whole_number


class Adapter(nn.Module):
    """Model that adds a learned residual, which starts at 0, to vectors or to the features of a frozen backbone.

    Args:
        backbone: The module that computes the features. None takes vectors as they are.
        hidden: The width of a hidden layer. None makes the residual linear.
        scale: The factor on the residual. A smaller one stays closer to the original features.
    """

    def __init__(
        self,
        input_shape: Sequence[int],
        backbone: Any = None,
        hidden: int | None = None,
        dropout: float = 0.0,
        scale: float = 0.1,
    ) -> None:
        super().__init__()
        if backbone is None and len(input_shape) != 1:
            raise UserError("Images need a backbone. Name one, such as backbone=resnet18.a1_in1k, or weights=RUN.")
        self.backbone: nn.Module | None = None if backbone is None else backbone.requires_grad_(False).eval()
        width = self.features(torch.zeros(1, *input_shape)).shape[1]
        self.head = _Residual(width, hidden, dropout, scale)

    def train(self, mode: bool = True) -> "Adapter":
        self.training = mode
        self.head.train(mode)
        return self

    def features(self, inputs: torch.Tensor) -> torch.Tensor:
        return inputs if self.backbone is None else self.backbone(inputs).float()

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return self.head(self.features(inputs))


class _Residual(nn.Module):
    """A residual branch that sees features at a root mean square of 1, so one learning rate suits any unit."""

    def __init__(self, width: int, hidden: int | None, dropout: float, scale: float) -> None:
        super().__init__()
        self._scale = positive("scale", scale, example=0.1)
        layers: list[nn.Module] = [nn.Dropout(number_in("dropout", dropout, 0, 0.99, example=0.1))]
        if hidden is not None:
            layers += [nn.Linear(width, whole_number("hidden", hidden)), nn.ReLU()]
        last = nn.Linear(hidden or width, width)
        for parameter in last.parameters():
            nn.init.zeros_(parameter)
        self.change = nn.Sequential(*layers, last)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        size = features.square().mean(dim=1, keepdim=True).sqrt().clamp(min=1e-12)
        return features + self._scale * size * self.change(features / size)
