"""CoSENT (Su, 2022), which orders the cosines of scored pairs."""

import torch
from torch import nn
from torch.nn import functional as F

from batchlab.errors import positive


class CoSENTLoss(nn.Module):
    """A loss that asks each pair for a higher cosine than every pair with a lower score.

    `embeddings` has the first items of the pairs and then the second ones, and `labels` has the pairs' scores.
    """

    relations = ("scores",)

    def __init__(self, temperature: float = 0.05) -> None:
        super().__init__()
        self.temperature = positive("temperature", temperature, example=0.05)

    def forward(self, embeddings: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        logits = F.cosine_similarity(*embeddings.split(len(labels))) / self.temperature
        excess = (logits[:, None] - logits).masked_fill(labels[:, None] >= labels, -1e9)
        return F.softplus(excess.flatten().logsumexp(dim=0))
