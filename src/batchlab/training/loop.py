"""The training loop, which validates, logs and saves between steps."""

import logging
import math
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import torch

from batchlab.errors import UserError
from batchlab.evaluation.evaluator import Metrics
from batchlab.models.weights import copy_weights, save_weights
from batchlab.options.wording import qualify_errors
from batchlab.runs.folder import RunFolder
from batchlab.system.signals import Signals
from batchlab.training.batches import pauses_after
from batchlab.training.checkpoints import write_checkpoint
from batchlab.training.loggers import Logger, StepValues
from batchlab.training.state import Best
from batchlab.training.trainer import QueuedStep, Trainer
from batchlab.training.validation import Validation

log = logging.getLogger(__name__)


@dataclass
class TrainingLoop:
    """Runs a trainer's steps, and validates, logs and saves between them.

    Args:
        folder: The folder for the checkpoints and the best weights. Only the main rank has one.
        pause: The step after which to save and stop.

    Attributes:
        validation_seconds: The time that the last validation took.
    """

    trainer: Trainer
    validation: Validation | None = None
    loggers: Sequence[Logger] = ()
    signals: Signals = field(default_factory=Signals)
    folder: RunFolder | None = None
    pause: int | None = None
    validation_seconds: float = field(default=0.0, init=False)

    def fit(self) -> None:
        """Train to the `pause`, or else to the last step and end with the best weights by validation, or the last."""
        trainer, state, compute = self.trainer, self.trainer.state, self.trainer.compute
        logged = state.step - (state.unscored is not None)
        metrics = self.validation.evaluator.keys if self.validation else []
        with ExitStack() as stack:
            for logger in self.loggers:
                stack.enter_context(logger.training(logged, trainer.steps, metrics))
            stack.enter_context(self.signals.defer())
            batches = stack.enter_context(closing(trainer.batches()))
            if state.unscored is not None:
                self._validate(state.unscored)
                self._save()
            queued: list[QueuedStep] = []
            clock = time.perf_counter() - state.seconds
            for batch in batches if self.pause is None else islice(batches, max(self.pause - state.step, 0)):
                queued.append(trainer.step(batch))
                queued[-1].row["seconds"] = round(time.perf_counter() - clock, 3)
                signalled = compute.ranks.highest(self.signals.pending)
                if len(queued) >= compute.steps_ahead or signalled or self._needs_results():
                    self._catch_up(queued, clock)
                    queued, clock = [], time.perf_counter() - state.seconds
                if signalled:
                    self._handle_signals()
        if self.pause is not None:
            return
        if state.best is not None:
            state.model.load_state_dict(state.best.weights)
        elif state.average is not None:
            state.model.load_state_dict(trainer.model_to_score().state_dict())

    def score_so_far(self) -> float | None:
        """Return the monitored score that the run would have if it ended now. What it will keep does not change."""
        state, validation = self.trainer.state, self.validation
        if validation is None:
            return None
        metrics = state.best.validation if state.best else {}
        if not self._is_due(self.trainer.settings.validation_interval):
            now = self._score(validation, self.trainer.model_to_score())
            metrics = now if state.best is None or validation.improves(now, state.best) else metrics
        return float(metrics[validation.monitor])

    def _catch_up(self, queued: list[QueuedStep], clock: float) -> None:
        state, settings = self.trainer.state, self.trainer.settings
        for row in self._finish_steps(queued):
            state.seconds = time.perf_counter() - clock
            if row["step"] == state.step and self._is_due(settings.validation_interval):
                self._validate(row)
            else:
                self._log(row, None)
        if self._is_due(settings.checkpoint_every) or state.step == self.pause:
            self._save()

    def _handle_signals(self) -> None:
        """Save on every rank if any has had a signal, and then let the signal take effect."""
        if number := self.trainer.compute.ranks.highest(self.signals.pending):
            self._save()
            log.info("Saved at step %d, on %s", self.trainer.state.step, signal.Signals(number).name)
            self.signals.deliver(number)

    def _needs_results(self) -> bool:
        state, settings = self.trainer.state, self.trainer.settings
        is_due = self._is_due(settings.validation_interval) or self._is_due(settings.checkpoint_every)
        return is_due or state.step == self.pause or pauses_after(state, state.step)

    def _finish_steps(self, queued: list[QueuedStep]) -> Iterator[dict[str, Any]]:
        """Wait for the device, and yield each step's row. A loss is checked here before anything is scored or saved."""
        sampler = self.trainer.state.sampler
        for step, loss in zip(queued, torch.stack([step.loss for step in queued]).flatten().tolist(), strict=True):
            if not math.isfinite(loss):
                raise UserError(
                    f"The loss is {loss} at step {step.row['step']}, so training stopped. Try a lower optimizer.lr "
                    "or trainer.precision=fp32, and check the data for extreme values."
                )
            if hasattr(sampler, "observe"):
                sampler.observe(step.indices, step.embeddings)
            yield step.row | {"loss": loss}

    def _is_due(self, every: int | None) -> bool:
        step = self.trainer.state.step
        return step == self.trainer.steps or (every is not None and step % every == 0)

    def _validate(self, row: dict[str, Any]) -> None:
        """Score the model and keep it if it is the best. This can take long, so signals are handled meanwhile."""
        state, validation, metrics = self.trainer.state, self.validation, {}
        if validation is not None:
            state.unscored = row
            model = self.trainer.model_to_score()
            metrics = self._score(validation, model)
            state.unscored = None
            if state.best is None or validation.improves(metrics, state.best):
                state.best = Best(state.step, metrics, copy_weights(model))
            if self.folder is not None and state.best.step in (0, state.step):
                save_weights(state.best.weights, self.folder.weights)
        self._log(row, metrics)

    def _score(self, validation: Validation, model: torch.nn.Module) -> Metrics:
        start = time.perf_counter()
        with qualify_errors(context=f"Validation after step {self.trainer.state.step}"):
            metrics = validation.of(model).score(self.trainer.compute.ranks, self._handle_signals)
        self.validation_seconds = time.perf_counter() - start
        return metrics

    def _log(self, row: StepValues, validation: Metrics | None) -> None:
        for logger in self.loggers:
            logger.log_step(row, validation)

    def _save(self) -> None:
        for logger in self.loggers:
            logger.flush()
        stored = self.trainer.state.state_dict()
        if self.folder is not None:
            write_checkpoint(self.folder, stored)
