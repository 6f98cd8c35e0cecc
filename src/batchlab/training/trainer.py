"""The training step."""

import math
from collections.abc import Callable, Generator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch

from batchlab.compute.devices import Compute
from batchlab.data.augment import Augment, as_float
from batchlab.data.loader import Batch, Loader, seed_globals
from batchlab.data.source import as_tuple, map_tensors
from batchlab.losses.hooks import call_hook
from batchlab.seeding import Purpose, derived_seed, stream
from batchlab.training.batches import pauses_after, remaining_batches
from batchlab.training.micro_batches import in_micro_batches
from batchlab.training.phases import Phase
from batchlab.training.settings import TrainerSettings
from batchlab.training.state import TrainState

BATCHES_FOR_BATCH_NORM = 50


class QueuedStep(NamedTuple):
    """A step that the device may still be working on, and its `row` of the history."""

    row: dict[str, Any]
    loss: torch.Tensor
    indices: torch.Tensor
    embeddings: torch.Tensor


@dataclass
class Trainer:
    """Draws the batches of each phase and takes a step on each. `TrainingLoop` does all that comes between steps.

    Args:
        batch_size: The size of the batches on which an averaged model's batch norm is measured.
        frozen: The layers that stay in eval mode.
        head: The part of the model to run, if the items are features that the rest of it has made.
    """

    state: TrainState
    phases: Sequence[Phase]
    loader: Loader
    augment: Augment
    compute: Compute
    settings: TrainerSettings
    seed: int
    batch_size: int
    frozen: Sequence[torch.nn.Module] = ()
    head: torch.nn.Module | None = None
    _modes_are_set: bool = field(default=False, init=False)

    @property
    def steps(self) -> int:
        return self.phases[-1].steps.stop

    def batches(self) -> Generator[Batch, None, None]:
        """Yield the batches of the steps that remain. The sampler runs on from one phase into the next."""
        state, place = self.state, self.compute.ranks.place
        indices, pauses = remaining_batches(state, self.steps, self.seed), partial(pauses_after, state)
        for phase in self.phases:
            own = islice(indices, max(0, phase.steps.stop - state.step))
            yield from self.loader.training(phase.items, own, state.step + 1, pauses, place)

    def step(self, batch: Batch) -> QueuedStep:
        """Take one step, without ever waiting for the device."""
        state, compute, number = self.state, self.compute, self.state.step + 1
        phase = self._phase_of(state.step)
        for group in state.optimizer.param_groups:
            initial = group.setdefault("initial_lr", group["lr"] * group.get("lr_factor", 1))
            group["lr"] = initial * phase.schedule(state.step - phase.steps.start)
        call_hook(state.loss, "set_progress", state.step / len(state.sampler))
        phase.prepare_loss(state.loss)

        self._reseed()
        state.optimizer.zero_grad()
        with self._forward(self._augment(batch, number), batch.size) as own:
            embeddings = compute.ranks.gather(own, batch.size)
            loss = state.loss(embeddings, compute.send(batch.labels))
            state.scaler.scale(loss).backward()
        self._update()

        state.step, state.items_seen, state.last_batch = number, state.items_seen + len(embeddings), batch.indices
        row = {"step": number, "epoch": (number - 1) // len(state.sampler), "lr": state.optimizer.param_groups[0]["lr"]}
        return QueuedStep(row, loss.detach(), batch.indices, phase.summarise(embeddings.detach(), len(batch.indices)))

    def model_to_score(self) -> torch.nn.Module:
        """Return the averaged model once the average has begun, and the live one until then."""
        state, size = self.state, self.batch_size
        if state.average is None or not state.average.count:
            return state.model
        items, chunks = self._phase_of(state.step - 1).items, self._set_modes(size)
        # Batch norm is measured on random batches, so that the sampler is left as it is.
        order = np.resize(stream(self.seed, Purpose.BATCH_NORM).permutation(len(items)), (BATCHES_FOR_BATCH_NORM, size))

        def feed(model: torch.nn.Module) -> None:
            embed = replace(self.compute, compile=False).training_pass(model)
            self._reseed(0)
            for number, batch in enumerate(self.loader.training(items, order, place=self.compute.ranks.place), 1):
                for chunk in zip(*(part.tensor_split(chunks) for part in self._augment(batch, number)), strict=True):
                    embed(*chunk)

        return state.average.to_score(feed)

    def _phase_of(self, step: int) -> Phase:
        return next(phase for phase in reversed(self.phases) if step >= phase.steps.start)

    def _update(self) -> None:
        state = self.state
        shared = (parameter for name, parameter in state.loss.named_parameters() if name not in state.shards.names)
        self.compute.ranks.average_gradients(shared)
        with call_hook(state.loss, "around_optimizer_step", state.optimizer, default=nullcontext()):
            if self.settings.clip_grad_norm is not None:
                state.scaler.unscale_(state.optimizer)
                torch.nn.utils.clip_grad_norm_(state.model.parameters(), self.settings.clip_grad_norm)
            state.scaler.step(state.optimizer)
        state.scaler.update()
        if state.average is not None:
            state.average.update(state.step + 1)

    def _augment(self, batch: Batch, number: int) -> tuple[torch.Tensor, ...]:
        offset = [batch.offset] if self.compute.ranks.size > 1 else []  # A user's augmentation may not take one.
        inputs = map_tensors(lambda tensor: as_float(self.compute.send(tensor)), batch.inputs)
        return as_tuple(self.augment(inputs, number, *offset))

    def _set_modes(self, batch_size: int) -> int:
        """Put each layer in training or eval mode, and return the number of micro-batches.

        Ranks go by the mean of their shares, not by their own, as synchronised batch norm needs them in step.
        """
        mean_share, most = batch_size / self.compute.ranks.size, self.settings.micro_batch_size
        chunks = math.ceil(mean_share / most) if most else 1
        trains = mean_share // chunks > 1  # Batch norm has no statistics to take from one item.
        if trains != self.state.model.training or not self._modes_are_set:
            self.state.model.train(trains)
            self._modes_are_set = True
        for layer in self.frozen:
            layer.eval()
        return chunks

    def _forward(self, inputs: tuple[torch.Tensor, ...], batch_size: int) -> AbstractContextManager[torch.Tensor]:
        """Embed this rank's share of a batch. The loss's backward pass belongs inside the returned context."""
        if (chunks := self._set_modes(batch_size)) > 1:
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
        return self.compute.ranks.replicate(self.state.model if self.head is None else self.head)

    @cached_property
    def _embed(self) -> Callable[..., torch.Tensor]:
        return self.compute.training_pass(self._replica)

    def _reseed(self, *chunk: int) -> None:
        """Seed the dropout of one chunk of the batch or, given no chunk, the loss's draws, alike on all ranks."""
        key = (*chunk, self.compute.ranks.rank) if chunk else ()
        seed_everything(derived_seed(self.seed, Purpose.STEP, self.state.step + 1, *key), self.compute.device)


def seed_everything(seed: int, device: torch.device) -> None:
    """Seed what a model or a loss draws by itself: initial weights, dropout and mining."""
    seed_globals(seed)
    if device.type != "cpu":
        torch.manual_seed(seed)
