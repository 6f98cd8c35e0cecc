"""race.json: what the latest race in a sweep folder was asked to decide."""

import json
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path

from batchlab.runs.folder import RUN_FORMAT, read_json
from batchlab.runs.request import corrupt_file
from batchlab.system.files import write_atomically

RACE_FILE = "race.json"


@dataclass(frozen=True)
class RaceRecord:
    """The settings of the sweeper, with their defaults filled in.

    Args:
        overrides: Those that make the rows.
        unsuitable: Where the race chose the samplers, why it left out each of the others.
        rows: Those beside the grid, as typed.
    """

    overrides: list[str]
    metric: str
    margin: float
    confidence: float
    max_runs: int
    best_over: str | None
    unsuitable: dict[str, str]
    rows: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, folder: Path) -> "RaceRecord | None":
        path = folder / RACE_FILE
        if not path.exists():
            return None
        from pydantic import TypeAdapter

        try:
            return TypeAdapter(cls).validate_python(read_json(path))
        except (OSError, ValueError) as error:
            raise corrupt_file(path, error) from error

    def write(self, folder: Path) -> None:
        write_atomically(folder / RACE_FILE, json.dumps({"format": RUN_FORMAT, **asdict(self)}, indent=2) + "\n")


def row_overrides(row: str) -> list[str]:
    """Those in one `--row`. A space ends one only where the next key starts."""
    return [word for word in re.split(r"\s+(?=[+~]*[\w./@]+=|~)", row.strip()) if word]
