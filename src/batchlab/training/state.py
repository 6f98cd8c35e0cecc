"""All that the next step depends on, and the checkpoint that stores it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import torch
from torch import nn

from batchlab.errors import UserError
from batchlab.samplers.steps import Sampler
from batchlab.storage import read_tensors, replacing

CHECKPOINT_FORMAT = 1


@dataclass
class Best:
    step: int
    validation: dict[str, Any]
    weights: dict[str, torch.Tensor]


@dataclass
class TrainState:
    """Augmentation, dropout and the learning rate are functions of `step`, so they need no state.

    So are the batches, unless the sampler is adaptive.
    """

    model: nn.Module
    loss: nn.Module
    optimizer: torch.optim.Optimizer
    scaler: torch.amp.GradScaler
    sampler: Sampler
    step: int = 0
    items_seen: int = 0
    seconds: float = 0.0
    best: Best | None = None
    restored_at: int = 0

    @property
    def saves_sampler(self) -> bool:
        return hasattr(self.sampler, "observe") and hasattr(self.sampler, "state_dict")

    def save(self, path: Path) -> None:
        stored = {
            "format": CHECKPOINT_FORMAT,
            "step": self.step,
            "items_seen": self.items_seen,
            "seconds": self.seconds,
            "best": None if self.best is None else vars(self.best),
            **{name: part.state_dict() for name, part in self._parts().items()},
        }
        if self.saves_sampler:
            # The loader never prefetches past such a sampler's epoch, so its pass is the last step's.
            began = max(self.restored_at, (self.step - 1) // len(self.sampler) * len(self.sampler))
            stored["sampler"] = cast(Any, self.sampler).state_dict(consumed=self.step - began)
        with replacing(path) as draft:
            torch.save(stored, draft)

    def restore(self, path: Path) -> None:
        stored = read_tensors(path)
        if not isinstance(stored, Mapping) or stored.get("format") != CHECKPOINT_FORMAT:
            raise UserError(f"{path} is not a checkpoint of format {CHECKPOINT_FORMAT}. Is batchlab up to date?")
        for name, part in self._parts().items():
            part.load_state_dict(stored[name])
        self.step, self.items_seen, self.seconds = stored["step"], stored["items_seen"], stored["seconds"]
        if self.saves_sampler:
            cast(Any, self.sampler).load_state_dict(stored["sampler"])
        self.restored_at = self.step
        self.best = None if stored["best"] is None else Best(**stored["best"])

    def _parts(self) -> dict[str, Any]:
        return {"model": self.model, "loss": self.loss, "optimizer": self.optimizer, "scaler": self.scaler}
