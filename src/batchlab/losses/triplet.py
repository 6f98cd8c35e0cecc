"""The triplet loss with hard negatives."""

import torch
from torch import nn
from torch.nn import functional as F

from batchlab.errors import number_in, whole_number
from batchlab.losses.groups import Groups, masked_mean
from batchlab.losses.needs import Needs
from batchlab.system.tensors import sent_to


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
        groups = Groups(labels)
        unit = F.normalize(embeddings)
        distances = 2 - 2 * unit @ unit[groups.nth(1)].T  # [anchors, positives]
        itself = torch.eye(len(labels), dtype=torch.bool, device=labels.device)
        nearest_first = distances.detach().masked_fill(itself | ~groups.leaders, torch.inf).argsort(dim=1, stable=True)
        # Drawn on the CPU, so that a seed picks the same ranks on every device.
        coin, draw = sent_to(labels.device, torch.rand(2, len(labels)))
        others = (groups.leaders.sum() - 1).clamp(min=0)
        ranks = (draw * torch.where(coin < self.hard_prob, others.clamp(max=self.hard_rank), others)).long()
        to_negative = distances.gather(1, nearest_first.gather(1, ranks[:, None]))[:, 0]
        return masked_mean(F.relu(distances.diagonal() - to_negative + self.margin), groups.leaders & (others > 0))
