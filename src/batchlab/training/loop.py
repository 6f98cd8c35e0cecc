"""The training loop."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from batchlab.data.augment import Augment, as_float
from batchlab.data.items import Items
from batchlab.data.loader import Batch, Loader, seed_globals
from batchlab.errors import UserError
from batchlab.evaluation.protocol import Metrics, Protocol
from batchlab.models.weights import copy_weights, save_weights
from batchlab.options import reworded
from batchlab.runs import LOWER_IS_BETTER, RunFolder, headline, history_writer
from batchlab.samplers.steps import batches_between, refreshes_after
from batchlab.seeding import Purpose, derived_seed
from batchlab.training.devices import Compute
from batchlab.training.progress import progress_bar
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
    tensorboard: bool = False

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
            progress_bar(state.step, self.steps) as show,
        ):
            clock = time.perf_counter()
            for batch in batches:
                row = self.step(batch)
                state.seconds += time.perf_counter() - clock
                show(state.step, row["loss"])
                if self._due(self.eval_every):
                    metrics = self._validate(folder, row["loss"])
                    row |= {f"val_{key}": metrics[key] for key in scored}
                history.writerow(row | {"seconds": round(state.seconds, 3)})
                board(row)
                if self._due(self.checkpoint_every):
                    state.save(folder.checkpoint)
                clock = time.perf_counter()
        if state.best is not None:
            state.model.load_state_dict(state.best.weights)

    def step(self, batch: Batch) -> dict[str, Any]:
        state, device, number = self.state, self.compute.device, self.state.step + 1
        seed_everything(derived_seed(self.seed, Purpose.STEP, number), device)
        for group in state.optimizer.param_groups:
            group["lr"] = group.setdefault("initial_lr", group["lr"]) * self.schedule(state.step)

        inputs = self.augment(as_float(batch.inputs.to(device, non_blocking=True)), number)
        state.model.train(len(inputs) > 1)  # Batch norm has no statistics to take from one item.
        with self.compute.autocast():
            embeddings = state.model(inputs)
        loss = state.loss(embeddings.float(), batch.labels.to(device, non_blocking=True))
        if not math.isfinite(value := loss.item()):
            raise UserError(
                f"The loss is {value} at step {number}, so training stopped. Try a lower optimizer.lr "
                "or trainer.precision=fp32, and check the data for extreme values."
            )

        state.optimizer.zero_grad()
        state.scaler.scale(loss).backward()
        state.scaler.step(state.optimizer)
        state.scaler.update()
        if hasattr(state.sampler, "observe"):
            state.sampler.observe(batch.indices, embeddings.detach().float())
        state.step, state.items_seen = number, state.items_seen + len(inputs)
        epoch = (number - 1) // len(state.sampler)
        return {"step": number, "loss": value, "epoch": epoch, "lr": state.optimizer.param_groups[0]["lr"]}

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
