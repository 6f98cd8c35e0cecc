"""Test-time augmentation, for scoring and for export alike."""

from collections.abc import Callable, Sequence

import torch
from torch.nn import functional as F

View = Callable[[torch.Tensor], torch.Tensor]


def embed_views(model: View, inputs: torch.Tensor, flip: bool, orientations: Sequence[View] = ()) -> torch.Tensor:
    """A batch's embeddings in fp32.

    Args:
        flip: Average the embeddings of each image and of its mirror image.
        orientations: Join the unit embeddings of each of these, end to end.
    """
    if orientations:
        return torch.cat([F.normalize(embed_views(model, orient(inputs), flip)) for orient in orientations], dim=1)
    embeddings = model(inputs).float()
    return (embeddings + model(inputs.flip(-1)).float()) / 2 if flip else embeddings
