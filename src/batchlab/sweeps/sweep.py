"""The owner of a sweep's jobs, their state and what they share."""

import logging
import os
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hydra._internal.callbacks import Callbacks
from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf, read_write

from batchlab.config.compose import as_written
from batchlab.config.overrides import add_overrides
from batchlab.errors import UserError
from batchlab.options.settings import conf_folder
from batchlab.runs.folder import CorruptFileError
from batchlab.runs.log import Terminal, WarningsOnly, logging_to, print_warning, wording_of
from batchlab.runs.provenance import code_has_changed
from batchlab.runs.record import RunRecord
from batchlab.runs.request import PAUSE
from batchlab.sweeps.command_line import LOCAL, CommandLine
from batchlab.sweeps.folder import Command, add_command, check_sweep_folder, name_race_folder
from batchlab.sweeps.grid import Job, job_config, job_folder, parse_grid, sweep_overrides, sweeper_name, typed_overrides
from batchlab.sweeps.local.workers import start_fork_server
from batchlab.sweeps.searching import prepare_search
from batchlab.sweeps.stopping import catch_stop_signals
from batchlab.sweeps.task import JobRunner
from batchlab.sweeps.watcher import SweepWatcher
from batchlab.system.machine import import_quickly

if TYPE_CHECKING:
    from batchlab.sweeps.local.launcher import SideBySide


