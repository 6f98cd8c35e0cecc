"""A run's settings, steps and scores, as a run of Weights & Biases. W&B's environment variables say where."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from batchlab.evaluation.evaluator import Metrics
from batchlab.training.loggers import Logger, StepValues, scalars, step_scalars


class WandbLogger(Logger):
    """A logger with a W&B run of its own, which leaves alone any run that the user's program has open."""

    def start(self, folder: Path, config: Mapping[str, Any], record: str | None) -> str:
        import wandb

        self._run = wandb.init(
            project=os.environ.get("WANDB_PROJECT", "batchlab"),
            name=os.environ.get("WANDB_NAME", folder.name),
            dir=os.environ.get("WANDB_DIR", folder),
            id=record,
            resume="allow" if record else None,
            reinit="create_new",
            settings=wandb.Settings(console="off"),
        )
        self._run.config.update(dict(config), allow_val_change=True)
        self._first = self._run.step
        return str(self._run.id)

    def log_initial(self, validation: Metrics) -> None:
        self._log(scalars("validation", validation), 0)

    def log_step(self, row: StepValues, validation: Metrics | None) -> None:
        self._log(step_scalars(row, validation), row["step"])

    def log_test(self, name: str, step: int, metrics: Metrics) -> None:
        self._run.summary.update(scalars(name, metrics) | {"best_step": step})

    def finish(self, status: str) -> None:
        self._run.finish(exit_code=int(status != "finished"))

    def _log(self, values: dict[str, float], step: int) -> None:
        if step >= self._first:  # A run that was killed takes its last steps again.
            self._run.log(values, step=step, commit=True)
