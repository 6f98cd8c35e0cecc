"""The sweep folder, and its record of the commands that ran in it."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from batchlab.errors import UserError, first_few
from batchlab.options.wording import typed_keys
from batchlab.race_folder import RACE_FILE
from batchlab.runs.folder import read_json, reading, write_json
from batchlab.runs.identity import MACHINE_KEYS
from batchlab.runs.upgrade import upgrade_words, with_former_defaults
from batchlab.system.version import __version__

SWEEP_FILE = "sweep.json"
OTHER_FILES = (RACE_FILE, "multirun.yaml", "optimization_results.yaml")
"""The files that a race, Hydra and Optuna write into a sweep folder."""


class Command(NamedTuple):
    """A command that swept into a folder. `version` is the release that recorded it, or None for batchlab 0.1."""

    arguments: list[str]
    working_folder: str
    version: str | None = __version__

    def upgrade(self) -> "Command":
        """Return the command in today's words."""
        return Command(self.arguments if self.version else upgrade_words(self.arguments), self.working_folder)


def read_commands(folder: Path) -> list[Command]:
    """Return the commands that have swept into the folder, oldest first and as they were typed."""
    with reading(folder / SWEEP_FILE) as path:
        stored = read_json(path)["commands"] if path.exists() else []
        return [
            Command([*map(str, entry["arguments"])], str(entry["working_folder"]), entry.get("version"))
            for entry in stored
        ]


def add_command(folder: Path, command: Command) -> None:
    commands = [*(other for other in read_commands(folder) if other.upgrade() != command), command]
    stored = {"begun_by": _read_release(folder), "commands": [each._asdict() for each in commands]}
    write_json(folder / SWEEP_FILE, stored)


def read_served_samplers(folder: Path, command: Command) -> list[str]:
    """Return the override that limits an old `experiment=compare_samplers` to the samplers that it had found suitable.

    batchlab 0.1 dropped the others from the sweeper's settings, which Hydra saved. Resuming saves the override.
    """
    path, recipe = folder / "multirun.yaml", "experiment=compare_samplers"
    if command.version or recipe not in command.arguments or "sampler" in typed_keys(command.arguments):
        return []
    with reading(path):
        saved = yaml.safe_load(path.read_bytes())["hydra"] if path.exists() else {"overrides": {"task": []}}
        if recipe not in (words := saved["overrides"]["task"]) or not saved["sweeper"].get("params"):
            return []
        return [word for word in words if word.startswith("sampler=")] or [
            f"sampler={saved['sweeper']['params']['sampler']}"
        ]


def check_sweep_folder(folder: Path, force: bool) -> None:
    """Refuse a folder whose record is corrupt, or in which a sweep would replace another program's files."""
    taken = [name for name in OTHER_FILES if (folder / name).exists()]
    if not read_commands(folder) and taken and not force:
        raise UserError(
            f"{folder} holds {first_few(taken)}, which a sweep would replace. Move that away, or choose another folder "
            "with hydra.sweep.dir=FOLDER. batchlab train also takes --force."
        )


def apply_sweep_defaults(folder: Path, config: dict[str, Any], overrides: Sequence[str]) -> dict[str, Any]:
    """Return a job's config with the defaults that its sweep began with, so that old and new jobs compare."""
    return with_former_defaults(config, overrides) if has_former_release(folder) else config


def has_former_release(folder: Path) -> bool:
    """Return True if batchlab 0.1 began the sweep, whose jobs then keep that release's defaults."""
    return _read_release(folder) is None


def _read_release(folder: Path) -> str | None:
    """Return the release that began the sweep, or None for batchlab 0.1, which did not record it."""
    path = folder / SWEEP_FILE
    return read_json(path).get("begun_by") if path.exists() else __version__


def name_race_folder(dataset: str | None, grid: Mapping[str, Sequence[str]]) -> str:
    """Name a folder by the settings that all candidates share, so that a race with one more finds the earlier runs."""
    shared = sorted(
        words[0] for key, words in grid.items() if len(words) == 1 and key not in ("sampler", *MACHINE_KEYS)
    )
    readable = re.sub(r"\W", "_", str(dataset), flags=re.ASCII)
    return f"outputs/sweeps/races/{readable}-{hashlib.sha256(json.dumps(shared).encode()).hexdigest()[:8]}"
