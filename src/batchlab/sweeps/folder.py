"""The sweep folder, and its record of the commands that ran in it."""

import json
import os
import sys
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from hydra.experimental.callback import Callback
from omegaconf import DictConfig

from batchlab.errors import UserError
from batchlab.runs.folder import RUN_FORMAT, read_json
from batchlab.runs.request import corrupt_file
from batchlab.system.files import write_atomically

SWEEP_FILE = "sweep.json"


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
        raise corrupt_file(path, error) from error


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
            write_atomically(folder / SWEEP_FILE, json.dumps(stored, indent=2) + "\n")
