"""Embedding items for scoring."""

from dataclasses import dataclass
from itertools import islice

import torch
from torch import nn

from batchlab.data.augment import as_float
from batchlab.data.items import Items
from batchlab.data.loader import Loader
from batchlab.training.devices import Compute


@dataclass(frozen=True)
class Embedder:
    model: nn.Module
    loader: Loader
    compute: Compute
    batch_size: int

    @torch.no_grad()
    def __call__(self, items: Items) -> torch.Tensor:
        """[items, dimensions] on the CPU. Always in fp32, so that a score is a property of the weights alone."""
        self.model.eval()
        outputs = (
            self.model(as_float(self.compute.send(batch.inputs)))
            for batch in self.loader.in_order(items, self.batch_size)
        )
        parts = []
        while queued := list(islice(outputs, self.compute.steps_ahead)):
            parts.append(torch.cat(queued).float().cpu())
        return torch.cat(parts)
