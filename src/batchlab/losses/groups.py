"""Finding a batch's classes, wherever the sampler put their items."""

import torch
from torch.nn import functional as F


class Groups:
    """The classes that have two items or more in a batch. A class's first item, its leader, represents it.

    All is done with masks. A shape that depended on the labels would make the CPU wait for the GPU to find it.

    Attributes:
        sizes: [items], the size of each item's class.
        leaders: [items], true for the leader of each class that has two items or more.
    """

    def __init__(self, labels: torch.Tensor) -> None:
        self._labels, self._same = labels, labels[:, None] == labels
        self.sizes = self._same.sum(dim=1)
        self.leaders = (self._same.tril().sum(dim=1) == 1) & (self.sizes >= 2)

    def nth(self, place: int) -> torch.Tensor:
        """Return for each item the index of its class's item number `place`, or some valid index if there is none."""
        return (self._same.cumsum(dim=1) <= place).sum(dim=1).clamp(max=len(self.sizes) - 1)

    def sums(self, embeddings: torch.Tensor) -> torch.Tensor:
        """Return for each item the sum of its class's embeddings."""
        return self._same.to(embeddings.dtype) @ embeddings

    def negatives(self, stored_labels: torch.Tensor) -> torch.Tensor:
        """Return a mask, [items, items + stored], of the other classes' leaders and of their items in the memory."""
        return torch.cat([self.leaders & ~self._same, self._labels[:, None] != stored_labels], dim=1)

    def cross_entropy(self, logits: torch.Tensor, queries: torch.Tensor, stored_labels: torch.Tensor) -> torch.Tensor:
        """Classify each of the `queries` as its own leader against its negatives. `logits`: [items, items + stored]."""
        own = self.nth(0)
        logits = logits.masked_fill(~self.negatives(stored_labels).scatter_(1, own[:, None], True), -torch.inf)
        return masked_mean(F.cross_entropy(logits, own, reduction="none"), queries)


def masked_mean(values: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    """Return the mean under the mask, or 0 for an empty mask. A NaN anywhere gives NaN, so divergence still shows."""
    return (values * mask).sum() / mask.sum().clamp(min=1)
