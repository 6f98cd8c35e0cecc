"""A pair term plus a classification term, which goes on learning when a batch has no pairs."""

import torch
from torch import nn

from batchlab.errors import positive
from batchlab.losses.classification import AMSoftmaxLoss, SoftmaxLoss
from batchlab.losses.memory import References
from batchlab.losses.needs import Needs
from batchlab.losses.prototypes import AngleProtoLoss
from batchlab.losses.supcon import SupConLoss


class _WholeBatchSupCon(SupConLoss):
    """`SupConLoss` averaged over all items, not only over those with a positive.

    Otherwise the few chance pairs of a shuffled batch would get all the weight, and drown the other term in noise.
    """

    def _against(self, embeddings: torch.Tensor, labels: torch.Tensor, references: References) -> torch.Tensor:
        return self._per_item(embeddings, labels, references)[0].mean()


class DefaultLoss(nn.Module):
    """The sum of `SupConLoss` and `class_weight` times `AMSoftmaxLoss`, both averaged over the whole batch."""

    needs = Needs()

    def __init__(
        self,
        embedding_dim: int,
        num_classes: int,
        temperature: float = 0.1,
        margin: float = 0.1,
        scale: float = 16.0,
        class_weight: float = 0.5,
        memory: int = 0,
        memory_warmup: int = 0,
        memory_align: bool = True,
    ) -> None:
        super().__init__()
        self.pairs = _WholeBatchSupCon(temperature, memory, memory_warmup, memory_align)
        self.classes = AMSoftmaxLoss(embedding_dim, num_classes, margin, scale)
        self.class_weight = positive("class_weight", class_weight, example=0.5)

    def forward(self, embeddings: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return self.pairs(embeddings, labels) + self.class_weight * self.classes(embeddings, labels)


class SoftmaxProtoLoss(nn.Module):
    """The sum of `SoftmaxLoss` and `AngleProtoLoss`."""

    needs = Needs()

    def __init__(
        self,
        embedding_dim: int,
        num_classes: int,
        init_w: float = 10.0,
        memory: int = 0,
        memory_warmup: int = 0,
        memory_align: bool = True,
    ) -> None:
        super().__init__()
        self.softmax = SoftmaxLoss(embedding_dim, num_classes)
        self.angleproto = AngleProtoLoss(init_w, memory, memory_warmup, memory_align)

    def forward(self, embeddings: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return self.softmax(embeddings, labels) + self.angleproto(embeddings, labels)
