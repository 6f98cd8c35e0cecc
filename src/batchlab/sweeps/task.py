"""The job that Hydra calls back, in this process or in a launcher's."""

import gc
import sys
import traceback
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from batchlab.config.compose import as_written, request_of
from batchlab.errors import UserError
from batchlab.runs.log import quietly
from batchlab.runs.request import Request
from batchlab.sweeps.folder import as_a_job_of
from batchlab.sweeps.pool import as_a_pool_job
from batchlab.sweeps.watcher import SweepWatcher, sweeper_of
from batchlab.system.machine import import_quickly

RACE = "hydra/sweeper=race"


def task(config: DictConfig) -> float | None:
    """One job. It returns the validation score that `trainer.monitor` names, for Hydra's sweepers."""
    job = HydraConfig.get()
    racing = sweeper_of(job) == "RaceSweeper"
    if racing and job.mode != RunMode.MULTIRUN:
        raise UserError(f"{RACE} is for a sweep. Add -m, or use batchlab race.")
    try:
        with as_a_pool_job(), quietly() if racing else nullcontext():
            return score_of(*asked_of(config), SweepWatcher.force)
    except Exception as error:
        if job.mode == RunMode.MULTIRUN:  # The sweep goes on, and Hydra raises only its first error at the end.
            tell_of_failure(job, error)
            _release_frames(error)
        raise


def asked_of(config: DictConfig) -> tuple[Request, Path]:
    """What the job that Hydra is in is to run, and where."""
    job = HydraConfig.get()
    request = request_of(config, job)
    if job.mode == RunMode.MULTIRUN:
        request = replace(request, config=as_a_job_of(Path(job.sweep.dir), request.config, request.overrides))
    return request, Path(as_written(job.runtime)["output_dir"])


def score_of(request: Request, folder: Path, force: bool = False) -> float | None:
    import_quickly("batchlab.experiment")
    from batchlab.experiment import run

    try:
        metrics = run(request, folder, force=force)
    finally:
        gc.collect()  # A sweep's jobs share a process, and a model sits in reference cycles.
    return metrics["validation"].get(metrics["monitor"])


def tell_of_failure(hydra_node: object, error: BaseException) -> None:
    if sweeper_of(hydra_node) != "RaceSweeper":  # A race says it when it drops the row.
        print(f"This job failed: {error}", file=sys.stderr, flush=True)


def _release_frames(error: BaseException) -> None:
    """Hydra keeps a job's error until the sweep ends, and its traceback would keep the job's model and data."""
    error.__cause__ = RuntimeError(f"In the job:\n{''.join(traceback.format_exception(error))}")
    error.__traceback__ = error.__context__ = None
    gc.collect()
