"""The training loop."""

import logging
import math
import signal
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import islice
from typing import Any, NamedTuple, cast

import numpy as np
import torch

from batchlab.compute.devices import Compute
from batchlab.data.augment import Augment, as_float
from batchlab.data.corpus import Items
from batchlab.data.loader import Batch, Loader, seed_globals
from batchlab.errors import UserError
from batchlab.evaluation.evaluator import Metrics
from batchlab.models.weights import copy_weights, save_weights
from batchlab.options.wording import qualify_errors
from batchlab.runs.folder import RunFolder
from batchlab.seeding import Purpose, derived_seed, stream
from batchlab.system.signals import Signals
from batchlab.training.batches import pauses_after, remaining_batches
from batchlab.training.centres import are_divided, only_sampled_centres
from batchlab.training.checkpoints import write_checkpoint
from batchlab.training.large_margin import LargeMargin
from batchlab.training.loggers import Logger, StepValues
from batchlab.training.micro_batches import in_micro_batches
from batchlab.training.schedules import Schedule
from batchlab.training.state import Best, TrainState
from batchlab.training.validation import Validation

log = logging.getLogger(__name__)

BATCHES_FOR_BATCH_NORM = 50


class Queued(NamedTuple):
    """A step that the device may still be working on."""

    row: dict[str, Any]
    loss: torch.Tensor
    indices: torch.Tensor
    embeddings: torch.Tensor


