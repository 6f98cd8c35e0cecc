"""The Hydra callback that prints a line for each job that ends, with the time that is left."""

import math
import time
from pathlib import Path
from typing import Any

from hydra.core.utils import JobReturn, JobStatus
from hydra.experimental.callback import Callback
from omegaconf import DictConfig, OmegaConf

from batchlab.report.document import printable
from batchlab.runs.folder import RunFolder
from batchlab.runs.request import PAUSE
from batchlab.sweeps.grid import parse_grid, sweep_overrides, sweeper_name, swept_keys, typed_overrides


class SweepWatcher(Callback):
    """A printer of a sweep's progress.

    A launcher may give each job its own copy, so the number of jobs that have trained is read from the sweep folder.

    Attributes:
        keys: The keys that tell the jobs apart.
        unnamed: The name of a job that sets none of those but the seed.
        total: The number of jobs, if it is known.
    """

    def __init__(self) -> None:
        self._folder: Path | None = None
        self.keys: list[str] = []
        self.unnamed = ""
        self.total: int | None = None
        self.started = time.time()

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        """Count the jobs, and find the keys in which they differ."""
        self._folder, words = Path(config.hydra.sweep.dir).absolute(), sweep_overrides(config)
        grid = parse_grid(words, skip_intervals=True)
        self.keys = [*swept_keys(grid), *(key for word in words if (key := word.partition("=")[0]) not in grid)]
        is_grid = sweeper_name(config.hydra) == "BasicSweeper"
        self.total = math.prod(map(len, grid.values())) if is_grid else config.hydra.sweeper.get("n_trials")

    def on_job_end(self, config: DictConfig, job_return: JobReturn, **kwargs: Any) -> None:
        """Print the job's number, settings and score."""
        if self._folder is None:  # The job is a single run.
            return
        outcome = "failed"
        if job_return.status == JobStatus.COMPLETED:
            outcome = "done" if job_return.return_value is None else f"validation {job_return.return_value:.4f}"
        number = config.hydra.job.num + 1
        words = [word for word in typed_overrides(config) if word.lstrip("+").partition("=")[0] in self.keys]
        name = " ".join([self.unnamed] * all(word.startswith("seed=") for word in words) + words).strip()
        if job_return.status == JobStatus.COMPLETED and (share := OmegaConf.select(config, PAUSE)) is not None:
            outcome += f" after {share:.0%} of the steps"
        of = "" if self.total is None else f" of {self.total}"
        left = self._describe_time_left(self._folder, number)
        print(printable(f"Run {number}{of}{name and ', '}{name}: {outcome}.{left}"), flush=True)

    def _describe_time_left(self, folder: Path, number: int) -> str:
        weights = folder.glob(f"*/{RunFolder(Path()).weights.name}")
        # Jobs that were finished before this command say nothing of the pace.
        trained = sum(path.stat().st_mtime >= self.started for path in weights)
        if not trained or self.total is None or number >= self.total:
            return ""
        return f" About {format_duration((time.time() - self.started) / trained * (self.total - number))} left."


def format_duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
