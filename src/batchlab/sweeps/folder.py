"""The sweep folder, and its record of the commands that ran in it."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from batchlab.errors import UserError, first_few
from batchlab.runs.folder import RUN_FORMAT, read_json
from batchlab.runs.identity import MACHINE_KEYS
from batchlab.runs.race import RACE_FILE
from batchlab.runs.request import corrupt_file
from batchlab.runs.upgrade import with_former_defaults
from batchlab.system.files import write_atomically
from batchlab.system.version import __version__

SWEEP_FILE = "sweep.json"
OTHER_FILES = (RACE_FILE, "multirun.yaml", "optimization_results.yaml")
"""What a race, Hydra and Optuna write beside it."""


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


def add_command(folder: Path, command: Command) -> None:
    commands = [*(other for other in read_commands(folder) if other != command), command]
    stored = {"format": RUN_FORMAT, "begun_by": _begun_by(folder), "commands": [each._asdict() for each in commands]}
    write_atomically(folder / SWEEP_FILE, json.dumps(stored, indent=2) + "\n")


def check_sweep_folder(folder: Path, force: bool) -> None:
    """Refuse a folder whose record is corrupt, or in which a sweep would replace another program's files."""
    if (
        not read_commands(folder)
        and not force
        and (taken := [name for name in OTHER_FILES if (folder / name).exists()])
    ):
        raise UserError(
            f"{folder} holds {first_few(taken)}, which a sweep would replace. Move that away, or choose another folder "
            "with hydra.sweep.dir=FOLDER. batchlab train also takes --force."
        )


def as_a_job_of(folder: Path, config: dict[str, Any], overrides: Sequence[str]) -> dict[str, Any]:
    """Return a job's config with the defaults that its sweep began with, so that old and new jobs compare."""
    return config if _begun_by(folder) else with_former_defaults(config, overrides)


def _begun_by(folder: Path) -> str | None:
    """The release that began the sweep. batchlab 0.1 did not say."""
    path = folder / SWEEP_FILE
    return read_json(path).get("begun_by") if path.exists() else __version__


def race_folder(dataset: str | None, grid: Mapping[str, Sequence[str]]) -> str:
    """It is named from what all rows share, so that a race with a further row finds the runs of the others."""
    shared = sorted(
        words[0] for key, words in grid.items() if len(words) == 1 and key not in ("sampler", *MACHINE_KEYS)
    )
    readable = re.sub(r"\W", "_", str(dataset), flags=re.ASCII)
    return f"outputs/sweeps/races/{readable}-{hashlib.sha256(json.dumps(shared).encode()).hexdigest()[:8]}"
