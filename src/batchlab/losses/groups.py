"""Finding a batch's classes, wherever the sampler put their items."""

from dataclasses import dataclass

import torch


@dataclass(frozen=True)
class Groups:
    """The classes that have two items or more in a batch.

    Args:
        members: [groups, items], true where the item is in the group.
    """

    members: torch.Tensor

    @classmethod
    def of(cls, labels: torch.Tensor) -> "Groups":
        members = labels.unique()[:, None] == labels
        return cls(members[members.sum(dim=1) >= 2])

    def __len__(self) -> int:
        return len(self.members)

    def nth(self, place: int) -> torch.Tensor:
        """The index in the batch of each group's item number `place`."""
        return (self.members.cumsum(dim=1) <= place).sum(dim=1)

    def sums(self, embeddings: torch.Tensor) -> torch.Tensor:
        return self.members.to(embeddings.dtype) @ embeddings

    @property
    def sizes(self) -> torch.Tensor:
        """[groups, 1]"""
        return self.members.sum(dim=1, keepdim=True)


def nothing_to_learn(embeddings: torch.Tensor) -> torch.Tensor:
    """A zero that `backward()` accepts. It is NaN if the embeddings are, so that divergence is still seen."""
    return embeddings.sum() * 0
