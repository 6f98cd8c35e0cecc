"""Losses that classify each item on its own, and so learn from any batch."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn
from torch.autograd.function import once_differentiable
from torch.nn import functional as F

from batchlab.errors import UserError, number_in, positive
from batchlab.losses.needs import Needs


class SoftmaxLoss(nn.Module):
    """A linear classifier and cross-entropy."""

    needs = Needs()

    def __init__(self, embedding_dim: int, num_classes: int) -> None:
        super().__init__()
        self.classifier = nn.Linear(embedding_dim, num_classes)

    def forward(self, embeddings: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return F.cross_entropy(self.classifier(embeddings), labels)


class Cosines(torch.autograd.Function):
    """The product `unit @ normalize(weight).T`, without autograd's copies of `weight`, which has a row a class."""

    @staticmethod
    def forward(ctx: Any, unit: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
        lengths = weight.norm(dim=1).clamp(min=1e-12)
        cosines = (unit @ weight.T).to(weight.dtype).div_(lengths)
        ctx.save_for_backward(unit, weight, lengths, cosines)
        return cosines

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        unit, weight, lengths, cosines = ctx.saved_tensors
        scaled = gradient / lengths
        # A row's length has no effect, so the part of its gradient that points along it is taken out.
        along = (scaled * cosines).sum(dim=0) / lengths
        return scaled @ weight, (scaled.T @ unit.to(weight.dtype)).addcmul_(weight, along[:, None], value=-1)


class MarginClassifier(nn.Module):
    """A cosine classifier whose `margin` and `scale` large-margin fine-tuning may change."""

    needs = Needs()
    margin: float
    scale: float

    def set_margin(self, margin: float | None, scale: float | None) -> None:
        self.margin = self.margin if margin is None else margin
        self.scale = self.scale if scale is None else scale


class AMSoftmaxLoss(MarginClassifier):
    """Additive margin (CosFace): logits are `scale * cos`, and `scale * (cos - margin)` for the item's class.

    Args:
        margin_ramp: Two epochs. The margin is 0 until the first, and closes in on `margin` until the second: at a share
            t of the way it lacks 0.001 ** t of it.
    """

    def __init__(
        self,
        embedding_dim: int,
        num_classes: int,
        margin: float = 0.2,
        scale: float = 30.0,
        margin_ramp: Sequence[float] | None = None,
    ) -> None:
        super().__init__()
        self.margin = self._full_margin = number_in("margin", margin, 0, 2, example=0.2)
        if margin_ramp is not None and not (len(margin_ramp) == 2 and 0 <= margin_ramp[0] < margin_ramp[1]):
            raise UserError(f"margin_ramp={list(margin_ramp)} must be two rising epochs, such as margin_ramp=[20,40].")
        self._ramp = margin_ramp
        self.scale = positive("scale", scale, example=30)
        self.weight = nn.Parameter(nn.init.xavier_normal_(torch.empty(num_classes, embedding_dim)))

    def set_progress(self, epochs: float) -> None:
        """Move the margin along its ramp, given the epochs done so far."""
        if self._ramp is not None:
            share = max(0, epochs - self._ramp[0]) / (self._ramp[1] - self._ramp[0])
            self.margin = self._full_margin * (1 - 0.001**share if share < 1 else 1)

    def forward(self, embeddings: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        cosines = Cosines.apply(F.normalize(embeddings), self.weight)
        targets = labels[:, None]
        own = self._with_margin(cosines.gather(1, targets))
        return F.cross_entropy((self.scale * cosines).scatter_(1, targets, self.scale * own), labels)

    def _with_margin(self, cos: torch.Tensor) -> torch.Tensor:
        return cos - self.margin


class AAMSoftmaxLoss(AMSoftmaxLoss):
    """Additive angular margin (ArcFace): `scale * cos(angle + margin)` for the item's class."""

    def _with_margin(self, cos: torch.Tensor) -> torch.Tensor:
        sin = (1 - cos**2).clamp(min=1e-12).sqrt()
        shifted = cos * math.cos(self.margin) - sin * math.sin(self.margin)
        # Past pi the cosine would rise again, and reward a larger angle.
        past_pi = cos <= math.cos(math.pi - self.margin)
        return torch.where(past_pi, cos - self.margin * math.sin(math.pi - self.margin), shifted)
