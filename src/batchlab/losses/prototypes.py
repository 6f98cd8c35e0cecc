"""Losses that tell a batch's classes apart by their means. Classes with one item in the batch sit out.

Each item of another class in the memory is one more prototype to tell apart.
"""

import torch
from torch import nn
from torch.nn import functional as F

from batchlab.errors import positive
from batchlab.losses.groups import Groups
from batchlab.losses.memory import PairLoss, References
from batchlab.losses.needs import Needs


class ProtoLoss(PairLoss):
    """The prototypical loss, by squared distance. A class's first item is the query, and the rest its prototype."""

    needs = Needs(classes=2, paired_classes=2)

    def _against(self, embeddings: torch.Tensor, labels: torch.Tensor, references: References) -> torch.Tensor:
        groups, (batch, stored, stored_labels) = Groups(labels), references
        prototypes = (groups.sums(batch) - batch) / (groups.sizes[:, None] - 1).clamp(min=1)
        logits = self._logits(embeddings, torch.cat([prototypes, stored]))
        return groups.cross_entropy(logits, groups.leaders, stored_labels)

    def _logits(self, queries: torch.Tensor, prototypes: torch.Tensor) -> torch.Tensor:
        # Minus the squared distance, less the query's own squared length, which a softmax ignores.
        return 2 * queries @ prototypes.T - prototypes.square().sum(dim=1)


class _CosineLogits(PairLoss):
    """Logits of `w * cos + b`. The softmax ignores b, which is kept only because the published losses have it."""

    def __init__(
        self, init_w: float = 10.0, memory: int = 0, memory_warmup: int = 0, memory_align: bool = True
    ) -> None:
        super().__init__(memory, memory_warmup, memory_align)
        self.w = nn.Parameter(torch.tensor(positive("init_w", init_w, example=10)))
        self.b = nn.Parameter(torch.tensor(-5.0))

    def _to_logits(self, cosines: torch.Tensor) -> torch.Tensor:
        return self.w.clamp(min=1e-6) * cosines + self.b


class AngleProtoLoss(_CosineLogits, ProtoLoss):
    """`ProtoLoss` with the logits `w * cos + b`, both learned."""

    def _logits(self, queries: torch.Tensor, prototypes: torch.Tensor) -> torch.Tensor:
        return self._to_logits(F.normalize(queries) @ F.normalize(prototypes).T)


class GE2ELoss(_CosineLogits):
    """The GE2E loss. Every item is a query against the class centroids, and its own centroid leaves it out."""

    needs = Needs(classes=2, paired_classes=2)

    def _against(self, embeddings: torch.Tensor, labels: torch.Tensor, references: References) -> torch.Tensor:
        groups, (batch, stored, stored_labels) = Groups(labels), references
        sums = groups.sums(batch)  # A cosine does not see length, so sums serve as centroids.
        cosines = F.normalize(embeddings) @ F.normalize(torch.cat([sums, stored])).T
        without_self = F.cosine_similarity(embeddings, sums - batch)
        cosines = cosines.scatter(1, groups.nth(0)[:, None], without_self[:, None])
        return groups.cross_entropy(self._to_logits(cosines), groups.sizes >= 2, stored_labels)
