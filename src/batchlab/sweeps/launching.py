"""Handing a command line to Hydra, and the job that Hydra calls back, in this process or in a launcher's."""

import gc
import os
import re
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from batchlab.config.compose import as_written, conf_folder, own_hydra, plain_values, request_of
from batchlab.config.overrides import explained, overridden, quoted
from batchlab.errors import UserError
from batchlab.runs.identity import job_name
from batchlab.runs.log import quietly
from batchlab.sweeps.pool import as_a_pool_job, stopping_with_the_pool
from batchlab.sweeps.watcher import Refusal, SweepWatcher, sweeper_of
from batchlab.system.machine import import_quickly

RACE = "hydra/sweeper=race"


def launch(arguments: Sequence[str], recorded: bool = True) -> None:
    """A run or a sweep, from the words after `batchlab train`. A `recorded` sweep can be resumed."""
    OmegaConf.register_new_resolver("job_name", _job_name, replace=True)
    arguments = [_with_home(word) for word in arguments]
    SweepWatcher.arguments = list(arguments) if recorded else None
    if int(os.environ.get("WORLD_SIZE", "1")) > 1 and os.environ.get("RANK", "0") != "0":
        # Hydra would make each rank a folder by its own clock, and only the first rank's is used.
        arguments = overridden(arguments, ["hydra.run.dir=."])
    with explained(arguments), own_hydra(), _command_line(arguments), stopping_with_the_pool():
        try:
            hydra.main(str(conf_folder()), "config", version_base="1.3")(task)()
        except Refusal as refusal:
            raise refusal.__cause__ or refusal from None


def race_arguments(overrides: Sequence[str], rows: Sequence[str] = (), **settings: float | str | None) -> list[str]:
    """The command for `launch`. Those of the sweeper's `settings` that are None are left as they are."""
    given = [f"hydra.sweeper.{name}={value}" for name, value in settings.items() if value is not None]
    given += [f"hydra.sweeper.rows=[{','.join(map(quoted, rows))}]"] if rows else []
    return ["-m", RACE, *overrides, *given]


def task(config: DictConfig) -> float | None:
    """One job. It returns the validation score that `trainer.monitor` names, for Hydra's sweepers."""
    job = HydraConfig.get()
    racing = sweeper_of(job) == "RaceSweeper"
    if racing and job.mode != RunMode.MULTIRUN:
        raise UserError(f"{RACE} is for a sweep. Add -m, or use batchlab race.")
    try:
        with as_a_pool_job(), quietly() if racing else nullcontext():
            import_quickly("batchlab.experiment")
            from batchlab.experiment import run

            metrics = run(request_of(config, job), Path(as_written(job.runtime)["output_dir"]))
    except Exception as error:
        if job.mode == RunMode.MULTIRUN:  # The sweep goes on, and Hydra raises only its first error at the end.
            if not racing:  # A race says it when it drops the row.
                print(f"This job failed: {error}", file=sys.stderr, flush=True)
            _release_frames(error)
        raise
    finally:
        gc.collect()  # A sweep's jobs share a process, and a model sits in reference cycles.
    return metrics["validation"].get(metrics["monitor"])


def _with_home(word: str) -> str:
    """A shell leaves the ~ in KEY=~/x as it is, and Hydra would make a folder of that name."""
    found = re.fullmatch(r"""(hydra\.(?:run|sweep)\.dir)=(['"]?)~(/.*|)\2""", word)
    return f"{found[1]}={quoted(Path.home())[:-1]}{found[3]}'" if found else word


def _release_frames(error: BaseException | None) -> None:
    """Hydra keeps a job's error until the sweep ends, and its traceback would keep the job's model and data."""
    while error is not None:
        traceback.clear_frames(error.__traceback__)
        error = error.__cause__ or error.__context__


def _job_name(*, _root_: DictConfig) -> str:
    return job_name(plain_values(_root_, resolve=False), _root_.hydra.runtime.choices)


@contextmanager
def _command_line(arguments: Sequence[str]) -> Iterator[None]:
    """Hydra reads sys.argv, and prints errors and exits unless this variable tells it to raise them."""
    argv, full_error = sys.argv, os.environ.get("HYDRA_FULL_ERROR")
    # Hydra's parser takes the overrides only as one unbroken run, so -m goes first wherever it was typed.
    program = argv[0] if argv[0].endswith("train.py") else "batchlab train"  # Tab completion goes by it.
    sys.argv = [program, *sorted(arguments, key=lambda word: word not in ("-m", "--multirun"))]
    os.environ["HYDRA_FULL_ERROR"] = "1"
    try:
        yield
    finally:
        sys.argv = argv
        if full_error is None:
            del os.environ["HYDRA_FULL_ERROR"]
        else:
            os.environ["HYDRA_FULL_ERROR"] = full_error
