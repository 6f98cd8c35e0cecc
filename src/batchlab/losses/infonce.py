"""InfoNCE (van den Oord et al., 2018), with in-batch and given negatives."""

import torch
from torch import nn
from torch.nn import functional as F

from batchlab.errors import number_in, positive
from batchlab.losses.needs import Needs


class InfoNCELoss(nn.Module):
    """A loss in which each query picks its positive out from among its negatives, by cosine / `temperature`.

    For pairs, `labels` is [queries, documents]: 1 for a positive, -1 for a negative, and 0 for a document to ignore.
    `embeddings` has the queries and then the documents. For classes, `labels` is [items], and each item is a query for
    every other item of its class. One positive is never a negative for another.

    Args:
        relative_margin: Ignore each negative whose cosine is within this share of the positive's, or above it, as it
            may be a positive that nobody marked. None keeps all.
    """

    needs = Needs(classes=2, paired_classes=1)
    relations = ("classes", "pairs")

    def __init__(self, temperature: float = 0.05, relative_margin: float | None = None) -> None:
        super().__init__()
        self.temperature = positive("temperature", temperature, example=0.05)
        self.relative_margin = relative_margin
        if relative_margin is not None:
            number_in("relative_margin", relative_margin, 0, 1, example=0.05)

    def forward(self, embeddings: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        unit = F.normalize(embeddings)
        if labels.ndim == 1:
            logits, negatives = unit @ unit.T / self.temperature, labels[:, None] != labels
            positives = (~negatives).fill_diagonal_(False)
        else:
            logits = unit[: len(labels)] @ unit[len(labels) :].T / self.temperature
            positives, negatives = labels > 0, labels < 0
        if self.relative_margin is not None:
            nearest = logits.detach().masked_fill(~positives, -1e9).amax(dim=1, keepdim=True)
            negatives = negatives & (logits < nearest - self.relative_margin * nearest.abs())
        # Finite, since a query without negatives would get a gradient of NaN from -inf.
        against = logits.masked_fill(~negatives, -1e9).logsumexp(dim=1, keepdim=True)
        return (F.softplus(against - logits) * positives).sum() / positives.sum().clamp(min=1)
