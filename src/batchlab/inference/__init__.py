"""A finished run's model in use. `batchlab.load` gives one."""

from batchlab.inference.model import TrainedModel
from batchlab.inference.results import Enrollment, Identification, Match, Verification

__all__ = ["Enrollment", "Identification", "Match", "TrainedModel", "Verification"]
