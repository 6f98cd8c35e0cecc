"""A multi-layer perceptron for feature vectors."""

import math
from collections.abc import Sequence

import torch
from torch import nn

from batchlab.errors import UserError, number_in, whole_number


class MLP(nn.Module):
    """Multi-layer perceptron on standardised features. It has no batch norm, so items never affect each other.

    Args:
        input_shape: The shape of one item, which is flattened.
        hidden: The width of each hidden layer.
    """

    mean: torch.Tensor
    std: torch.Tensor

    def __init__(
        self,
        input_shape: Sequence[int],
        embedding_dim: int = 64,
        hidden: Sequence[int] = (256, 256),
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        features = math.prod(input_shape)
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("std", torch.ones(features))
        number_in("dropout", dropout, 0, 0.99, example=0.1)
        layers: list[nn.Module] = []
        for width in hidden:
            if width < 1:
                raise UserError(f"hidden={list(hidden)} has an empty layer. Try hidden=[256,256].")
            layers += [nn.Linear(features, width), nn.ReLU(inplace=True), nn.Dropout(dropout)]
            features = width
        self.layers = nn.Sequential(*layers, nn.Linear(features, whole_number("embedding_dim", embedding_dim)))

    def calibrate(self, inputs: torch.Tensor) -> None:
        """Set each feature's mean and standard deviation from a sample of training data, so that units don't matter."""
        std, mean = torch.std_mean(inputs.flatten(1).double(), dim=0, correction=0)
        if inputs.ndim > 2:  # Pixels share a unit, and one that is nearly always blank must not be blown up.
            std = inputs.std().expand_as(std)
        self.mean.copy_(mean)
        self.std.copy_(torch.where(std > 0, std, 1))

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return self.layers((inputs.flatten(1) - self.mean) / self.std)
