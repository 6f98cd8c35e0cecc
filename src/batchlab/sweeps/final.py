"""Training a race's pick once more, into the `best` folder."""

from contextlib import suppress
from itertools import count
from pathlib import Path

from batchlab.race_folder import BEST
from batchlab.runs.folder import CorruptFileError
from batchlab.runs.race import train_alike
from batchlab.runs.record import RunRecord
from batchlab.runs.reuse import lock_folder


def set_other_pick_aside(folder: Path, overrides: list[str]) -> Path | None:
    """Rename a race's `best` to `best-1`, or the next free name, unless it has these overrides. Return the new path."""
    best = RunRecord(folder / BEST)
    with suppress(CorruptFileError):  # Then it holds no run, and the new run sees to it that nothing is replaced.
        if not train_alike(best.metrics.overrides, overrides):
            with lock_folder(best.folder):  # Raises an error if the run is still going.
                free = next(path for number in count(1) if not (path := folder / f"{BEST}-{number}").exists())
            return best.path.rename(free)
    return None
