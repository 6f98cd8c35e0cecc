"""The function that Hydra calls for each job, in this process or in a launcher's."""

import gc
import logging
import sys
import traceback
from dataclasses import dataclass, field, replace
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from batchlab.config.compose import as_written, make_request
from batchlab.errors import UserError
from batchlab.runs.request import Request
from batchlab.sweeps.command_line import RACE
from batchlab.sweeps.folder import apply_sweep_defaults
from batchlab.sweeps.grid import sweeper_name
from batchlab.sweeps.stopping import STOP_GUARD
from batchlab.system.cache import SweepCache
from batchlab.system.machine import import_quickly


@dataclass
class JobRunner:
    """The runner of a command's jobs in one process, with the cache that they share there.

    Args:
        force: Replace files in a job's folder that batchlab did not write.
        terminal: The handler that shows a job's messages. By default all are printed.
    """

    force: bool = False
    terminal: logging.Handler | None = None
    cache: SweepCache = field(default_factory=SweepCache)

    def __call__(self, config: DictConfig) -> float | None:
        """Run Hydra's current job."""
        job = HydraConfig.get()
        if sweeper_name(job) == "RaceSweeper" and job.mode != RunMode.MULTIRUN:
            raise UserError(f"{RACE} is for a sweep. Add -m, or use batchlab race.")
        try:
            with STOP_GUARD.running_job():
                return self.run(*read_current_job(config))
        except Exception as error:
            if job.mode != RunMode.MULTIRUN:
                raise
            failure = error
        # The sweep goes on, and Hydra raises only its first error at the end. Within `except`, Python 3.10 would
        # put the traceback back.
        print_failure(job, failure)
        _release_frames(failure)
        raise failure

    def run(self, request: Request, folder: Path) -> float | None:
        """Train in the folder, and return the validation score that `trainer.monitor` names."""
        import_quickly("batchlab.experiment")
        from batchlab.experiment import run

        try:
            metrics = run(request, folder, force=self.force, cache=self.cache, terminal=self.terminal)
        finally:
            gc.collect()  # A sweep's jobs share a process, and a model sits in reference cycles.
        if metrics["status"] == "finished":
            return metrics["validation"].get(metrics["monitor"])
        share = request.config["trainer"]["pause_at"]
        return next(pause["score"] for pause in metrics["pauses"] if pause["share"] == share)


def read_current_job(config: DictConfig) -> tuple[Request, Path]:
    """Return the request and the folder of Hydra's current job."""
    job = HydraConfig.get()
    request = make_request(config, job)
    if job.mode == RunMode.MULTIRUN:
        request = replace(request, config=apply_sweep_defaults(Path(job.sweep.dir), request.config, request.overrides))
    return request, Path(as_written(job.runtime)["output_dir"])


def print_failure(hydra_node: object, error: BaseException) -> None:
    if sweeper_name(hydra_node) != "RaceSweeper":  # A race gives the reason when it drops the candidate.
        print(f"This job failed: {error}", file=sys.stderr, flush=True)


def _release_frames(error: BaseException) -> None:
    """Turn the traceback into text. Hydra keeps the error, whose frames would keep the job's model and data."""
    error.__cause__ = RuntimeError(f"In the job:\n{''.join(traceback.format_exception(error))}")
    error.__traceback__ = error.__context__ = None
    gc.collect()
