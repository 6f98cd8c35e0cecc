"""A wrapper that keeps a logger's failure from stopping the run."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from batchlab.errors import first_line
from batchlab.evaluation.evaluator import Metrics
from batchlab.training.loggers import Logger, StepValues

log = logging.getLogger(__name__)


class Guarded(Logger):
    """A logger that is dropped with a warning at its first error, and is then only told how the run ends."""

    def __init__(self, name: str, logger: Logger) -> None:
        self.name, self._logger, self._failed = name, logger, False

    def start(self, folder: Path, config: Mapping[str, Any], record: str | None) -> str | None:
        made = self._call(self._logger.start, folder, config, record)
        return record if made is None else str(made)

    def log_initial(self, validation: Metrics) -> None:
        self._call(self._logger.log_initial, dict(validation))

    @contextmanager
    def training(self, done: int, steps: int, metrics: Sequence[str]) -> Iterator[None]:
        stack = ExitStack()
        self._call(lambda: stack.enter_context(self._logger.training(done, steps, metrics)))
        try:
            yield
        finally:
            self._call(stack.close)

    def log_step(self, row: StepValues, validation: Metrics | None) -> None:
        self._call(self._logger.log_step, dict(row), None if validation is None else dict(validation))

    def flush(self) -> None:
        self._call(self._logger.flush)

    def log_test(self, name: str, step: int, metrics: Metrics) -> None:
        self._call(self._logger.log_test, name, step, dict(metrics))

    def finish(self, status: str) -> None:
        if self._failed:
            with suppress(Exception):
                self._logger.finish(status)
        else:
            self._call(self._logger.finish, status)

    def _call(self, method: Any, *arguments: Any) -> Any:
        if self._failed:
            return None
        try:
            return method(*arguments)
        except Exception as error:
            self._failed = True
            log.debug(f"The logger {self.name} failed", exc_info=True)
            log.warning(
                f"The logger {self.name} failed, and gets no more of this run. "
                f"The run goes on, and its folder has everything.\n  {first_line(error)}"
            )
            return None
