"""The training step and loop, with their state, schedules and loggers."""

from batchlab.training.loggers import Logger
from batchlab.training.schedules import (
    ConstantSchedule,
    CosineSchedule,
    ExponentialSchedule,
    LinearSchedule,
    MultiStepSchedule,
    StepSchedule,
)

__all__ = [
    "ConstantSchedule",
    "CosineSchedule",
    "ExponentialSchedule",
    "LinearSchedule",
    "Logger",
    "MultiStepSchedule",
    "StepSchedule",
]
