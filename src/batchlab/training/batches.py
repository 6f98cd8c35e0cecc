"""The batches that follow a checkpoint, whichever sampler gives them."""

import copy
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, cast

from batchlab.data.loader import seed_globals
from batchlab.errors import UserError
from batchlab.samplers.base import BatchSampler
from batchlab.samplers.steps import Sampler, adapts, batches_between, counts_consumed, is_builtin, refreshes_after
from batchlab.seeding import Purpose, derived_seed
from batchlab.training.checkpoints import can_be_stored
from batchlab.training.state import TrainState

Batches = Iterator[Sequence[int]]


def check_can_resume(sampler: Sampler, sampler_name: str | None) -> None:
    """Refuse a sampler whose state a checkpoint can't hold, before training and not when a stopped run needs it."""
    if not adapts(sampler) or not hasattr(sampler, "state_dict") or counts_consumed(sampler):
        return
    if not (hasattr(sampler, "load_state_dict") and can_be_stored(sampler.state_dict())):
        raise UserError(
            f"The state of sampler={sampler_name} could not be loaded from a checkpoint. Give it "
            "load_state_dict(state), and keep state_dict() to numbers, text, lists, dicts, tensors and arrays of "
            "numbers. For a generator, save rng.bit_generator.state."
        )


def remaining_batches(state: TrainState, stop: int, seed: int) -> Batches:
    """Return the batches up to step `stop`. A user's sampler may hide state, so its last batch is checked."""
    sampler, step = state.sampler, state.step
    reseed = None if isinstance(sampler, BatchSampler) else partial(_seed_a_draw, seed)
    between = partial(batches_between, sampler, stop=stop, reseed=reseed)
    if step in (0, stop) or is_builtin(sampler) or (state.saves_sampler and counts_consumed(sampler)):
        return between(step, restored=state.saves_sampler)
    if state.saves_sampler:
        return _resume_from_state(state, between)
    if adapts(sampler):
        _warn(state, "it has no state_dict(), so what it observed is lost", "Add that, and load_state_dict(state).")
        return between(step)
    batches = between(0)
    if not _is_last_batch(state, deque(islice(batches, step), maxlen=1)[0]):
        _warn(state, "drawn again from the start, its batches differ", "Draw them from `seed` and the epoch alone.")
    return batches


def pauses_after(state: TrainState, step: int) -> bool:
    """Return True if the loader may not draw past this step, as when `state_dict` takes no `consumed`."""
    return refreshes_after(state.sampler, step) or (state.saves_sampler and not counts_consumed(state.sampler))


def _resume_from_state(state: TrainState, between: Callable[..., Batches]) -> Batches:
    """Resume a user's sampler from its saved state, which may or may not hold its position within the epoch."""
    sampler, step = cast(Any, state.sampler), state.step
    epoch, position = divmod(step, len(sampler))
    if position == 0:
        return between(step)
    saved = copy.deepcopy(sampler.state_dict())
    if hasattr(sampler, "set_epoch"):
        sampler.set_epoch(epoch)
    holds_its_place = sum(1 for _ in islice(sampler, len(sampler))) == len(sampler) - position
    sampler.load_state_dict(copy.deepcopy(saved))
    if not holds_its_place:
        if _is_last_batch(state, next(batches := between(step - 1))):
            return batches
        sampler.load_state_dict(saved)
        _warn(state, "its state does not lead back to its place in the epoch", "Save that place in state_dict().")
    return between(step, restored=True)


def _is_last_batch(state: TrainState, batch: Sequence[int]) -> bool:
    return state.last_batch is None or state.last_batch.tolist() == [int(item) for item in batch]


def _warn(state: TrainState, cause: str, way_out: str) -> None:
    warnings.warn(
        f"After step {state.step:,}, {type(state.sampler).__name__} may give other batches than it would have without "
        f"the stop: {cause}. {way_out}",
        stacklevel=2,
    )


def _seed_a_draw(seed: int, done: int) -> None:
    seed_globals(derived_seed(seed, Purpose.SAMPLER, done))
