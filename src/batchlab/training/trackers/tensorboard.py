"""A run's steps and scores, as TensorBoard events in its folder."""

import json
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from batchlab.evaluation.evaluator import Metrics
from batchlab.runs.folder import RunFolder
from batchlab.training.loggers import Logger, StepValues, scalars, step_scalars


class TensorBoardLogger(Logger):
    def start(self, folder: Path, config: Mapping[str, Any], record: str | None) -> None:
        from torch.utils.tensorboard import SummaryWriter

        self._folder, self._open = str(RunFolder(folder).tensorboard), SummaryWriter
        self._writer = SummaryWriter(self._folder)
        # Indented, so that its Markdown shows it as it is.
        self._writer.add_text("config", textwrap.indent(json.dumps(config, indent=2, default=str), "    "), 0)

    def log_initial(self, validation: Metrics) -> None:
        self._write(scalars("validation", validation), 0)

    @contextmanager
    def training(self, done: int, steps: int, metrics: Sequence[str]) -> Iterator[None]:
        self._writer.close()
        self._writer = self._open(self._folder, purge_step=done + 1)
        yield

    def log_step(self, row: StepValues, validation: Metrics | None) -> None:
        self._write(step_scalars(row, validation), row["step"])

    def flush(self) -> None:
        self._writer.flush()

    def log_test(self, name: str, step: int, metrics: Metrics) -> None:
        self._write(scalars(name, metrics), step)

    def finish(self, status: str) -> None:
        self._writer.close()

    def _write(self, values: Mapping[str, float], step: int) -> None:
        for name, value in values.items():
            self._writer.add_scalar(name, value, step)
