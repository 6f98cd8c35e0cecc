"""The statistics of the training data that scoring needs."""

from dataclasses import dataclass

import numpy as np
import torch

from batchlab.data.corpus import Items
from batchlab.evaluation.classification import class_means
from batchlab.evaluation.scoring import one_vector_each


@dataclass(frozen=True, eq=False)
class Reference:
    """The `centre` to subtract from every embedding, which may be 0, and each class's mean direction after that."""

    centre: torch.Tensor
    means: torch.Tensor
    classes: np.ndarray

    @classmethod
    def of(cls, items: Items, embeddings: torch.Tensor, subtract_mean: bool) -> "Reference":
        centre = embeddings.flatten(0, -2).mean(dim=0) if subtract_mean else torch.zeros(embeddings.shape[-1])
        return cls(centre, class_means(one_vector_each(embeddings - centre), items.labels), items.classes)
