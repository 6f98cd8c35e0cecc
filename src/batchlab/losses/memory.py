"""Cross-batch memory (Wang et al., 2020)."""

from typing import Any

import torch
from torch import nn

from batchlab.errors import UserError, whole_number


class Memory(nn.Module):
    """The last `size` embeddings of earlier batches, for a pair loss to compare a batch with.

    Args:
        warmup: Steps before it starts to fill. A young model moves so fast that its old embeddings mislead.
    """

    def __init__(self, size: int, warmup: int) -> None:
        super().__init__()
        self.size, self.warmup = size, warmup
        self._steps, self._embeddings, self._labels = 0, torch.empty(0, 0), torch.empty(0, dtype=torch.long)

    def forward(self, embeddings: torch.Tensor, labels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """What it held before this batch, newest first. In training mode it then takes the batch in."""
        held = self._embeddings.to(embeddings) if len(self._labels) else embeddings.detach()[:0]
        held_labels = self._labels.to(labels)
        self._steps += self.training
        if self.training and self._steps > self.warmup:
            self._embeddings = torch.cat([embeddings.detach(), held])[: self.size]
            self._labels = torch.cat([labels, held_labels])[: self.size]
        return held, held_labels

    def get_extra_state(self) -> dict[str, Any]:
        return {"steps": self._steps, "embeddings": self._embeddings, "labels": self._labels}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self._steps, self._embeddings, self._labels = state["steps"], state["embeddings"], state["labels"]


class PairLoss(nn.Module):
    """A loss that may also compare a batch with earlier ones.

    Args:
        memory: How many embeddings of earlier batches to keep.
        memory_warmup: Steps before any is kept.
    """

    def __init__(self, memory: int = 0, memory_warmup: int = 0) -> None:
        super().__init__()
        size, warmup = (
            whole_number("memory", memory, minimum=0),
            whole_number("memory_warmup", memory_warmup, minimum=0),
        )
        if warmup and not size:
            raise UserError(f"memory_warmup={warmup} has no memory to wait with. Add memory=1024.")
        self.memory = Memory(size, warmup) if size else None

    def _recalled(self, embeddings: torch.Tensor, labels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The embeddings and the labels of earlier batches, of which there may be none. Call it once a step."""
        return (embeddings.detach()[:0], labels[:0]) if self.memory is None else self.memory(embeddings, labels)

    def _with_memory(self, embeddings: torch.Tensor, labels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The batch, and then those of `_recalled`."""
        if self.memory is None:
            return embeddings, labels
        stored, stored_labels = self.memory(embeddings, labels)
        return torch.cat([embeddings, stored]), torch.cat([labels, stored_labels])
