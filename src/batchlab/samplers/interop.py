"""What other libraries look for in a batch sampler."""

import sys
from collections.abc import Iterator, Mapping


class Pass(Iterator[list[int]]):
    """The batches of one pass, with the state that torchdata's `StatefulDataLoader` saves beside the sampler's.

    After an epoch's last batch, the sampler's state names the next epoch. That loader restores the spent pass too,
    prefetches from it and throws it away, so the pass has to come back empty, or it would claim that epoch.

    Args:
        batches: Each with whether it is the last.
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
    """Make `base` a `torch.utils.data.BatchSampler`, if the program has imported that. Ours load no torch themselves.

    pytorch-metric-learning's trainers take any other sampler for one of single indices, and batch its batches again.
    """
    theirs = getattr(sys.modules.get("torch.utils.data"), "BatchSampler", None)
    if theirs is not None and theirs not in base.__bases__:
        base.__bases__ = (*base.__bases__, theirs)
