"""Handing a command line to Hydra."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import hydra
from omegaconf import DictConfig, OmegaConf

from batchlab.config.compose import own_hydra
from batchlab.config.overrides import explain_override_errors, overridden, quoted
from batchlab.options.settings import conf_folder
from batchlab.runs.identity import job_name
from batchlab.sweeps.grid import job_values
from batchlab.sweeps.local.workers import import_ahead, stopping_the_workers
from batchlab.sweeps.pool import stopping_with_the_pool
from batchlab.sweeps.task import RACE, task
from batchlab.sweeps.watcher import Refusal, SweepWatcher
from batchlab.system.memo import remembering

LOCAL = "hydra/launcher=local"


def launch(arguments: Sequence[str], recorded: bool = True) -> None:
    """A run or a sweep, from the words after `batchlab train`. A `recorded` sweep can be resumed."""
    OmegaConf.register_new_resolver("job_name", _job_name, replace=True)
    SweepWatcher.force = "--force" in arguments
    arguments = [_with_home(word) for word in arguments if word != "--force"]
    if LOCAL in arguments:
        import_ahead()
    SweepWatcher.arguments = list(arguments) if recorded else None
    if int(os.environ.get("WORLD_SIZE", "1")) > 1 and os.environ.get("RANK", "0") != "0":
        # Hydra would make each rank a folder by its own clock, and only the first rank's is used.
        arguments = overridden(arguments, ["hydra.run.dir=."])
    with explain_override_errors(arguments), own_hydra(), _command_line(arguments), stopping_with_the_pool():
        try:
            with remembering(), stopping_the_workers():
                hydra.main(str(conf_folder()), "config", version_base="1.3")(task)()
        except Refusal as refusal:
            raise refusal.__cause__ or refusal from None


def race_arguments(overrides: Sequence[str], rows: Sequence[str] = (), **settings: float | str | None) -> list[str]:
    """The command for `launch`. Those of the sweeper's `settings` that are None are left as they are."""
    given = [f"hydra.sweeper.{name}={value}" for name, value in settings.items() if value is not None]
    given += [f"hydra.sweeper.rows=[{','.join(map(quoted, rows))}]"] if rows else []
    keys = {word.partition("=")[0] for word in overrides}
    if {"hydra.launcher.jobs", "hydra.launcher.threads"} & keys and "hydra/launcher" not in keys:
        given.append(LOCAL)  # The sweeper falls back on it too late for those keys.
    return ["-m", RACE, *overrides, *given]


def _with_home(word: str) -> str:
    """A shell leaves the ~ in KEY=~/x as it is, and Hydra would make a folder of that name."""
    found = re.fullmatch(r"""(hydra\.(?:run|sweep)\.dir)=(['"]?)~(/.*|)\2""", word)
    return f"{found[1]}={quoted(Path.home())[:-1]}{found[3]}'" if found else word


def _job_name(*, _root_: DictConfig) -> str:
    return job_name(job_values(_root_, resolve=False), _root_.hydra.runtime.choices)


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
