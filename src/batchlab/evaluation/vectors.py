"""Embeddings made ready for cosine scoring."""

from typing import Any

import torch
from torch.nn import functional as F

from batchlab.errors import UserError


def unit_vectors(embeddings: Any, count: int) -> torch.Tensor:
    """`count` embeddings as float32 rows of length 1, on the CPU."""
    vectors = torch.as_tensor(embeddings).detach().cpu().float()
    if vectors.ndim != 2 or len(vectors) != count:
        raise UserError(f"Embeddings of shape {list(vectors.shape)} for {count} labels. Give one row a label.")
    if not vectors.norm(dim=1).isfinite().all():
        raise UserError(
            "The embeddings hold NaN or infinity, or overflow. Check the inputs, or lower the learning rate."
        )
    return F.normalize(vectors)
