"""A line for each job of a sweep that ends, with the time that is left."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from batchlab.runs.folder import RunFolder


@dataclass
class Progress:
    """A launcher may give each job a copy of this, so what the others have done is read from the folder.

    Args:
        keys: Those that tell the jobs apart.
        exact: False while `total` is a guess.
    """

    folder: Path
    keys: Sequence[str]
    total: int | None = None
    exact: bool = True
    started: float = field(default_factory=time.time)

    def line(self, number: int, overrides: Sequence[str], outcome: str) -> str:
        """`number` counts from 1."""
        name = " ".join(word for word in overrides if word.lstrip("+").partition("=")[0] in self.keys)
        of = "" if self.total is None else f" of {'' if self.exact else 'about '}{self.total}"
        return f"Run {number}{of}{name and ', '}{name}: {outcome}.{self._time_left(number)}"

    def _time_left(self, number: int) -> str:
        """Jobs that were finished before say nothing of the pace."""
        weights = self.folder.glob(f"*/{RunFolder(Path()).weights.name}")
        trained = sum(path.stat().st_mtime >= self.started for path in weights)
        if not trained or self.total is None or number >= self.total:
            return ""
        return f" About {duration((time.time() - self.started) / trained * (self.total - number))} left."


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
