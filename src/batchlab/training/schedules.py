"""Learning-rate schedules, which map the steps done so far to a factor on the optimiser's rate and keep no state."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from batchlab.errors import number_in, positive, whole_number

Schedule = Callable[[int], float]
Unit = Literal["steps", "epochs"]


class ConstantSchedule:
    """Keeps the optimiser's rate as it is."""

    def __call__(self, done: int) -> float:
        return 1.0


@dataclass(frozen=True)
class StepSchedule:
    """Multiplies the rate by `gamma` after `every` steps or epochs, again and again."""

    every: int = 10
    gamma: float = 0.95
    unit: Unit = "epochs"
    steps_per_epoch: int = 1

    def __post_init__(self) -> None:
        positive("every", self.every, example=10)
        number_in("gamma", self.gamma, 1e-9, 1, example=0.95)

    def __call__(self, done: int) -> float:
        return self.gamma ** (done // (self.every * (self.steps_per_epoch if self.unit == "epochs" else 1)))


@dataclass(frozen=True)
class MultiStepSchedule:
    """Multiplies the rate by `gamma` after each of these numbers of steps or epochs."""

    milestones: Sequence[int] = (20, 28, 32)
    gamma: float = 0.1
    unit: Unit = "epochs"
    steps_per_epoch: int = 1

    def __post_init__(self) -> None:
        for milestone in self.milestones:
            whole_number("milestones", milestone)
        number_in("gamma", self.gamma, 1e-9, 1, example=0.1)

    def __call__(self, done: int) -> float:
        reached = done // (self.steps_per_epoch if self.unit == "epochs" else 1)
        return self.gamma ** sum(milestone <= reached for milestone in self.milestones)


@dataclass(frozen=True)
class _WarmUpAndFall(ABC):
    total_steps: int
    warmup: float = 0
    final: float = 0.0
    unit: Unit = "steps"
    steps_per_epoch: int = 1

    def __post_init__(self) -> None:
        number_in("warmup", self.warmup, 0, example=50)
        number_in("final", self.final, 0, 1, example=0.01)

    @property
    def _warmup_steps(self) -> int:
        return round(self.warmup * (self.steps_per_epoch if self.unit == "epochs" else 1))

    @abstractmethod
    def __call__(self, done: int) -> float: ...


class LinearSchedule(_WarmUpAndFall):
    """Rises in a line for `warmup` steps or epochs, then falls in a line to `final` times the rate."""

    def __call__(self, done: int) -> float:
        warmup = self._warmup_steps
        if done < warmup:
            return (done + 1) / warmup
        return self._decay((done - warmup) / max(self.total_steps - warmup, 1))

    def _decay(self, progress: float) -> float:
        return self.final + (1 - self.final) * (1 - progress)


class CosineSchedule(LinearSchedule):
    """Rises in a line for `warmup` steps or epochs, then falls along half a cosine to `final` times the rate."""

    def _decay(self, progress: float) -> float:
        return self.final + (1 - self.final) * (1 + math.cos(math.pi * progress)) / 2


@dataclass(frozen=True)
class ExponentialSchedule(_WarmUpAndFall):
    """Falls by the same factor every step, to `final` times the rate. The rate is faded in during `warmup`."""

    final: float = 0.01

    def __post_init__(self) -> None:
        super().__post_init__()
        positive("final", self.final, example=0.01)

    def __call__(self, done: int) -> float:
        return min(1, (done + 1) / max(self._warmup_steps, 1)) * self.final ** (done / self.total_steps)
