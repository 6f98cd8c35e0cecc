"""The loop, its state, schedules and devices."""

from batchlab.training.schedules import ConstantSchedule, CosineSchedule, StepSchedule

__all__ = ["ConstantSchedule", "CosineSchedule", "StepSchedule"]
