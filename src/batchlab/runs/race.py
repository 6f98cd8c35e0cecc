"""race.json: the settings of the latest race in a sweep folder, and what its runs alone don't tell."""

import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from batchlab.race_folder import RACE_FILE
from batchlab.runs.folder import read_json, reading, write_json
from batchlab.runs.identity import MACHINE_KEYS, REPLICATE_KEYS
from batchlab.runs.upgrade import upgrade_words
from batchlab.system.version import __version__

STEPS = "trainer.steps"


@dataclass(frozen=True)
class Stopped:
    """A candidate that was stopped early, by the overrides that set it apart.

    Args:
        share: The share of their steps that its runs had reached.
        behind: Its mean distance from the leader there, over its `replicates`.
    """

    overrides: list[str]
    share: float
    replicates: int
    behind: float


@dataclass(frozen=True)
class Clock:
    """A race's limit in `minutes`, and all that it has caused. A race that resumes does the same again.

    Args:
        seconds: The time that is used up.
        is_planned: The steps are settled.
        steps: The steps of the candidates' runs, and `final_steps` those of the last run, where `auto` was too many.
        hurried_at: The round before which all but the finalists were stopped.
        ended_at: The round for which no time was left.
    """

    minutes: float
    seconds: float = 0.0
    is_planned: bool = False
    steps: int | None = None
    final_steps: int | None = None
    hurried_at: int | None = None
    ended_at: int | None = None


@dataclass(frozen=True)
class RaceRecord:
    """The settings of the sweeper, with their defaults filled in.

    Args:
        overrides: The overrides that make the grid of candidates.
        unsuitable: The reason for each sampler that the race left out, if it chose the samplers.
        rows: The values of `--row`, as typed.
        shared: The overrides that the race added, so that its candidates agree in what they left to `auto`.
        minutes: The `trainer.minutes` from which the steps among those were timed.
        keys: The keys in which the candidates differ.
        rivals: The overrides of each rival of `auto`, if the race chose its candidates.
        noise: The variance of the difference between two candidates' partial runs, and its degrees of freedom.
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
    keys: list[str] = field(default_factory=list)
    rivals: list[str] = field(default_factory=list)
    early_stop: bool = True
    final: bool = True
    stopped: list[Stopped] = field(default_factory=list)
    noise: tuple[float, int] = (0.0, 0)
    clock: Clock | None = None
    has_ended: bool = False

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

    def following(self, earlier: "RaceRecord | None") -> "RaceRecord":
        """Return this record with the clock of the `earlier` one, if that is the same race with the same limit."""
        if earlier is None or earlier.clock is None or self.clock is None:
            return self

        def settings(race: RaceRecord) -> tuple[object, ...]:
            return race.margin, race.confidence, race.max_runs, race.best_over, race.rows, race.early_stop, race.final

        is_same = settings(self) == settings(earlier) and train_alike(self.overrides, earlier.overrides)
        return replace(self, clock=earlier.clock) if is_same and self.clock.minutes == earlier.clock.minutes else self

    def timed_steps(self, minutes: float) -> int | None:
        """Return the steps that the race's timing gave for these minutes, or None if it timed no such budget."""
        values = dict(word.partition("=")[::2] for word in self.shared)
        return int(values[STEPS]) if self.minutes == minutes else None

    def final_overrides(self, of_a_run: Iterable[str]) -> list[str]:
        """Return the overrides that train a run's candidate once more, on the seed and split that were typed."""
        words = [word for word in of_a_run if key_of(word) not in REPLICATE_KEYS]
        words += [word for word in self.overrides if key_of(word) in REPLICATE_KEYS and "," not in word]
        if self.clock is None or self.clock.final_steps is None:
            return words
        return [*(word for word in words if key_of(word) != STEPS), f"{STEPS}={self.clock.final_steps}"]

    def write(self, folder: Path) -> None:
        write_json(folder / RACE_FILE, {"version": __version__, **asdict(self)})


def key_of(override: str) -> str:
    return override.lstrip("+~").partition("=")[0]


def train_alike(overrides: Iterable[str], others: Iterable[str]) -> bool:
    """Return True if two lists of overrides differ only in order, and in keys that don't change the result."""
    return all(key_of(word) in MACHINE_KEYS for word in set(overrides) ^ set(others))


def row_overrides(row: str) -> list[str]:
    """Split one `--row` into its overrides. A space ends an override only where the next key starts."""
    return [word for word in re.split(r"\s+(?=[+~]*[\w./@]+=|~)", row.strip()) if word]
