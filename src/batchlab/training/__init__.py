"""The loop, its state, schedules and devices."""

from batchlab.training.schedules import ConstantSchedule, CosineSchedule, ExponentialSchedule, StepSchedule

__all__ = ["ConstantSchedule", "CosineSchedule", "ExponentialSchedule", "StepSchedule"]
