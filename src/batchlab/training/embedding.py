"""Embedding items for scoring."""

from dataclasses import dataclass

import torch
from torch import nn

from batchlab.data.augment import as_float
from batchlab.data.items import Items
from batchlab.data.loader import Loader


@dataclass(frozen=True)
class Embedder:
    model: nn.Module
    loader: Loader
    device: torch.device
    batch_size: int

    @torch.no_grad()
    def __call__(self, items: Items) -> torch.Tensor:
        """[items, dimensions] on the CPU. Always in fp32, so that a score is a property of the weights alone."""
        self.model.eval()
        batches = self.loader.in_order(items, self.batch_size)
        return torch.cat([self.model(as_float(batch.inputs.to(self.device))).float().cpu() for batch in batches])
