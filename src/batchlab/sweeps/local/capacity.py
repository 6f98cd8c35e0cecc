"""How many jobs may run at a time, and on which GPU."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from batchlab.runs.identity import REPLICATE_KEYS, flatten
from batchlab.runs.request import Request

MEMORY_A_JOB = 2 << 30
MOST_ON_A_GPU = 4
SPARE = 1.25
"""A job is given so many times the GPU memory that its like has taken."""
SAME_SIZE = (*REPLICATE_KEYS, "optimizer.lr")
"""Jobs that differ only in these take the same memory."""


class Place(NamedTuple):
    """A job's `gpu`, or None for the CPU, and the `share` of it that it is given."""

    gpu: int | None
    share: float = 1


@dataclass
class Capacity:
    """A job has a GPU to itself until one like it has shown that it needs only a part.

    Args:
        jobs: The user's number. They are then spread evenly over the GPUs, whatever they need.
    """

    cores: int
    memory: int
    gpus: int
    threads: int
    jobs: int | None = None
    _shares: dict[str, float] = field(default_factory=dict)

    @property
    def most(self) -> int:
        return self.jobs or max(1, min(self.cores // self.threads, self.memory // MEMORY_A_JOB))

    def place(self, request: Request, taken: Sequence[Place]) -> Place | None:
        """None if it has to wait."""
        if len(taken) >= self.most:
            return None
        if not (gpus := self._gpus_for(request)):
            return Place(None)
        load, gpu = min((sum(place.share for place in taken if place.gpu == gpu), gpu) for gpu in gpus)
        share = 1 if self.jobs else self._shares.get(_size_of(request), 1)
        return Place(gpu, share) if self.jobs or load + share <= 1 else None

    def sharing(self, place: Place) -> int:
        """How many jobs like the one in that place share the cores."""
        return self.most if place.gpu is None or self.jobs else min(self.most, self.gpus * int(1 / place.share))

    def record(self, request: Request, share: float) -> None:
        """The most of its GPU's memory that a job has taken."""
        size = _size_of(request)
        self._shares[size] = min(1, max(SPARE * share, 1 / MOST_ON_A_GPU, self._shares.get(size, 0)))

    def _gpus_for(self, request: Request) -> list[int]:
        device = str(request.config.get("trainer", {}).get("device"))
        return [gpu for gpu in range(self.gpus) if device in ("auto", "cuda", "mps", f"cuda:{gpu}")]


def _size_of(request: Request) -> str:
    return json.dumps({key: value for key, value in flatten(request.config).items() if key not in SAME_SIZE})
