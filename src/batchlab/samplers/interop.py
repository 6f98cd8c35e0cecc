"""Compatibility with the loaders and trainers of torchdata and pytorch-metric-learning."""

import sys
from collections.abc import Iterator, Mapping


class EpochIterator(Iterator[list[int]]):
    """An iterator over one epoch, with the state that torchdata's `StatefulDataLoader` saves beside the sampler's.

    After an epoch's last batch, the sampler's state names the next epoch. That loader also restores the exhausted
    iterator, prefetches from it and discards it. So the iterator must be restored empty, or it would use up that epoch.

    Args:
        batches: Pairs of a batch and a flag that is True for the last one.
    """

    def __init__(self, batches: Iterator[tuple[list[int], bool]]) -> None:
        self._batches, self._spent = batches, False

    def __next__(self) -> list[int]:
        if self._spent:
            raise StopIteration
        batch, self._spent = next(self._batches)
        return batch

    def state_dict(self) -> dict[str, bool]:
        return {"spent": self._spent}

    def load_state_dict(self, state: Mapping[str, bool]) -> None:
        self._spent = state["spent"]


def derive_from_torch(base: type) -> None:
    """Make `base` a subclass of `torch.utils.data.BatchSampler` if torch is loaded. Never import torch.

    pytorch-metric-learning's trainers take any other sampler for one of single indices, and batch its batches again.
    """
    theirs = getattr(sys.modules.get("torch.utils.data"), "BatchSampler", None)
    if theirs is not None and theirs not in base.__bases__:
        base.__bases__ = (*base.__bases__, theirs)
