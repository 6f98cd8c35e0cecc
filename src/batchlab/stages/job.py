"""A run in progress, from locking its folder to recording how it ended."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from batchlab.compute.ranks import Ranks
from batchlab.config.auto import with_recorded
from batchlab.config.inheritance import settings_to_inherit, with_inherited
from batchlab.config.validate import Config
from batchlab.data.cache.folder import release_folders
from batchlab.data.splits import Splits
from batchlab.errors import DataError, UserError
from batchlab.runs import reuse
from batchlab.runs.identity import run_identity
from batchlab.runs.lineage import ancestors_trained_on, weights_trained_on
from batchlab.runs.log import LogFile, WarningList, logging_to
from batchlab.runs.metrics import DataSummary
from batchlab.runs.provenance import Provenance, conceal_paths
from batchlab.runs.record import RunRecord
from batchlab.runs.request import Request, without_pause
from batchlab.runs.scores import headline
from batchlab.stages.provenance import build_provenance, files_changed_since
from batchlab.system.faults import MachineFault, explain_machine_faults, resume_command
from batchlab.system.files import remove_temporary_files
from batchlab.system.signals import Signals
from batchlab.training.checkpoints import read_checkpoint
from batchlab.training_record import TrainingRecord

log = logging.getLogger(__name__)

FAULTS = {"machine_fault": MachineFault, "data_fault": DataError}
"""The entries of metrics.json that say why a run failed."""
RESULTS = ("steps", "best_step", "validation", "test", "test_sets")
"""The entries that move to `extended_from` when a finished run is extended."""


class Job:
    """A run as one rank sees it. Only the main rank reads and writes the `record`, and it tells the others.

    A folder in which training has begun is not written to before `begin`, so a refused run leaves it as it was.

    Attributes:
        request: The settings asked for. A resumed run has the defaults that it began with.
        earlier: The request of the run that this one resumes.
        inherited: The settings taken from the run of the first weights.
        trained_before: The data that the first weights were trained on.
        checkpoint: The checkpoint to resume from, between `read_checkpoint` and its use.
    """

    def __init__(self, request: Request, path: Path) -> None:
        self.request, self.record = request, RunRecord(path)
        self.folder, self.ranks, self.signals = self.record.folder, Ranks.join(), Signals()
        self.earlier: Request | None = None
        self.inherited: dict[str, Any] | None = None
        self.trained_before = TrainingRecord()
        self.provenance: Provenance = {}
        self.checkpoint: dict[str, Any] | None = None
        self.corrupt_checkpoint: Path | None = None
        self._log, self._warnings = LogFile(self.folder.log, request.environment.conceal_text), WarningList()
        self._has_begun = False

    @contextmanager
    def claim(self, force: bool, terminal: logging.Handler) -> Iterator["Job"]:
        """Lock the folder, log and catch signals during the block, and record its failure.

        Args:
            force: Replace files that have the names of a run's, in a folder that holds no run.
        """
        with self.signals.catch(), self._as_main_rank(force, terminal) if self.ranks.is_main else self._silently():
            try:
                yield self
            finally:
                release_folders()

    def result(self) -> dict[str, Any]:
        """Return the entries of metrics.json, on every rank."""
        return self.ranks.from_main(lambda: self.record.metrics.as_dict())

    def configure(self) -> Config:
        """Return the checked config, with what it takes from the run of `model.weights`, and from its own start."""
        request, is_new = self.ranks.from_main(lambda: self.request), self.earlier is None
        config = Config(request.config, request.choices, request.overrides, request.explicit)
        begun = None if is_new else self.record.metrics
        self.inherited = self.ranks.from_main(lambda: settings_to_inherit(config, begun))
        self.trained_before = self.ranks.from_main(
            lambda: weights_trained_on(config.model.weights) if is_new else ancestors_trained_on(self.folder)
        )
        config = with_inherited(config, self.inherited)
        recorded = self.ranks.from_main(lambda: None if is_new else self.record.config)
        return config if recorded is None else with_recorded(config, recorded)

    def is_done(self, config: Config, splits: Splits) -> bool:
        """Return True if the folder holds this very run, as far as it is to go. Refuse a folder with another run."""
        self.provenance = conceal_paths(build_provenance(config, splits), self.request.environment)
        digests = [file.digest for role, file in sorted(self.provenance.items()) if "model.weights" not in role]
        if len(set(self.ranks.from_all((run_identity(config.values, splits.fingerprint), *digests)))) > 1:
            raise UserError("The ranks have different settings or data. Give each node the same command and files.")
        return self.ranks.from_main(lambda: self._check_is_done(config, splits))

    def read_checkpoint(self) -> bool:
        """Read the newest valid checkpoint, and return True if there is one."""
        self.checkpoint, self.corrupt_checkpoint = self.ranks.from_main(self._read_checkpoint)
        return self.checkpoint is not None

    def begin(self, config: Mapping[str, Any], **setup: Any) -> None:
        """Start writing to the folder: record the request and these entries, and store the config, without a pause."""
        request, metrics = self.request.without_pause(), self.record.metrics
        outdated = ["error", *FAULTS, *["pauses"] * self._extends()]
        self._has_begun = True
        remove_temporary_files(self.folder.files)
        self._log.begin()
        if metrics.is_finished:
            results = {key: value for key, value in metrics.as_dict().items() if key in RESULTS}
            setup["extended_from"] = [*metrics.extended_from, results]
            outdated += results
        asked = {"sampler": request.choices.get("sampler"), "seed": request.config.get("seed")}
        asked |= {"choices": request.choices, "overrides": request.overrides, "config_dirs": request.config_dirs}
        asked |= {"environment": request.environment.digests} if request.environment.digests else {}
        # In this order, a kill never leaves a larger budget beside the status `finished`.
        self.update(status="running", without=outdated, **asked | setup)
        request.write(self.folder.request)
        self.record.write_config(request.environment.conceal(without_pause(config)))

    def update(self, **entries: Any) -> None:
        """Write these entries and the warnings so far to metrics.json. Do nothing on the other ranks."""
        if self.ranks.is_main:
            new = map(self.request.environment.conceal_text, self._warnings.summaries)
            self.record.update(**entries, warnings=list(dict.fromkeys([*self.record.metrics.warnings, *new])))

    @contextmanager
    def _as_main_rank(self, force: bool, terminal: logging.Handler) -> Iterator[None]:
        with logging_to(self._log, terminal, self._warnings):
            reuse.clear_foreign_files(self.folder, self.request, force)
            with reuse.lock_folder(self.folder), self._record_failure(), explain_machine_faults(self.folder.path):
                if self.folder.has_trained:
                    self.earlier = Request.read(self.folder.request)
                    self.request = self.request.following(self.earlier)
                    reuse.check_same_settings(self.record, self.earlier, self.request)
                else:
                    self.record.start_anew()
                    self.request.without_pause().write(self.folder.request)
                    self.begin(self.request.config)
                yield

    @contextmanager
    def _silently(self) -> Iterator[None]:
        self.record.start_anew()
        with logging_to(logging.NullHandler()), explain_machine_faults(self.folder.path):
            yield

    @contextmanager
    def _record_failure(self) -> Iterator[None]:
        try:
            yield
        except (KeyboardInterrupt, SystemExit):
            self._record_end(status="interrupted")
            if self._has_begun and not self.request.data_from_python:
                log.info("Resume with: %s", resume_command(self.folder.path))
            raise
        except Exception as error:
            log.debug("The run failed", exc_info=True)
            cause = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
            fault = {key: True for key, kind in FAULTS.items() if isinstance(error, kind)}
            self._record_end(status="failed", error=self.request.environment.conceal_text(cause), **fault)
            raise

    def _record_end(self, **entries: Any) -> None:
        if self._has_begun and not self.record.metrics.is_finished:
            with suppress(OSError):  # The disk may be full. The error on its way out says so.
                self.update(**entries)

    def _check_is_done(self, config: Config, splits: Splits) -> bool:
        if self.earlier is None:
            return False
        reuse.check_same_data(self.record, DataSummary(**splits.describe()))
        reuse.check_same_files(self.record, self.provenance, partial(files_changed_since, config, splits))
        if self._extends():
            return False
        if not self.record.metrics.is_finished:
            share = config.trainer.pause_at
            if has_paused := share is not None and self.record.metrics.pause_at(share) is not None:
                log.info("%s has reached trainer.pause_at=%g, and is left as it is.", self.folder.path, share)
            return has_paused
        log.info("%s is finished, and is left as it is. test: %s", self.folder.path, headline(self.record.metrics.test))
        return True

    def _extends(self) -> bool:
        return self.earlier is not None and self.request.extends(self.earlier, self.record.config)

    def _read_checkpoint(self) -> tuple[dict[str, Any] | None, Path | None]:
        stored, corrupt = read_checkpoint(self.folder)
        if stored is None and self.record.metrics.is_finished and self.record.metrics.steps:
            raise UserError(
                f"{self.folder.path} has no checkpoint left, so it can't be extended. Start a new run from its "
                f"weights: model.weights={self.folder.weights}"
            )
        return stored, corrupt
