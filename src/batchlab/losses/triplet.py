"""The triplet loss with hard negatives."""

import torch
from torch.nn import functional as F

from batchlab.errors import number_in, whole_number
from batchlab.losses.groups import Groups, masked_mean
from batchlab.losses.memory import PairLoss, References
from batchlab.losses.needs import Needs
from batchlab.system.tensors import send_to_device


class TripletLoss(PairLoss):
    """A hinge on the squared distances of normalised embeddings, with one triplet a class.

    A class's first item is the anchor and its second the positive. The negative is another class's positive, or one of
    its items in the memory: with probability `hard_prob` one of the `hard_rank` nearest, and otherwise any.
    """

    needs = Needs(classes=2, paired_classes=2)

    def __init__(
        self,
        margin: float = 0.1,
        hard_rank: int = 10,
        hard_prob: float = 0.5,
        memory: int = 0,
        memory_warmup: int = 0,
        memory_align: bool = True,
    ) -> None:
        super().__init__(memory, memory_warmup, memory_align)
        self.margin = number_in("margin", margin, 0, 4, example=0.1)
        self.hard_rank = whole_number("hard_rank", hard_rank)
        self.hard_prob = number_in("hard_prob", hard_prob, 0, 1, example=0.5)

    def _against(self, embeddings: torch.Tensor, labels: torch.Tensor, references: References) -> torch.Tensor:
        groups = Groups(labels)
        unit = F.normalize(embeddings)
        others = F.normalize(references.embeddings) if references.from_memory else unit
        distances = 2 - 2 * unit @ torch.cat([others[groups.nth(1)], others[len(unit) :]]).T  # [anchors, candidates]
        negatives = groups.negatives(references.stored_labels)
        nearest_first = distances.detach().masked_fill(~negatives, torch.inf).argsort(dim=1, stable=True)
        # Drawn on the CPU, so that a seed picks the same ranks on every device.
        coin, draw = send_to_device(labels.device, torch.rand(2, len(labels)))
        counts = negatives.sum(dim=1)
        ranks = (draw * torch.where(coin < self.hard_prob, counts.clamp(max=self.hard_rank), counts)).long()
        to_negative = distances.gather(1, nearest_first.gather(1, ranks[:, None]))[:, 0]
        return masked_mean(F.relu(distances.diagonal() - to_negative + self.margin), groups.leaders & (counts > 0))
