"""An average of the weights along a run, which is scored and saved in place of the live ones."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm

from batchlab.errors import UserError
from batchlab.training.settings import TrainerSettings


class Average(ABC):
    """A copy of the live `model`, whose parameters are the average of the live ones at `count` steps."""

    def __init__(self, live: nn.Module) -> None:
        self._live, self.model, self.count = live, copy.deepcopy(live), 0
        pairs = zip(self.model.parameters(), live.parameters(), strict=True)
        learning = [(mean, parameter) for mean, parameter in pairs if parameter.requires_grad]
        self._means, self._parameters = [mean for mean, _ in learning], [parameter for _, parameter in learning]

    @abstractmethod
    def _share(self, step: int) -> float:
        """Return the share that this step's weights have in the new average."""

    @torch.no_grad()
    def update(self, step: int) -> None:
        if self._means and (share := self._share(step)):
            torch._foreach_lerp_(tuple(self._means), tuple(self._parameters), share)
            self.count += 1

    @torch.no_grad()
    def to_score(self, feed: Callable[[nn.Module], None]) -> nn.Module:
        """Return the averaged model, ready to be scored. `feed` passes training batches through it.

        Averaged weights give other activations than any of their terms did, so batch norm's statistics are measured
        anew. A layer that the live model has in eval mode keeps its statistics.
        """
        for own, live in zip(self.model.buffers(), self._live.buffers(), strict=True):
            own.copy_(live)
        for copied, layer in zip(self.model.modules(), self._live.modules(), strict=True):
            copied.training = layer.training
        norms = [layer for layer in self.model.modules() if isinstance(layer, _BatchNorm) and layer.training]
        for layer in norms:
            layer.reset_running_stats()
            layer.momentum = None  # Every batch counts the same.
        if norms:
            feed(self.model)
        return self.model

    def state_dict(self) -> dict[str, Any]:
        return {"count": self.count, "means": [mean.detach() for mean in self._means] if self.count else []}

    @torch.no_grad()
    def load_state_dict(self, stored: Mapping[str, Any]) -> None:
        self.count = stored["count"]
        for mean, value in zip(self._means, stored["means"], strict=False):
            mean.copy_(value)


class ExponentialAverage(Average):
    """An average in which each step counts `decay` times as much as the next, and the initial weights not at all."""

    def __init__(self, live: nn.Module, decay: float) -> None:
        super().__init__(live)
        self._decay = decay

    def _share(self, step: int) -> float:
        return (1 - self._decay) / (1 - self._decay ** (self.count + 1))


class LastAverage(Average):
    """The mean of the weights at the `last` validations, which come every so many steps and after the last."""

    def __init__(self, live: nn.Module, last: int, every: int, steps: int) -> None:
        super().__init__(live)
        self._steps = [*range(every, steps, every)[-last:], steps][-last:]

    def _share(self, step: int) -> float:
        return 1 / (self.count + 1) if step in self._steps else 0

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"steps": self._steps}

    def load_state_dict(self, stored: Mapping[str, Any]) -> None:
        """Restore the mean, unless the run was extended and so has other last validations."""
        if stored["steps"] == self._steps:
            super().load_state_dict(stored)


def choose_average(settings: TrainerSettings, model: nn.Module, steps: int) -> Average | None:
    """Return the average that `ema` or `average_last` asks for, in a run of so many steps."""
    last, every = settings.average_last, settings.validation_interval or steps
    if last is None:
        return None if settings.ema is None else ExponentialAverage(model, settings.ema)
    if (validations := -(-steps // every)) < last:
        raise UserError(
            f"trainer.average_last={last} averages the weights at so many validations, and {steps:,} steps have "
            f"{validations}. Use trainer.eval_every={max(1, steps // (5 * last))}, or trainer.average_last=null."
        )
    return LastAverage(model, last, every, steps)
