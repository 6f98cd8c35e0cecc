"""A run as one rank sees it. Only the main rank reads and writes the run folder, and it tells the others."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from batchlab.builders.inheritance import settings_to_inherit, with_inherited
from batchlab.builders.lineage import inherited_by, record_of_weights
from batchlab.builders.sources import build_sources, files_changed_since
from batchlab.compute.ranks import Ranks
from batchlab.config.validate import Config
from batchlab.data.cache.folder import release_folders
from batchlab.data.splits import Splits
from batchlab.data.training_record import TrainingRecord
from batchlab.errors import UserError
from batchlab.runs.folder import RunFolder
from batchlab.runs.identity import run_identity
from batchlab.runs.lifecycle import Attempt
from batchlab.runs.log import logging_to
from batchlab.runs.request import Request
from batchlab.runs.sources import Sources, concealed
from batchlab.system.faults import explain_machine_faults
from batchlab.system.signals import Signals
from batchlab.training.checkpoints import read_checkpoint


@dataclass
class Job:
    """`checkpoint` is the one to resume from, between `read_checkpoint` and its use.

    `inherited` are the settings that it takes from the run of its first weights, and `trained_before` is their data.
    """

    attempt: Attempt
    ranks: Ranks
    signals: Signals
    checkpoint: dict[str, Any] | None = None
    corrupt_checkpoint: Path | None = None
    sources: Sources = field(default_factory=dict)
    inherited: dict[str, Any] | None = None
    trained_before: TrainingRecord = field(default_factory=TrainingRecord)

    @classmethod
    @contextmanager
    def claim(cls, request: Request, path: Path, force: bool) -> Iterator["Job"]:
        """Lock the folder and catch signals for the length of the block."""
        job = cls(Attempt(RunFolder(path), request, force), Ranks.join(), Signals())
        with job.signals.caught(), job.attempt.claimed() if job.ranks.is_main else _silenced(path):
            try:
                yield job
            finally:
                release_folders()

    @property
    def folder(self) -> RunFolder:
        return self.attempt.folder

    def metrics(self) -> dict[str, Any]:
        return self.ranks.from_main(lambda: self.folder.metrics)

    def configure(self) -> Config:
        """With the settings that it takes from the run that `model.weights` names."""
        request = self.ranks.from_main(lambda: self.attempt.request)
        config = Config(request.config, request.choices, request.overrides)
        earlier = None if self.attempt.earlier is None else self.folder.metrics
        self.inherited = self.ranks.from_main(lambda: settings_to_inherit(config, earlier))
        self.trained_before = self.ranks.from_main(
            lambda: record_of_weights(config) if earlier is None else inherited_by(self.folder)
        )
        return with_inherited(config, self.inherited)

    def is_finished(self, config: Config, splits: Splits) -> bool:
        """Whether the folder holds this very run, finished. Another run is refused."""
        self.sources = concealed(build_sources(config, splits), self.attempt.request.environment)
        digests = [source["digest"] for name, source in sorted(self.sources.items()) if "model.weights" not in name]
        if len(set(self.ranks.from_all((run_identity(config.values, splits.fingerprint), *digests)))) > 1:
            raise UserError("The ranks have different settings or data. Give each node the same command and files.")
        culprits = partial(files_changed_since, config, splits)
        return self.ranks.from_main(lambda: self.attempt.is_finished(splits.describe(), self.sources, culprits))

    def read_checkpoint(self) -> bool:
        """Whether there is one."""
        self.checkpoint, self.corrupt_checkpoint = self.ranks.from_main(lambda: _newest_checkpoint(self.folder))
        return self.checkpoint is not None


@contextmanager
def _silenced(path: Path) -> Iterator[None]:
    with logging_to(logging.NullHandler()), explain_machine_faults(path):
        yield


def _newest_checkpoint(folder: RunFolder) -> tuple[dict[str, Any] | None, Path | None]:
    stored, corrupt = read_checkpoint(folder)
    if stored is None and folder.metrics.get("status") == "finished" and folder.metrics.get("steps"):
        raise UserError(
            f"{folder.path} has no checkpoint left, so it can't be extended. Start a new run from its weights: "
            f"model.weights={folder.weights}"
        )
    return stored, corrupt
