"""All that the next step depends on, and the checkpoint that stores it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn

from batchlab.errors import UserError
from batchlab.storage import read_tensors, replacing

CHECKPOINT_FORMAT = 1


@dataclass
class Best:
    step: int
    validation: dict[str, Any]
    weights: dict[str, torch.Tensor]


@dataclass
class TrainState:
    """Batches, augmentation, dropout and the learning rate are functions of `step`, so they need no state."""

    model: nn.Module
    loss: nn.Module
    optimizer: torch.optim.Optimizer
    scaler: torch.amp.GradScaler
    step: int = 0
    items_seen: int = 0
    seconds: float = 0.0
    best: Best | None = None

    def save(self, path: Path) -> None:
        stored = {
            "format": CHECKPOINT_FORMAT,
            "step": self.step,
            "items_seen": self.items_seen,
            "seconds": self.seconds,
            "best": None if self.best is None else vars(self.best),
            **{name: part.state_dict() for name, part in self._parts().items()},
        }
        with replacing(path) as draft:
            torch.save(stored, draft)

    def restore(self, path: Path) -> None:
        stored = read_tensors(path)
        if not isinstance(stored, Mapping) or stored.get("format") != CHECKPOINT_FORMAT:
            raise UserError(f"{path} is not a checkpoint of format {CHECKPOINT_FORMAT}. Is batchlab up to date?")
        for name, part in self._parts().items():
            part.load_state_dict(stored[name])
        self.step, self.items_seen, self.seconds = stored["step"], stored["items_seen"], stored["seconds"]
        self.best = None if stored["best"] is None else Best(**stored["best"])

    def _parts(self) -> dict[str, Any]:
        return {"model": self.model, "loss": self.loss, "optimizer": self.optimizer, "scaler": self.scaler}
