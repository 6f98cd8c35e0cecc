"""A run's settings, steps and scores, as a run of MLflow. MLflow's environment variables say where."""

import os
import re
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from batchlab.evaluation.evaluator import Metrics
from batchlab.options.wording import as_typed
from batchlab.runs.identity import flatten
from batchlab.training.loggers import Logger, StepValues, scalars, step_scalars

STATUSES = {"finished": "FINISHED", "interrupted": "KILLED", "failed": "FAILED"}
MOST_WAITING = 1000
"""The most values that are sent in one request."""


class MLflowLogger(Logger):
    """A logger with an MLflow client of its own, which leaves alone any run that the user's program has open."""

    def start(self, folder: Path, config: Mapping[str, Any], record: str | None) -> str:
        from mlflow import MlflowClient, entities

        self._client, self._entities, self._waiting = MlflowClient(), entities, list[Any]()
        run = self._find_run(record) or self._client.create_run(self._experiment_id(), run_name=folder.name)
        self._id, self._sent = run.info.run_id, run.data.metrics.get("train/step", -1)
        self._client.update_run(self._id, "RUNNING")
        settings = {_as_key(key): as_typed(value) for key, value in flatten(config).items()}
        # A parameter can't be changed, as the budget of an extended run is.
        changed = {key: value for key, value in settings.items() if run.data.params.get(key, value) != value}
        params = [entities.Param(key, value) for key, value in settings.items() if key not in run.data.params]
        tags = [entities.RunTag(key, value) for key, value in (changed | {"folder": str(folder)}).items()]
        self._client.log_batch(self._id, params=params, tags=tags)
        return str(self._id)

    def log_initial(self, validation: Metrics) -> None:
        self._log_once(scalars("validation", validation), 0)

    def log_step(self, row: StepValues, validation: Metrics | None) -> None:
        self._log_once(step_scalars(row, validation), row["step"])
        if validation is not None or len(self._waiting) >= MOST_WAITING:
            self.flush()

    def flush(self) -> None:
        waiting, self._waiting = self._waiting, []
        self._client.log_batch(self._id, metrics=waiting)

    def log_test(self, name: str, step: int, metrics: Metrics) -> None:
        # MLflow shows the value of the highest step, and an extended run's best weights may be earlier ones.
        self._log(scalars(name, metrics) | {"best_step": step}, max(step, int(self._sent)))

    def finish(self, status: str) -> None:
        self.flush()
        self._client.set_terminated(self._id, STATUSES[status])

    def _log_once(self, values: Mapping[str, float], step: int) -> None:
        """Log a step unless it was sent before, as a run that was killed takes its last steps again."""
        if step > self._sent:
            self._log({**values, "train/step": step}, step)
            self._sent = step

    def _log(self, values: Mapping[str, float], step: int) -> None:
        now = int(1000 * time.time())
        self._waiting += [self._entities.Metric(_as_key(name), value, now, step) for name, value in values.items()]

    def _find_run(self, record: str | None) -> Any:
        """Return the MLflow run with this id, or None if it was deleted or is in another store."""
        from mlflow.exceptions import MlflowException

        try:
            run = None if record is None else self._client.get_run(record)
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
            return None
        return run if run is not None and run.info.lifecycle_stage == "active" else None

    def _experiment_id(self) -> str:
        if given := os.environ.get("MLFLOW_EXPERIMENT_ID"):
            return given
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME", "batchlab")
        try:
            return str(self._client.create_experiment(name))
        except Exception:  # Not looked up first, as a job beside this one could create it in between.
            if (experiment := self._client.get_experiment_by_name(name)) is None:
                raise
            return str(experiment.experiment_id)


def _as_key(name: str) -> str:
    return re.sub(r"[^\w./ -]", "_", name)
