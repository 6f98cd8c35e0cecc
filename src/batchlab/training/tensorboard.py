"""A run's steps and scores, as TensorBoard events."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from batchlab.errors import UserError
from batchlab.evaluation.evaluator import Metrics
from batchlab.training.loggers import Logger, StepValues


class TensorBoardLogger(Logger):
    def __init__(self, folder: Path) -> None:
        if find_spec("tensorboard") is None:
            raise UserError("trainer.tensorboard=true needs TensorBoard. Install it with: pip install tensorboard")
        self._folder = folder

    @contextmanager
    def training(self, done: int, steps: int, metrics: Sequence[str]) -> Iterator[None]:
        with self._open(purge_step=done + 1) as self._writer:
            yield

    def log_step(self, row: StepValues, validation: Metrics | None) -> None:
        _write(self._writer, "train", {name: value for name, value in row.items() if name != "step"}, row["step"])
        _write(self._writer, "validation", validation or {}, row["step"])

    def log_test(self, name: str, step: int, metrics: Metrics) -> None:
        with self._open() as writer:
            _write(writer, name, metrics, step)

    def _open(self, purge_step: int | None = None) -> Any:
        from torch.utils.tensorboard import SummaryWriter

        return SummaryWriter(str(self._folder), purge_step=purge_step)


def _write(writer: Any, section: str, values: Mapping[str, Any], step: int) -> None:
    for name, value in values.items():
        if not isinstance(value, Mapping):
            writer.add_scalar(f"{section}/{name}", value, step)
