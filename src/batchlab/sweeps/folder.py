"""What a sweep needs beyond its jobs: a record of its commands, and a way to stop jobs that run side by side."""

import json
import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from hydra.experimental.callback import Callback
from omegaconf import DictConfig

from batchlab.errors import UserError
from batchlab.runs.folder import RUN_FORMAT, RunFolder, read_json
from batchlab.runs.request import damaged
from batchlab.system.faults import resume_command
from batchlab.system.files import write_whole
from batchlab.system.locks import is_held_elsewhere
from batchlab.system.signals import STOP_SIGNALS, Interrupted, handling

SWEEP_FILE = "sweep.json"
SAVING_SECONDS = 30


class Command(NamedTuple):
    arguments: list[str]
    working_folder: str


def read_commands(folder: Path) -> list[Command]:
    """Each that has swept into the folder, oldest first."""
    path = folder / SWEEP_FILE
    try:
        stored = read_json(path)["commands"] if path.exists() else []
        return [Command([*map(str, entry["arguments"])], str(entry["working_folder"])) for entry in stored]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise damaged(path, error) from error


class SweepWatcher(Callback):
    """Notes a sweep's folder. Hydra calls nothing at the end of a sweep in which a job failed, so it can't report.

    Attributes:
        arguments: The command to add to the folder's record.
    """

    folder: ClassVar[Path | None] = None
    arguments: ClassVar[list[str] | None] = None

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        try:
            if int(os.environ.get("WORLD_SIZE", "1")) > 1:
                raise UserError(
                    "torchrun takes one run, not a sweep. Run jobs side by side with hydra/launcher=joblib."
                )
            SweepWatcher.folder = folder = Path(config.hydra.sweep.dir).absolute()
            commands = read_commands(folder)
        except UserError as error:  # Hydra would make a warning of it, and go on.
            print(f"error: {error}", file=sys.stderr)
            sys.exit(2)
        if self.arguments is not None and (command := Command(self.arguments, str(Path.cwd()))) not in commands:
            folder.mkdir(parents=True, exist_ok=True)
            stored = {"format": RUN_FORMAT, "commands": [entry._asdict() for entry in (*commands, command)]}
            write_whole(folder / SWEEP_FILE, json.dumps(stored, indent=2) + "\n")


@contextmanager
def stopping_with_the_pool() -> Iterator[None]:
    """For the process that launches. joblib kills its workers when this is interrupted, so they get to save first."""
    stopping = False

    def stop(number: int, _frame: Any) -> None:
        nonlocal stopping
        workers = [child.pid for child in multiprocessing.active_children() if child.pid and _in_a_pool(child)]
        if workers and SweepWatcher.folder is not None and not stopping:
            stopping, deadline = True, time.monotonic() + SAVING_SECONDS
            for worker in workers:
                with suppress(ProcessLookupError):
                    os.kill(worker, number)
            locks = list(SweepWatcher.folder.rglob(RunFolder(Path()).lock.name))
            while any(map(is_held_elsewhere, locks)) and time.monotonic() < deadline:
                time.sleep(0.1)
        raise Interrupted(number)

    try:
        with handling(STOP_SIGNALS, stop):
            yield
    except KeyboardInterrupt:
        if SweepWatcher.folder is not None:
            print(f"Carry on with the whole sweep: {resume_command(SweepWatcher.folder)}", file=sys.stderr)
        raise


class _PoolWorker:
    """Keeps its handlers between jobs, since joblib kills all workers if one dies. Once told, it starts no job."""

    busy, told = False, 0

    @contextmanager
    def job(self) -> Iterator[None]:
        if _in_a_pool(multiprocessing.current_process()):
            for number in STOP_SIGNALS:
                signal.signal(number, self._receive)
        if self.told:
            raise Interrupted(self.told)
        self.busy = True
        try:
            yield
        finally:
            self.busy = False

    def _receive(self, number: int, _frame: Any) -> None:
        self.told = number
        if self.busy:
            raise Interrupted(number)


as_a_pool_job = _PoolWorker().job


def _in_a_pool(process: object) -> bool:
    return "loky" in type(process).__module__
