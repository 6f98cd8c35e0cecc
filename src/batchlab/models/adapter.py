"""A small head that adapts features which are already good."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from batchlab.errors import UserError, number_in, positive, whole_number

SCALE_TIMES_WIDTH = 40
"""Adam changes a dense layer's output in proportion to its width, so a scale of this over the width evens that out."""
STANDARDIZING_SPEED, LARGEST_GAIN = 3, 10


class Adapter(nn.Module):
    """Model that adds a learned residual, which starts at 0, to vectors or to the features of a frozen backbone.

    Args:
        backbone: The module that computes the features. None takes vectors as they are.
        hidden: The width of a hidden layer. None makes the residual linear.
        scale: The factor on the residual. A smaller one stays closer to the features. None is 40 / their number.
        standardize: Without a backbone, also learn how far to centre the features and to even out their spreads.
    """

    def __init__(
        self,
        input_shape: Sequence[int],
        backbone: Any = None,
        hidden: int | None = None,
        dropout: float = 0.0,
        scale: float | None = 0.1,
        standardize: bool = False,
    ) -> None:
        super().__init__()
        if backbone is None and len(input_shape) != 1:
            raise UserError("Images need a backbone. Name one, such as backbone=resnet18.a1_in1k, or weights=RUN.")
        self.backbone: nn.Module | None = None if backbone is None else backbone.requires_grad_(False).eval()
        self.standardizer: nn.Module = nn.Identity()
        if standardize and backbone is None:
            self.standardizer = standardizer = _Standardizer(input_shape[0])
            self.calibrate = standardizer.calibrate
        width = self.features(torch.zeros(1, *input_shape)).shape[1]
        self.head = _Residual(width, hidden, dropout, SCALE_TIMES_WIDTH / width if scale is None else scale)

    def train(self, mode: bool = True) -> "Adapter":
        self.training = mode
        self.head.train(mode)
        return self

    def features(self, inputs: torch.Tensor) -> torch.Tensor:
        return self.standardizer(inputs) if self.backbone is None else self.backbone(inputs).float()

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return self.head(self.features(inputs))


class _Standardizer(nn.Module):
    """A learned blend from the features as they are to standardised ones, for features in unequal units."""

    mean: torch.Tensor
    log_gains: torch.Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("log_gains", torch.zeros(width))
        self.blend = nn.Parameter(torch.zeros(2))

    def calibrate(self, inputs: torch.Tensor) -> None:
        """Set the gains that give each feature the median spread, but blow up none that is nearly constant."""
        std, mean = torch.std_mean(inputs.double(), dim=0, correction=0)
        self.mean.copy_(mean)
        self.log_gains.copy_(torch.where(std > 0, std[std > 0].median() / std, 1).clamp(max=LARGEST_GAIN).log())

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        shares = (STANDARDIZING_SPEED * self.blend).tanh()
        return (features - shares[0] * self.mean) * (shares[1] * self.log_gains).exp()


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
