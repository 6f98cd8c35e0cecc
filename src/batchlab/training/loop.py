"""The training loop."""

import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple, cast

import torch

from batchlab.data.augment import Augment, ModelInputs, as_float
from batchlab.data.items import Items
from batchlab.data.loader import Batch, Loader, seed_globals
from batchlab.errors import UserError
from batchlab.evaluation.protocol import Metrics, Protocol
from batchlab.models.weights import copy_weights, save_weights
from batchlab.options import reworded
from batchlab.progress import progress_bar
from batchlab.runs import LOWER_IS_BETTER, RunFolder, headline, history_writer
from batchlab.samplers.steps import batches_between, refreshes_after
from batchlab.seeding import Purpose, derived_seed
from batchlab.training.devices import Compute
from batchlab.training.micro_batches import in_parts
from batchlab.training.schedules import Schedule
from batchlab.training.state import Best, TrainState
from batchlab.training.tensorboard import tensorboard_writer

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Validation:
    protocol: Protocol
    embed: Callable[[Items], torch.Tensor]
    monitor: str

    def improves(self, new: Metrics, old: Metrics) -> bool:
        """A tie goes to the later weights, since a small validation set soon scores perfectly."""
        sign = -1 if self.monitor in LOWER_IS_BETTER else 1
        return bool(sign * new[self.monitor] >= sign * old[self.monitor])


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
    tensorboard: bool = False
    frozen: Sequence[torch.nn.Module] = ()

    def fit(self, folder: RunFolder) -> None:
        """Train up to `steps`. The model ends with the best weights by validation, or else with the last."""
        state = self.state
        scored = self.validation.protocol.keys if self.validation else []
        columns = ["step", "loss", "epoch", "lr", "seconds", *(f"val_{key}" for key in scored)]
        indices = batches_between(state.sampler, state.step, self.steps, restored=state.saves_sampler)
        batches = self.loader.training(self.items, indices, state.step + 1, partial(refreshes_after, state.sampler))
        with (
            history_writer(folder.history, columns) as history,
            tensorboard_writer(folder.tensorboard if self.tensorboard else None) as board,
            progress_bar("step", state.step, self.steps) as show,
        ):
            queued: list[Queued] = []
            clock = time.perf_counter() - state.seconds
            for batch in batches:
                queued.append(self.step(batch))
                queued[-1].row["seconds"] = round(time.perf_counter() - clock, 3)
                if len(queued) < self.compute.steps_ahead and not self._needs_results():
                    continue
                for row in self._finished(queued):
                    state.seconds = time.perf_counter() - clock
                    if row["step"] == state.step and self._due(self.eval_every):
                        metrics = self._validate(folder, row["loss"])
                        row |= {f"val_{key}": metrics[key] for key in scored}
                    history.writerow(row)
                    board(row)
                    show(row["step"], f"loss {row['loss']:.3f}")
                queued = []
                if self._due(self.checkpoint_every):
                    state.save(folder.checkpoint)
                clock = time.perf_counter() - state.seconds
        if state.best is not None:
            state.model.load_state_dict(state.best.weights)

    def step(self, batch: Batch) -> Queued:
        """Nothing here waits for the device."""
        state, compute, number = self.state, self.compute, self.state.step + 1
        for group in state.optimizer.param_groups:
            initial = group.setdefault("initial_lr", group["lr"] * group.get("lr_factor", 1))
            group["lr"] = initial * self.schedule(state.step)
        if hasattr(state.loss, "set_progress"):
            cast(Any, state.loss).set_progress(state.step / len(state.sampler))

        self._reseed()
        state.optimizer.zero_grad()
        with self._embedded(self.augment(as_float(compute.send(batch.inputs)), number)) as embeddings:
            loss = state.loss(embeddings, compute.send(batch.labels))
            state.scaler.scale(loss).backward()
        state.scaler.step(state.optimizer)
        state.scaler.update()

        state.step, state.items_seen = number, state.items_seen + len(embeddings)
        row = {"step": number, "epoch": (number - 1) // len(state.sampler), "lr": state.optimizer.param_groups[0]["lr"]}
        return Queued(row, loss.detach(), batch.indices, embeddings.detach())

    def _embedded(self, augmented: ModelInputs) -> AbstractContextManager[torch.Tensor]:
        model, inputs = self.state.model, augmented if isinstance(augmented, tuple) else (augmented,)
        parts = math.ceil(len(inputs[0]) / self.micro_batch_size) if self.micro_batch_size else 1
        model.train(len(inputs[0]) // parts > 1)  # Batch norm has no statistics to take from one item.
        for layer in self.frozen:
            layer.eval()
        if parts == 1:
            return nullcontext(self._embed(*inputs))
        return in_parts(model, self._embed, inputs, parts, self._reseed)

    @cached_property
    def _embed(self) -> Callable[..., torch.Tensor]:
        return self.compute.training_pass(self.state.model)

    def _reseed(self, *part: int) -> None:
        seed_everything(derived_seed(self.seed, Purpose.STEP, self.state.step + 1, *part), self.compute.device)

    def _needs_results(self) -> bool:
        due = self._due(self.eval_every) or self._due(self.checkpoint_every)
        return due or refreshes_after(self.state.sampler, self.state.step)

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

    def _validate(self, folder: RunFolder, loss: float) -> Metrics:
        state, metrics = self.state, {}
        if self.validation is not None:
            with reworded(context=f"Validation after step {state.step}"):
                metrics = self.validation.protocol.score(self.validation.embed)
            if state.best is None or self.validation.improves(metrics, state.best.validation):
                state.best = Best(state.step, metrics, copy_weights(state.model))
                save_weights(state.best.weights, folder.weights)
        scores = f"  validation: {headline(metrics)}" if metrics else ""
        log.info("step %*d/%d  loss %.4f%s", len(str(self.steps)), state.step, self.steps, loss, scores)
        return metrics


def seed_everything(seed: int, device: torch.device) -> None:
    """For what a model or a loss draws by itself: initial weights, dropout, mining."""
    seed_globals(seed)
    if device.type != "cpu":
        torch.manual_seed(seed)
