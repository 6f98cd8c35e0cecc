"""race.json: the settings of the latest race in a sweep folder."""

import re
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from batchlab.runs.folder import read_json, reading, write_json
from batchlab.runs.upgrade import upgrade_words
from batchlab.system.version import __version__

RACE_FILE = "race.json"


@dataclass(frozen=True)
class RaceRecord:
    """The settings of the sweeper, with their defaults filled in.

    Args:
        overrides: The overrides that make the grid of candidates.
        unsuitable: The reason for each sampler that the race left out, if it chose the samplers.
        rows: The values of `--row`, as typed.
        shared: The overrides that the race added, so that its candidates agree in what they left to `auto`.
        minutes: The `trainer.minutes` from which the steps among those were timed.
    """

    overrides: list[str]
    metric: str
    margin: float
    confidence: float
    max_runs: int
    best_over: str | None
    unsuitable: dict[str, str]
    rows: list[str] = field(default_factory=list)
    shared: list[str] = field(default_factory=list)
    minutes: float | None = None

    @classmethod
    def read(cls, folder: Path) -> "RaceRecord | None":
        path = folder / RACE_FILE
        if not path.exists():
            return None
        from pydantic import TypeAdapter

        with reading(path):
            stored = read_json(path)
            record = TypeAdapter(cls).validate_python(stored)
        if "version" in stored:
            return record
        rows = [" ".join(upgrade_words(row_overrides(row))) for row in record.rows]  # batchlab 0.1 wrote no version.
        return replace(record, overrides=upgrade_words(record.overrides), rows=rows)

    def timed_steps(self, minutes: float) -> int | None:
        """Return the steps that the race's timing gave for these minutes, or None if it timed no such budget."""
        values = dict(word.partition("=")[::2] for word in self.shared)
        return int(values["trainer.steps"]) if self.minutes == minutes else None

    def write(self, folder: Path) -> None:
        write_json(folder / RACE_FILE, {"version": __version__, **asdict(self)})


def row_overrides(row: str) -> list[str]:
    """Split one `--row` into its overrides. A space ends an override only where the next key starts."""
    return [word for word in re.split(r"\s+(?=[+~]*[\w./@]+=|~)", row.strip()) if word]