@dataclass
class Trainer:
    state: TrainState
    items: Items
    loader: Loader
    augment: Augment
    schedule: Schedule
    compute: Compute
    validation: Validation | None
    seed: int
    steps: int
    eval_every: int | None
    checkpoint_every: int | None
    micro_batch_size: int | None = None
    clip_grad_norm: float | None = None
    batch_size: int = 128
    """Of the batches that an average's batch norm is measured on."""
    large_margin: LargeMargin | None = None
    frozen: Sequence[torch.nn.Module] = ()
    head: torch.nn.Module | None = None
    """The part of the model that takes the items, where they are features that the rest has made."""
    loggers: Sequence[Logger] = ()
    signals: Signals = field(default_factory=Signals)
    folder: RunFolder | None = None
    """Gets the checkpoints and the best weights. Only the main rank has one."""
    _modes_are_set: bool = field(default=False, init=False)

    def fit(self) -> None:
        """Train up to `steps`. The model ends with the best weights by validation, or else with the last."""
        state, ranks = self.state, self.compute.ranks
        logged = state.step - (state.unscored is not None)
        metrics = self.validation.evaluator.keys if self.validation else []
        with ExitStack() as stack:
            for logger in self.loggers:
                stack.enter_context(logger.training(logged, self.steps, metrics))
            stack.enter_context(self.signals.deferred())
            batches = stack.enter_context(closing(self._batches()))
            if state.unscored is not None:
                self._validate(state.unscored)
                self._save()
            queued: list[Queued] = []
            clock = time.perf_counter() - state.seconds
            for batch in batches:
                queued.append(self.step(batch))
                queued[-1].row["seconds"] = round(time.perf_counter() - clock, 3)
                signalled = ranks.highest(self.signals.pending)
                if len(queued) >= self.compute.steps_ahead or signalled or self._needs_results():
                    self._catch_up(queued, clock)
                    queued, clock = [], time.perf_counter() - state.seconds
                if signalled:
                    self._handle_signals()
        if state.best is not None:
            state.model.load_state_dict(state.best.weights)
        elif state.average is not None:
            state.model.load_state_dict(self._scored_model().state_dict())

    def step(self, batch: Batch) -> Queued:
        """Nothing here waits for the device."""
        state, compute, number = self.state, self.compute, self.state.step + 1
        for group in state.optimizer.param_groups:
            initial = group.setdefault("initial_lr", group["lr"] * group.get("lr_factor", 1))
            group["lr"] = initial * self.schedule(state.step)
        if hasattr(state.loss, "set_progress"):
            cast(Any, state.loss).set_progress(state.step / len(state.sampler))
        if self.large_margin is not None:
            self.large_margin.adjust(state.loss, state.step)

        self._reseed()
        state.optimizer.zero_grad()
        with self._embedded(self._augmented(batch, number), len(batch.labels)) as own:
            embeddings = compute.ranks.gathered(own, len(batch.labels))
            loss = state.loss(embeddings, compute.send(batch.labels))
            state.scaler.scale(loss).backward()
        self._update()

        state.step, state.items_seen, state.last_batch = number, state.items_seen + len(embeddings), batch.indices
        row = {"step": number, "epoch": (number - 1) // len(state.sampler), "lr": state.optimizer.param_groups[0]["lr"]}
        return Queued(row, loss.detach(), batch.indices, embeddings.detach())

    def _update(self) -> None:
        state, ranks = self.state, self.compute.ranks
        if not are_divided(state.loss, ranks):
            ranks.average_gradients(state.loss.parameters())
        with only_sampled_centres(state.loss, state.optimizer):
            if self.clip_grad_norm is not None:
                state.scaler.unscale_(state.optimizer)
                torch.nn.utils.clip_grad_norm_(state.model.parameters(), self.clip_grad_norm)
            state.scaler.step(state.optimizer)
        state.scaler.update()
        if state.average is not None:
            state.average.update(state.step + 1)

    def _batches(self) -> Generator[Batch, None, None]:
        state, place, last = self.state, self.compute.ranks.place, self.large_margin
        indices, pauses = remaining_batches(state, self.steps, self.seed), partial(pauses_after, state)
        first = indices if last is None else islice(indices, max(0, last.after - state.step))
        yield from self.loader.training(self.items, first, state.step + 1, pauses, place)
        if last is not None:
            yield from self.loader.training(last.items, indices, state.step + 1, pauses, place)

    def _augmented(self, batch: Batch, number: int) -> tuple[torch.Tensor, ...]:
        offset = [batch.offset] if self.compute.ranks.size > 1 else []  # A user's augmentation may not take one.
        augmented = self.augment(as_float(self.compute.send(batch.inputs)), number, *offset)
        return augmented if isinstance(augmented, tuple) else (augmented,)

    def _start_training(self, batch_size: int) -> int:
        """Sets the model's modes, and returns the number of micro-batches.

        Ranks go by the mean of their shares, not by their own, as synchronised batch norm needs them in step.
        """
        mean_share = batch_size / self.compute.ranks.size
        chunks = math.ceil(mean_share / self.micro_batch_size) if self.micro_batch_size else 1
        trains = mean_share // chunks > 1  # Batch norm has no statistics to take from one item.
        if trains != self.state.model.training or not self._modes_are_set:
            self.state.model.train(trains)
            self._modes_are_set = True
        for layer in self.frozen:
            layer.eval()
        return chunks

    def _embedded(self, inputs: tuple[torch.Tensor, ...], batch_size: int) -> AbstractContextManager[torch.Tensor]:
        if (chunks := self._start_training(batch_size)) > 1:
            no_sync = getattr(self._replica, "no_sync", nullcontext)
            return in_micro_batches(self.state.model, self._embed, inputs, chunks, self._reseed, no_sync)
        if self.compute.ranks.size == 1:
            return nullcontext(self._embed(*inputs))
        self._reseed(0)
        embeddings = self._embed(*inputs)
        self._reseed()
        return nullcontext(embeddings)

    @cached_property
    def _replica(self) -> torch.nn.Module:
        return self.compute.ranks.replicated(self.state.model if self.head is None else self.head)

    @cached_property
    def _embed(self) -> Callable[..., torch.Tensor]:
        return self.compute.training_pass(self._replica)

    def _reseed(self, *chunk: int) -> None:
        """For a chunk of the batch, so that each has its own dropout. Without one, alike on all ranks, for the loss."""
        key = (*chunk, self.compute.ranks.rank) if chunk else ()
        seed_everything(derived_seed(self.seed, Purpose.STEP, self.state.step + 1, *key), self.compute.device)

    def _catch_up(self, queued: list[Queued], clock: float) -> None:
        state = self.state
        for row in self._finished(queued):
            state.seconds = time.perf_counter() - clock
            if row["step"] == state.step and self._due(self.eval_every):
                self._validate(row)
            else:
                self._log(row, None)
        if self._due(self.checkpoint_every):
            self._save()

    def _handle_signals(self) -> None:
        """If any rank has had a signal, all save and let it take effect."""
        if number := self.compute.ranks.highest(self.signals.pending):
            self._save()
            log.info("Saved at step %d, on %s", self.state.step, signal.Signals(number).name)
            self.signals.deliver(number)

    def _needs_results(self) -> bool:
        due = self._due(self.eval_every) or self._due(self.checkpoint_every)
        return due or pauses_after(self.state, self.state.step)

    def _finished(self, queued: list[Queued]) -> Iterator[dict[str, Any]]:
        """The steps' rows, once the device has caught up. Nothing is scored or saved before this has checked them."""
        for step, loss in zip(queued, torch.stack([step.loss for step in queued]).flatten().tolist(), strict=True):
            if not math.isfinite(loss):
                raise UserError(
                    f"The loss is {loss} at step {step.row['step']}, so training stopped. Try a lower optimizer.lr "
                    "or trainer.precision=fp32, and check the data for extreme values."
                )
            if hasattr(self.state.sampler, "observe"):
                self.state.sampler.observe(step.indices, step.embeddings)
            yield step.row | {"loss": loss}

    def _due(self, every: int | None) -> bool:
        return self.state.step == self.steps or (every is not None and self.state.step % every == 0)

    def _validate(self, row: dict[str, Any]) -> None:
        """It can take long, so a signal does not wait for its end."""
        state, validation, metrics = self.state, self.validation, {}
        if validation is not None:
            state.unscored = row
            with qualify_errors(context=f"Validation after step {state.step}"):
                model = self._scored_model()
                metrics = validation.of(model).score(self.compute.ranks, self._handle_signals)
            state.unscored = None
            if state.best is None or validation.improves(metrics, state.best.validation):
                state.best = Best(state.step, metrics, copy_weights(model))
            if self.folder is not None and state.best.step in (0, state.step):
                save_weights(state.best.weights, self.folder.weights)
        self._log(row, metrics)

    def _scored_model(self) -> torch.nn.Module:
        """The average, once it has begun. Its batch norm sees random batches, so the sampler is left as it is."""
        state, last, size = self.state, self.large_margin, self.batch_size
        if state.average is None or not state.average.count:
            return state.model
        items, chunks = last.items if last and state.step > last.after else self.items, self._start_training(size)
        order = np.resize(stream(self.seed, Purpose.BATCH_NORM).permutation(len(items)), (BATCHES_FOR_BATCH_NORM, size))

        def feed(model: torch.nn.Module) -> None:
            embed = replace(self.compute, compile=False).training_pass(model)
            self._reseed(0)
            for number, batch in enumerate(self.loader.training(items, order, place=self.compute.ranks.place), 1):
                for chunk in zip(*(part.tensor_split(chunks) for part in self._augmented(batch, number)), strict=True):
                    embed(*chunk)

        return state.average.to_score(feed)

    def _log(self, row: StepValues, validation: Metrics | None) -> None:
        for logger in self.loggers:
            logger.log_step(row, validation)

    def _save(self) -> None:
        for logger in self.loggers:
            logger.flush()
        stored = self.state.state_dict()
        if self.folder is not None:
            write_checkpoint(self.folder, stored)


def seed_everything(seed: int, device: torch.device) -> None:
    """For what a model or a loss draws by itself: initial weights, dropout, mining."""
    seed_globals(seed)
    if device.type != "cpu":
        torch.manual_seed(seed)