class Sweep:
    """A sweep or a race, from its command to its report.

    Hydra gets the sweep as its task function, which is how batchlab's sweeper and launcher reach it.

    Args:
        resuming: True if the command comes from the folder's record, and so is not added to it.

    Attributes:
        folder: The sweep folder, or None until the command has passed its checks.
        runs: The folders of the runs that `run_jobs` finished or saw fail. If any, the report covers only them.
        side_by_side: The scheduler of the jobs, if they run on this machine's workers.
        cleanup: The callbacks to run when the last job has ended, such as stopping the workers.
    """

    config: DictConfig
    watcher: SweepWatcher
    _launcher: Launcher | None

    def __init__(self, command: CommandLine, resuming: bool = False) -> None:
        self._command, self._resuming = command, resuming
        self._words = command.words
        self._shown_warnings: set[str] = set()
        self.runner = JobRunner(command.force)
        self.folder: Path | None = None
        self.runs: list[Path] = []
        self.side_by_side: SideBySide | None = None
        self._launched = 0
        self._folders: dict[tuple[str, ...], Path] = {}
        self.cleanup = ExitStack()

    def __call__(self, config: DictConfig) -> float | None:
        return self.runner(config)

    def __reduce__(self) -> tuple[Any, ...]:
        """Give a launcher that pickles the task function, such as joblib's, only what one job needs."""
        return JobRunner, (self.runner.force, self.runner.terminal and logging.NullHandler())

    def run(self) -> None:
        """Check the command, and then let the sweeper that it names launch the jobs."""
        if int(os.environ.get("WORLD_SIZE", "1")) > 1:
            raise UserError("torchrun takes one run, not a sweep. Run jobs side by side with hydra/launcher=local.")
        if LOCAL in self._words:
            start_fork_server()
        name, overrides = self._command.config_name, [*self._command.flags.overrides, "hydra.mode=MULTIRUN"]
        with self._command.open_hydra() as app, catch_stop_signals(self), self.cleanup:
            self.config = config = app.compose_config(name, overrides, RunMode.MULTIRUN, with_log_configuration=True)
            self._prepare()
            callbacks = Callbacks(config)
            callbacks.on_multirun_start(config=config, config_name=name)
            watchers = (each for each in callbacks.callbacks if isinstance(each, SweepWatcher))
            self.watcher = next(watchers, SweepWatcher())
            context = HydraContext(app.config_loader, callbacks)
            sweeper = Plugins.instance().instantiate_sweeper(hydra_context=context, task_function=self, config=config)
            self._launcher = getattr(sweeper, "launcher", None)
            sweeper.sweep(typed_overrides(config))
            callbacks.on_multirun_end(config=config, config_name=name)

    def open_folder(self) -> Path:
        """Make the sweep folder, and record the command in it for `batchlab resume`."""
        self.folder = Path(self.config.hydra.sweep.dir).absolute()
        self.folder.mkdir(parents=True, exist_ok=True)
        if not self._resuming:
            add_command(self.folder, Command(self._words, str(Path.cwd())))
        return self.folder

    @property
    def slots(self) -> int:
        """The number of jobs that run at a time, or 1 if that is not known."""
        return self.side_by_side.slots if self.side_by_side else 1

    def folder_of(self, job: Job) -> Path:
        if (words := tuple(word for key, word in job.items() if key != PAUSE)) not in self._folders:
            self._folders[words] = job_folder(job_config(self.config, job))
        return self._folders[words]

    def run_jobs(self, jobs: Sequence[Job], spare: Sequence[Job] = ()) -> list[RunRecord]:
        """Launch the jobs, and return the record of each, which has finished, has paused or has failed by itself.

        Any other failure is raised, such as a full disk, or a folder that holds another run.

        Args:
            spare: Jobs that are likely to be asked for next. Workers that would be idle begin them.
        """
        folders = list(map(self.folder_of, jobs))
        self.runs += [folder for job, folder in zip(jobs, folders, strict=True) if PAUSE not in job]
        if self.side_by_side is not None:
            self.side_by_side.spare = {self.folder_of(job): list(job.values()) for job in spare}
        to_launch = {
            folder: list(job.values())
            for job, folder in zip(jobs, folders, strict=True)
            if not _would_fail_again(RunRecord(folder))
        }
        for folder, result in zip(to_launch, self._launch(list(to_launch.values())), strict=True):
            if not _failed_by_itself(RunRecord(folder)):
                _ = result.return_value  # Raises the job's error.
        records = [RunRecord(folder) for folder in folders]
        self.runs += [record.path for record in records if record.metrics.failed_by_itself]
        for record in records:
            for warning in record.metrics.warnings:  # A job of joblib's or submitit's could not show them.
                self.warn_once(warning)
        return records

    def run_alone(self, overrides: Sequence[str], name: str) -> None:
        """Run a last job into the subfolder `name`, with the whole machine. Its failure is raised."""
        if self.side_by_side is not None:
            self.side_by_side.spare = {}
            self.side_by_side.close()
        (result,) = self._launch([[*overrides, f"hydra.sweep.subdir={name}"]])
        _ = result.return_value

    def silence_jobs(self) -> None:
        """Show only the jobs' warnings from now on. Each job's log still gets every message."""
        self.runner.terminal = WarningsOnly(self.warn_once)

    def warn_once(self, message: str) -> None:
        """Print a job's warning, unless an earlier one differed from it only in its figures."""
        if (wording := wording_of(message)) not in self._shown_warnings:
            self._shown_warnings.add(wording)
            print_warning(message)

    def report(self) -> dict[str, Any]:
        """Write the report into the sweep folder, and return the verdict. It is empty if no job has started."""
        if self.folder is None:
            return {}
        sources = [source for source in self.runs or [self.folder] if any(source.glob("**/metrics.json"))]
        if not sources:
            return {}
        import_quickly("batchlab.report.writing")
        from batchlab.report.writing import write_report_of_sweep

        with logging_to(Terminal()):
            return write_report_of_sweep(sources, self.folder, self.runner.force)

    def _launch(self, jobs: list[list[str]]) -> Sequence[JobReturn]:
        assert self._launcher is not None
        self._launched += len(jobs)
        return self._launcher.launch(jobs, self._launched - len(jobs)) if jobs else []

    def _prepare(self) -> None:
        sweeper = sweeper_name(self.config.hydra)
        if sweeper == "RaceSweeper":
            _use_race_folder(self.config)
        check_sweep_folder(Path(self.config.hydra.sweep.dir), self.runner.force)
        if sweeper == "OptunaSweeper":
            self._words = add_overrides(self._words, prepare_search(self.config, self._resuming))
        if sweeper != "RaceSweeper":  # A race checks its candidates first.
            self.open_folder()


def _use_race_folder(config: DictConfig) -> None:
    """Replace the default folder, which is named by the time, so that the same command finds its runs again."""
    shipped = as_written(OmegaConf.load(conf_folder() / "config.yaml"))
    if as_written(config.hydra.sweep)["dir"] == shipped["hydra"]["sweep"]["dir"]:
        folder = name_race_folder(config.hydra.runtime.choices.get("dataset"), parse_grid(sweep_overrides(config)))
        with read_write(config):
            config.hydra.sweep.dir = folder
            config.hydra.overrides.hydra.append(f"hydra.sweep.dir={folder}")  # Each job composes its config anew.


def _failed_by_itself(record: RunRecord) -> bool:
    with suppress(CorruptFileError):
        return record.metrics.failed_by_itself
    return False


def _would_fail_again(record: RunRecord) -> bool:
    """Return True if the run failed in training, and the user's code is still the same."""
    return _failed_by_itself(record) and record.folder.history.exists() and not code_has_changed(record.metrics.sources)
