"""The supervised contrastive loss (Khosla et al., 2020)."""

import torch
from torch.nn import functional as F

from batchlab.errors import positive
from batchlab.losses.memory import PairLoss, References
from batchlab.losses.needs import Needs


class SupConLoss(PairLoss):
    """A loss in which each item picks out the others of its class from the whole batch, by cosine / `temperature`."""

    needs = Needs(classes=2, paired_classes=1)

    def __init__(
        self, temperature: float = 0.1, memory: int = 0, memory_warmup: int = 0, memory_align: bool = True
    ) -> None:
        super().__init__(memory, memory_warmup, memory_align)
        self.temperature = positive("temperature", temperature, example=0.1)

    def per_item(self, embeddings: torch.Tensor, labels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Return each item's loss within the batch, which is 0 if it has no positive, and how many have one."""
        return self._per_item(embeddings, labels, References.own(embeddings, labels))

    def _against(self, embeddings: torch.Tensor, labels: torch.Tensor, references: References) -> torch.Tensor:
        per_item, anchors = self._per_item(embeddings, labels, references)
        return per_item.sum() / anchors.clamp(min=1)

    def _per_item(
        self, embeddings: torch.Tensor, labels: torch.Tensor, references: References
    ) -> tuple[torch.Tensor, torch.Tensor]:
        unit, their_labels = F.normalize(embeddings), torch.cat([labels, references.stored_labels])
        others = F.normalize(references.embeddings) if references.from_memory else unit
        itself = torch.eye(len(labels), len(their_labels), dtype=torch.bool, device=labels.device)
        # Finite, since -inf times the 0 of the mask below would be NaN.
        logits = (unit @ others.T / self.temperature).masked_fill(itself, -1e9)
        positives = (labels[:, None] == their_labels) & ~itself
        counts = positives.sum(dim=1)
        return -(logits.log_softmax(dim=1) * positives).sum(dim=1) / counts.clamp(min=1), counts.count_nonzero()
