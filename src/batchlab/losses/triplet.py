"""The triplet loss with hard negatives."""

import torch
from torch import nn
from torch.nn import functional as F

from batchlab.errors import number_in, whole_number
from batchlab.losses.groups import Groups, nothing_to_learn
from batchlab.losses.needs import Needs


class TripletLoss(nn.Module):
    """A hinge on the squared distances of normalised embeddings, with one triplet a class.

    A class's first item is the anchor and its second the positive. The negative is another class's positive:
    with probability `hard_prob` one of the `hard_rank` nearest to the anchor, and otherwise any.
    """

    needs = Needs(classes=2, paired_classes=2)

    def __init__(self, margin: float = 0.1, hard_rank: int = 10, hard_prob: float = 0.5) -> None:
        super().__init__()
        self.margin = number_in("margin", margin, 0, 4, example=0.1)
        self.hard_rank = whole_number("hard_rank", hard_rank)
        self.hard_prob = number_in("hard_prob", hard_prob, 0, 1, example=0.5)

    def forward(self, embeddings: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        groups = Groups.of(labels)
        count = len(groups)
        if count < 2:
            return nothing_to_learn(embeddings)
        unit = F.normalize(embeddings)
        distances = 2 - 2 * unit[groups.nth(0)] @ unit[groups.nth(1)].T  # [anchors, positives]
        nearest_first = distances.detach().clone().fill_diagonal_(torch.inf).argsort(dim=1, stable=True)
        # Drawn on the CPU, so that a seed picks the same ranks on every device.
        choices = torch.where(torch.rand(count) < self.hard_prob, min(self.hard_rank, count - 1), count - 1)
        ranks = (torch.rand(count) * choices).long().to(labels.device)
        to_negative = distances.gather(1, nearest_first.gather(1, ranks[:, None]))[:, 0]
        return F.relu(distances.diagonal() - to_negative + self.margin).mean()
