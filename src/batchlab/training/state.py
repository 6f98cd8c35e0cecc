"""The state of training, which a checkpoint holds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, cast

import torch
from torch import nn

from batchlab.losses.pml import load_unregistered_state, unregistered_state
from batchlab.samplers.steps import Sampler, adapts, counts_consumed, is_builtin
from batchlab.training.averaging import Average
from batchlab.training.shards import ClassShards


@dataclass
class Best:
    step: int
    validation: dict[str, Any]
    weights: dict[str, torch.Tensor]


@dataclass
class TrainState:
    """Everything that the next step depends on.

    Augmentation, dropout and the learning rate are functions of `step`, so they need no state. Neither do the batches,
    unless the sampler is adaptive.

    Args:
        unscored: The last step's row of the history, while its validation is still to be done.
        last_batch: The last step's indices, by which a user's sampler is checked when it resumes.
    """

    model: nn.Module
    loss: nn.Module
    optimizer: torch.optim.Optimizer
    scaler: torch.amp.GradScaler
    sampler: Sampler
    shards: ClassShards = field(default_factory=ClassShards)
    average: Average | None = None
    step: int = 0
    items_seen: int = 0
    seconds: float = 0.0
    best: Best | None = None
    unscored: dict[str, Any] | None = None
    restored_at: int = 0
    last_batch: torch.Tensor | None = None

    @property
    def saves_sampler(self) -> bool:
        return adapts(self.sampler) and hasattr(self.sampler, "state_dict")

    def state_dict(self) -> dict[str, Any]:
        """Return a checkpoint's contents. Every rank must call it, and the main rank's suit any number of ranks."""
        stored = {
            "unscored": self.unscored,
            "step": self.step,
            "items_seen": self.items_seen,
            "seconds": self.seconds,
            "best": None if self.best is None else vars(self.best),
            **{name: component.state_dict() for name, component in self._components().items()},
        }
        if unregistered := unregistered_state(self.loss):
            stored["loss_attributes"] = unregistered
        if not is_builtin(self.sampler):
            stored["last_batch"] = self.last_batch
        if self.saves_sampler and not counts_consumed(self.sampler):
            stored["sampler"] = cast(Any, self.sampler).state_dict()
        elif self.saves_sampler:
            # The loader never prefetches past such a sampler's epoch, so its pass is the last step's.
            began = max(self.restored_at, (self.step - 1) // len(self.sampler) * len(self.sampler))
            stored["sampler"] = cast(Any, self.sampler).state_dict(consumed=self.step - began)
        return self.shards.join(stored, self.loss, self.optimizer)

    def load_state_dict(self, stored: Mapping[str, Any]) -> None:
        stored = self.shards.split(stored, self.loss, self.optimizer)
        fused = [{"fused": group["fused"]} if "fused" in group else {} for group in self.optimizer.param_groups]
        for group, own in zip(stored["optimizer"]["param_groups"], fused, strict=True):
            group.update(own)  # Fusing depends on the device, which may be another now.
        for name, component in self._components().items():
            component.load_state_dict(stored[name])
        load_unregistered_state(self.loss, stored.get("loss_attributes", {}))
        self._match_strides()
        self.unscored = stored["unscored"]
        self.step, self.items_seen, self.seconds = stored["step"], stored["items_seen"], stored["seconds"]
        if self.saves_sampler:
            cast(Any, self.sampler).load_state_dict(stored["sampler"])
        self.restored_at, self.last_batch = self.step, stored.get("last_batch")
        self.best = None if stored["best"] is None else Best(**stored["best"])

    def _match_strides(self) -> None:
        """Give the moments their parameter's layout, which varies by device. Fused Adam walks both in memory order."""
        for parameter, state in self.optimizer.state.items():
            for name, value in state.items():
                if isinstance(value, torch.Tensor) and value.ndim > 1 and value.shape == parameter.shape:
                    state[name] = torch.empty_like(parameter, dtype=value.dtype).copy_(value)

    def _components(self) -> dict[str, Any]:
        usual = {"model": self.model, "loss": self.loss, "optimizer": self.optimizer, "scaler": self.scaler}
        return usual | ({"average": self.average} if self.average else {})
