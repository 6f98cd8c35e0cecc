"""The request that a run, or a command that uses a trained model, makes of its data."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from batchlab.data.modality import Modality
from batchlab.data.settings import DataSettings, LoaderSettings
from batchlab.system.cache import SweepCache
from batchlab.system.limits import usable_cores
from batchlab.training_record import TrainingRecord


@dataclass(frozen=True)
class DataRequest:
    """The settings and the purpose by which a dataset is read and its held-out items are chosen.

    Attributes:
        trains: True if a model will be trained on the data.
        needs_reference: True if scoring takes a mean or a cohort from the training items.
        trained: The data that the model was trained on before, which is never scored as unseen.
        modality: A trained model's modality, which reads the items in place of the dataset's own.
        tests_all: True to score all the data, or the test part that it brings, and to draw no part.
        known_classes: The classes that a trained model classifies. Data of only these is scored by items.
        has_reference: True if a trained model brings its class means, so that no training item is needed.
    """

    settings: DataSettings
    loader: LoaderSettings
    trains: bool
    needs_reference: bool
    trained: TrainingRecord = field(default_factory=TrainingRecord)
    cache: SweepCache = field(default_factory=SweepCache)
    modality: Modality | None = None
    tests_all: bool = False
    known_classes: Sequence[Any] = ()
    has_reference: bool = False

    @property
    def workers(self) -> int:
        """The number of processes that decode and check files."""
        return usable_cores() if self.loader.workers == "auto" else self.loader.workers
