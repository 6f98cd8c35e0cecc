"""The place of a race's model, for which the race's folder stands wherever a run is asked for."""

import re
from pathlib import Path

from batchlab.errors import UserError

RACE_FILE = "race.json"
BEST = "best"


def run_folder_of(path: Path) -> Path:
    """Return the run with the model of a race's folder. Any other path is returned as it is."""
    if not (path / RACE_FILE).is_file() or (path / "weights.safetensors").exists():
        return path
    if not (path / BEST).is_dir():
        raise UserError(
            f"The race in {path} has no model yet. Give its batchlab race command again, without --no-final, or "
            "name one of the runs in that folder."
        )
    return path / BEST


def is_final_run(path: Path) -> bool:
    """Return True for a race's `best`, and for `best-1` and so on, which hold the models of its earlier picks."""
    return bool(re.fullmatch(rf"{BEST}(-\d+)?", path.name)) and (path.parent / RACE_FILE).is_file()
