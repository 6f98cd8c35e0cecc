"""What batchlab adds to any sweep, as a callback of Hydra's."""

import math
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

from hydra.core.global_hydra import GlobalHydra
from hydra.core.utils import JobReturn, JobStatus
from hydra.errors import HydraException
from hydra.experimental.callback import Callback
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf, read_write

from batchlab.config.compose import as_written
from batchlab.config.overrides import overridden
from batchlab.errors import UserError
from batchlab.options.settings import conf_folder
from batchlab.report.document import printable
from batchlab.sweeps.composing import QuickComposer
from batchlab.sweeps.folder import Command, add_command, check_sweep_folder, race_folder
from batchlab.sweeps.grid import grid_of, jobs_of, sweep_overrides, swept_keys, typed_overrides
from batchlab.sweeps.progress import Progress
from batchlab.sweeps.searching import prepare_search
from batchlab.system.machine import import_quickly


class Refusal(BaseException):
    """Carries an error, as its cause, out of a callback. Hydra would make a warning of an Exception, and go on."""


class SweepWatcher(Callback):
    """Hydra calls nothing at the end of a sweep in which a job failed, so the report is left to whoever launched it.

    Attributes:
        arguments: The command to add to the folder's record. None while a recorded one is resumed.
        runs: Those that the report is about, where that is not every run in the folder.
        force: The command may replace files that batchlab did not write.
    """

    folder: ClassVar[Path | None] = None
    arguments: ClassVar[list[str] | None] = None
    runs: ClassVar[list[Path] | None] = None
    force: ClassVar[bool] = False
    progress: Progress | None = None

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        try:
            self._prepare(config)
        except Exception as error:
            raise Refusal from error

    def on_job_end(self, config: DictConfig, job_return: JobReturn, **kwargs: Any) -> None:
        if self.progress is not None:
            outcome = "failed"
            if job_return.status == JobStatus.COMPLETED:
                outcome = "done" if job_return.return_value is None else f"validation {job_return.return_value:.4f}"
            line = self.progress.line(config.hydra.job.num + 1, typed_overrides(config), outcome)
            print(printable(line), flush=True)

    @classmethod
    def of(cls, context: HydraContext) -> "SweepWatcher":
        return next((each for each in context.callbacks.callbacks if isinstance(each, cls)), cls())

    @classmethod
    def record_command(cls, config: DictConfig) -> Path:
        """Once the sweep is known to make sense. Returns its folder."""
        cls.folder, cls.runs = Path(config.hydra.sweep.dir).absolute(), None
        cls.folder.mkdir(parents=True, exist_ok=True)
        if cls.arguments is not None:
            add_command(cls.folder, Command(cls.arguments, str(Path.cwd())))
        return cls.folder

    def _prepare(self, config: DictConfig) -> None:
        if int(os.environ.get("WORLD_SIZE", "1")) > 1:
            raise UserError("torchrun takes one run, not a sweep. Run jobs side by side with hydra/launcher=local.")
        if config.hydra.runtime.choices["hydra/launcher"] in ("basic", "local"):  # Others pickle the loader.
            loader: Any = GlobalHydra.instance().config_loader()
            loader.load_sweep_config = QuickComposer(loader)
        sweeper = sweeper_of(config.hydra)
        if sweeper == "RaceSweeper":
            _give_a_lasting_folder(config)
        check_sweep_folder(Path(config.hydra.sweep.dir), self.force)
        if config.hydra.runtime.choices.get("experiment") == "compare_samplers":
            _keep_suitable_samplers(config)
        if sweeper == "RaceSweeper":
            import_quickly("batchlab.sweeps.racing")
            return  # It has checks of its own to come, and keeps its own count.
        if sweeper == "OptunaSweeper":
            repeating = prepare_search(config, resuming=self.arguments is None)
            SweepWatcher.arguments = self.arguments and overridden(self.arguments, repeating)

        folder, words = self.record_command(config), sweep_overrides(config)
        grid = grid_of(words, skip_intervals=True)
        keys = [*swept_keys(grid), *(key for word in words if (key := word.partition("=")[0]) not in grid)]
        total = (
            math.prod(map(len, grid.values())) if sweeper == "BasicSweeper" else config.hydra.sweeper.get("n_trials")
        )
        self.progress = Progress(folder, keys, total)


def sweeper_of(hydra_node: Any) -> str:
    """The name of its class."""
    return str(hydra_node.sweeper._target_).rpartition(".")[2]


def _give_a_lasting_folder(config: DictConfig) -> None:
    """In place of one named by the time, so that the same command finds its runs again."""
    shipped = as_written(OmegaConf.load(conf_folder() / "config.yaml"))
    if as_written(config.hydra.sweep)["dir"] == shipped["hydra"]["sweep"]["dir"]:
        folder = race_folder(config.hydra.runtime.choices.get("dataset"), grid_of(sweep_overrides(config)))
        with read_write(config):
            config.hydra.sweep.dir = folder
            config.hydra.overrides.hydra.append(f"hydra.sweep.dir={folder}")  # Each job composes its config anew.


def _keep_suitable_samplers(config: DictConfig) -> None:
    """Of those that the experiment lists. Whatever else is wrong, the jobs will say."""
    if "sampler" in grid_of(typed_overrides(config), skip_intervals=True):
        return
    import_quickly("batchlab.sweeps.probing")
    from batchlab.sweeps.probing import Probe

    probe, objections = Probe(config), {}
    with suppress(UserError, HydraException):
        grid = grid_of(sweep_overrides(config), skip_intervals=True)
        for word in grid["sampler"]:
            reasons = (probe.objection(job) for job in jobs_of(grid | {"sampler": [word], "seed": ["seed=0"]}))
            objections[word.partition("=")[2]] = min(reasons, key=bool)
    if suitable := [name for name, reason in objections.items() if not reason]:
        with read_write(config):
            config.hydra.sweeper.params.sampler = ",".join(suitable)
        for name, reason in objections.items():
            if reason:
                print(f"Left out {name}: {reason}", flush=True)
