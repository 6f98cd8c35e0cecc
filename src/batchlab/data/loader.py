"""Reading batches, in worker processes or not, with the same result either way."""

import os
import random
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from batchlab.data.corpus import Items
from batchlab.data.source import Inputs, map_tensors
from batchlab.errors import UserError
from batchlab.samplers.ranks import rank_share
from batchlab.seeding import Purpose, derived_seed, stream
from batchlab.system.limits import usable_cores
from batchlab.system.workers import receive_batches, send_to_parent, worker_options

Transform = Callable[[Any], Any]
StepIndices = tuple[int, Sequence[int]]
RankAndSize = tuple[int, int]
"""A rank, and the number of ranks."""
MOST_AUTO_WORKERS = 8


def seed_worker(worker_id: int) -> None:
    """Seed Python, NumPy and torch from the seed that a DataLoader gave its worker. Use it as `worker_init_fn`.

    Give the DataLoader a seeded `generator` too, and a run repeats for the same number of workers.
    """
    seed = torch.initial_seed()
    random.seed(seed)
    np.random.seed(np.random.SeedSequence(seed).generate_state(4))
    torch.default_generator.manual_seed(seed)


def seed_globals(seed: int) -> None:
    """Seed the generators that code on the CPU draws from when it is handed none."""
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)


@contextmanager
def preserve_global_generators() -> Iterator[None]:
    """Restore the global generators after the block, so that a model in use does not disturb its program."""
    python, numpy, pytorch = random.getstate(), np.random.get_state(), torch.get_rng_state()
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
        torch.set_rng_state(pytorch)


def auto_workers(device: torch.device, cached: bool) -> int:
    """Return the number of workers: few if the model needs the same cores, or if there is nothing to decode."""
    sharing = int(os.environ.get("LOCAL_WORLD_SIZE", "1")) * int(os.environ.get("BATCHLAB_JOBS", "1"))
    cores = max(1, usable_cores() // sharing)
    if cached:
        return min(cores - 1, 2) if device.type == "cuda" else 0
    return min(cores // 8 if device.type == "cpu" else cores - 1, MOST_AUTO_WORKERS)


class Batch(NamedTuple):
    """The `indices` and `labels` of the whole batch, and this rank's share of its `size` inputs, from `offset` on."""

    indices: torch.Tensor
    inputs: Inputs
    labels: torch.Tensor
    size: int
    offset: int = 0


@dataclass(frozen=True)
class Loader:
    """Turns lists of item indices into batches.

    Args:
        transform: A user's change to each item. It may be random: the global generators are seeded for each
            item, from `seed`, the step and the item's position.
        train_transform: The same, after `transform`, for training batches only.
    """

    seed: int = 0
    workers: int = 0
    pin_memory: bool = False
    transform: Transform | None = None
    train_transform: Transform | None = None

    def training(
        self,
        items: Items,
        batches: Iterable[Sequence[int]],
        first_step: int = 1,
        pause_after: Callable[[int], bool] | None = None,
        place: RankAndSize = (0, 1),
    ) -> Generator[Batch, None, None]:
        """Yield training batches. If `pause_after(step)`, nothing later is drawn from `batches` until it ends."""
        reader = _Reader(items, self.seed, place, self.transform, self.train_transform)
        return self._read(reader, _Steps(enumerate(batches, first_step), pause_after), self.workers)

    def in_order(self, items: Items, batch_size: int, place: RankAndSize = (0, 1)) -> Generator[Batch, None, None]:
        """Yield batches for scoring, which no seed changes. Ranks take whole batches in turn."""
        starts = range(0, len(items), batch_size)[place[0] :: place[1]]
        steps = ((0, range(start, min(start + batch_size, len(items)))) for start in starts)
        workers = self.workers if len(starts) > 1 else 0
        return self._read(_Reader(items, 0, (0, 1), self.transform), _Steps(steps), workers)

    def _read(self, reader: "_Reader", steps: "_Steps", workers: int) -> Generator[Batch, None, None]:
        if not (options := worker_options(workers)) and not self.pin_memory:  # A DataLoader would only add its cost.
            yield from (reader.batch(*step) for step in steps.remaining)
            return
        loader = DataLoader(
            reader,
            sampler=steps,
            batch_size=None,
            generator=torch.Generator().manual_seed(derived_seed(self.seed, Purpose.WORKERS)),
            pin_memory=self.pin_memory,
            persistent_workers=bool(options) and steps.pause_after is not None,
            **options,
        )
        while not steps.finished:
            yield from receive_batches(loader)


@dataclass
class _Steps:
    """Steps and their indices, in stretches. A DataLoader takes each for an epoch, and never prefetches past one."""

    remaining: Iterator[StepIndices]
    pause_after: Callable[[int], bool] | None = None
    finished: bool = False

    def __iter__(self) -> Iterator[StepIndices]:
        for step, indices in self.remaining:
            yield step, indices
            if self.pause_after is not None and self.pause_after(step):
                return
        self.finished = True


class _Reader(Dataset[Batch | UserError]):
    def __init__(self, items: Items, seed: int, place: RankAndSize, *transforms: Transform | None) -> None:
        self._items, self._seed, self._place = items, seed, place
        self._transforms = [transform for transform in transforms if transform is not None]

    def __getitem__(self, key: StepIndices) -> Batch | UserError:
        try:
            return self.batch(*key)
        except UserError as error:
            return error

    def batch(self, step: int, chosen: Sequence[int]) -> Batch:
        indices = np.array(chosen, dtype=np.int64)
        members, labels = self._items.batch(indices, self._seed, step)
        # A rank without an item still has to take part in the step.
        own = rank_share(len(members), *self._place) or range(1)
        inputs = map_tensors(send_to_parent, self._inputs(step, members[own], own.start))
        sent = [send_to_parent(torch.from_numpy(each)) for each in (indices, labels)]
        return Batch(sent[0], inputs, sent[1], len(members), own.start)

    def _inputs(self, step: int, indices: np.ndarray, offset: int) -> Inputs:
        """Read and transform items. Steps count from 1, and at step 0, which is scoring, position changes no draw."""
        source = self._items.source
        crops = step and source.modality.crops_at_random
        draws = stream(self._seed, Purpose.CROP, step).random(offset + len(indices))[offset:] if crops else None
        if not self._transforms and not source.runs_user_code:
            return source.read(indices, draws)
        tensors = []
        for position, index in enumerate(indices.tolist(), offset):
            seed_globals(derived_seed(self._seed, Purpose.TRANSFORM, step, position if step else index))
            item = source.load(index)
            for transform in self._transforms:
                item = transform(item)
            tensors.append(source.to_tensor(item, index))
        return source.collate(tensors, indices, draws)
