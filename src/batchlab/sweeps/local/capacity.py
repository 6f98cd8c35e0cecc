"""The number of jobs that may run at a time, and the GPU of each."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from batchlab.runs.identity import REPLICATE_KEYS, flatten
from batchlab.runs.request import Request

MEMORY_A_JOB = 2 << 30
MOST_ON_A_GPU = 4
SPARE = 1.25
"""The factor by which a job's share of a GPU exceeds the memory that a similar job took."""
SAME_SIZE = (*REPLICATE_KEYS, "optimizer.lr")
"""The keys that do not change the memory that a job takes."""


class Slot(NamedTuple):
    """A job's `gpu`, or None for the CPU, and its `share` of that GPU's memory."""

    gpu: int | None
    share: float = 1


@dataclass
class Capacity:
    """The machine's room for jobs. A job has a GPU to itself until a similar one has shown that it needs less.

    Args:
        jobs: The number of jobs at a time that the user asked for. They are spread evenly over the GPUs.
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

    def find_slot(self, request: Request, taken: Sequence[Slot]) -> Slot | None:
        """Return a slot for the job, or None if it has to wait."""
        if len(taken) >= self.most:
            return None
        if not (gpus := self._allowed_gpus(request)):
            return Slot(None)
        load, gpu = min((sum(slot.share for slot in taken if slot.gpu == gpu), gpu) for gpu in gpus)
        share = 1 if self.jobs else self._shares.get(_size_key(request), 1)
        return Slot(gpu, share) if self.jobs or load + share <= 1 else None

    def count_sharers(self, slot: Slot) -> int:
        """Return the number of jobs with such a slot that share the cores."""
        return self.most if slot.gpu is None or self.jobs else min(self.most, self.gpus * int(1 / slot.share))

    def record(self, request: Request, share: float) -> None:
        """Record the largest share of its GPU's memory that a job took."""
        size = _size_key(request)
        self._shares[size] = min(1, max(SPARE * share, 1 / MOST_ON_A_GPU, self._shares.get(size, 0)))

    def _allowed_gpus(self, request: Request) -> list[int]:
        device = str(request.config.get("trainer", {}).get("device"))
        return [gpu for gpu in range(self.gpus) if device in ("auto", "cuda", "mps", f"cuda:{gpu}")]


def _size_key(request: Request) -> str:
    return json.dumps({key: value for key, value in flatten(request.config).items() if key not in SAME_SIZE})
