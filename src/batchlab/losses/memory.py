"""Cross-batch memory (Wang et al., 2020)."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import torch
from torch import nn

from batchlab.errors import UserError, whole_number


class References(NamedTuple):
    """The embeddings that a batch is compared with: its own, and then any from earlier batches."""

    batch: torch.Tensor
    stored: torch.Tensor
    stored_labels: torch.Tensor

    @classmethod
    def own(cls, embeddings: torch.Tensor, labels: torch.Tensor) -> "References":
        return cls(embeddings, embeddings.detach()[:0], labels[:0])

    @property
    def from_memory(self) -> bool:
        return len(self.stored) > 0

    @property
    def embeddings(self) -> torch.Tensor:
        return torch.cat([self.batch, self.stored])


class Memory(nn.Module):
    """The last `size` embeddings of earlier batches. See `PairLoss` for the rest."""

    def __init__(self, size: int, warmup: int, align: bool) -> None:
        super().__init__()
        self.size, self.warmup, self.align = size, warmup, align
        self._steps, self._embeddings, self._labels = 0, torch.empty(0, 0), torch.empty(0, dtype=torch.long)

    def forward(self, embeddings: torch.Tensor, labels: torch.Tensor) -> References | None:
        """Return the embeddings held before this batch, newest first, or None. In training mode, add the batch."""
        batch = embeddings.detach()
        held, held_labels = self._embeddings.to(batch) if len(self._labels) else batch[:0], self._labels.to(labels)
        self._steps += self.training
        if self.training and self._steps > self.warmup:
            self._embeddings = torch.cat([batch, held])[: self.size]
            self._labels = torch.cat([labels, held_labels])[: self.size]
        if not len(held):
            return None
        return References(batch, held - held.mean(dim=0) + batch.mean(dim=0) if self.align else held, held_labels)

    def get_extra_state(self) -> dict[str, Any]:
        return {"steps": self._steps, "embeddings": self._embeddings, "labels": self._labels}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self._steps, self._embeddings, self._labels = state["steps"], state["embeddings"], state["labels"]


class PairLoss(nn.Module, ABC):
    """A loss that compares a batch with itself and, given a memory, also with earlier batches.

    The loss is then the mean of the two terms. In the second, no reference has a gradient, not even one of the batch:
    if only the positives could move, they would pull harder than the negatives push, and the embeddings would collapse.

    Args:
        memory: The number of embeddings of earlier batches to keep.
        memory_warmup: The steps before any embedding is kept.
        memory_align: Shift the kept embeddings to the batch's mean (after Ajanthan et al., 2023). Otherwise a young
            model learns to move away from all that it has stored, and little else.
    """

    def __init__(self, memory: int = 0, memory_warmup: int = 0, memory_align: bool = True) -> None:
        super().__init__()
        size = whole_number("memory", memory, minimum=0)
        warmup = whole_number("memory_warmup", memory_warmup, minimum=0)
        if not size and (warmup or not memory_align):
            raise UserError(f"memory_{'warmup' if warmup else 'align'} has no memory to act on. Add memory=1024.")
        self.memory = Memory(size, warmup, memory_align) if size else None

    def forward(self, embeddings: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        loss = self._against(embeddings, labels, References.own(embeddings, labels))
        recalled = None if self.memory is None else self.memory(embeddings, labels)
        return loss if recalled is None else (loss + self._against(embeddings, labels, recalled)) / 2

    @abstractmethod
    def _against(self, embeddings: torch.Tensor, labels: torch.Tensor, references: References) -> torch.Tensor:
        """Return the loss against `references`, with the batch's items as the anchors."""
