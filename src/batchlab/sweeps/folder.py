"""The sweep folder, and its record of the commands that ran in it."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from batchlab.runs.folder import RUN_FORMAT, read_json
from batchlab.runs.identity import MACHINE_KEYS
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


def add_command(folder: Path, command: Command) -> None:
    commands = [*(other for other in read_commands(folder) if other != command), command]
    stored = {"format": RUN_FORMAT, "commands": [entry._asdict() for entry in commands]}
    write_atomically(folder / SWEEP_FILE, json.dumps(stored, indent=2) + "\n")


def race_folder(dataset: str | None, grid: Mapping[str, Sequence[str]]) -> str:
    """It is named from what all rows share, so that a race with a further row finds the runs of the others."""
    shared = sorted(
        words[0] for key, words in grid.items() if len(words) == 1 and key not in ("sampler", *MACHINE_KEYS)
    )
    readable = re.sub(r"\W", "_", str(dataset), flags=re.ASCII)
    return f"outputs/sweeps/races/{readable}-{hashlib.sha256(json.dumps(shared).encode()).hexdigest()[:8]}"
