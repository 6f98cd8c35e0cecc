"""Checks and normalisation of embeddings for cosine scoring."""

from typing import Any

import torch
from torch.nn import functional as F

from batchlab.errors import UserError


def unit_vectors(embeddings: Any, count: int) -> torch.Tensor:
    """Check that there are `count` finite embeddings, and return them as float32 unit vectors on the CPU."""
    vectors = torch.as_tensor(embeddings).detach().cpu().float()
    if vectors.ndim != 2 or len(vectors) != count:
        raise UserError(f"Embeddings of shape {list(vectors.shape)} for {count} labels. Give one row per label.")
    if not vectors.norm(dim=1).isfinite().all():
        raise UserError(
            "The embeddings hold NaN or infinity, or overflow. Check the inputs, or lower the learning rate."
        )
    return F.normalize(vectors)
