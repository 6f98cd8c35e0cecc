"""Embedding items for scoring."""

import math
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from batchlab.compute.devices import Compute
from batchlab.data.corpus import Clips, Items
from batchlab.data.image.augment import as_float
from batchlab.data.loader import Loader
from batchlab.evaluation.settings import EvaluationSettings
from batchlab.speech import FEWEST_FRAMES, RATE, samples_in

SAMPLES_AN_ITEM = RATE // 4
"""A pass of the model takes at most `batch_size` times so much audio, unless one clip is longer."""


@dataclass(frozen=True)
class Embedder:
    """Always in fp32, so that a score is a property of the weights alone.

    Args:
        crops: For audio, so many evenly spaced crops of `crop_frames` in place of the whole clip.
        flip: For images, the mean of the embeddings of each and of its mirror image.
        all_variants: Join the unit embeddings of each of the source's variants of an item, end to end.
    """

    model: nn.Module
    loader: Loader
    compute: Compute
    batch_size: int
    crops: int | None = None
    crop_frames: int = 400
    flip: bool = False
    all_variants: bool = False

    @classmethod
    def of(cls, model: nn.Module, loader: Loader, compute: Compute, settings: EvaluationSettings) -> "Embedder":
        views = settings.crops, settings.crop_frames, settings.flip, settings.all_orientations
        return cls(model, loader, compute, settings.batch_size, *views)

    @torch.no_grad()
    def __call__(self, items: Items, between: Callable[[], None] = lambda: None) -> torch.Tensor:
        """[items, dimensions], or [items, crops, dimensions], on the CPU.

        Args:
            between: Called between batches, equally often on every rank.
        """
        self.compute.ranks.share_buffers(self.model.eval())
        if not self.all_variants:
            return self._of_items(items, between)
        shifts = range(0, len(items.source) * len(items.source.variants), len(items.source))
        variants = [replace(items, rows=items.rows + shift) for shift in shifts]
        return torch.cat([F.normalize(self._of_items(variant, between)) for variant in variants], dim=1)

    def _of_items(self, items: Items, between: Callable[[], None]) -> torch.Tensor:
        """The ranks take the batches of one process in turn, so none is padded and each gives the same result."""
        ranks, count = self.compute.ranks, math.ceil(len(items) / self.batch_size)
        parts: list[torch.Tensor] = []
        with closing(self.loader.in_order(items, self.batch_size, ranks.place)) as batches:
            for _ in range(0, count, ranks.size):
                between()
                for _, inputs, *_ in islice(batches, 1):
                    parts.append(self._of_clips(inputs) if isinstance(inputs, Clips) else self._of(inputs))
                if len(parts) % (ahead := self.compute.steps_ahead) == 0:
                    parts[-ahead:] = [part.cpu() for part in parts[-ahead:]]
        by_rank = ranks.from_all([part.cpu() for part in parts])
        return torch.cat([by_rank[number % ranks.size][number // ranks.size] for number in range(count)])

    def _of(self, inputs: torch.Tensor) -> torch.Tensor:
        inputs = as_float(self.compute.send(inputs))
        embeddings = self.model(inputs).float()
        return (embeddings + self.model(inputs.flip(-1)).float()) / 2 if self.flip else embeddings

    def _of_clips(self, clips: Clips) -> torch.Tensor:
        """Only waves of one length share a pass. Padding would change what a model makes of them."""
        waves: list[np.ndarray] = []
        picks: list[int] = []
        for clip in clips.apart():
            cut = self._cut(clip)
            picks += [len(waves) + crop % len(cut) for crop in range(self.crops or 1)]
            waves += cut
        by_length = defaultdict(list)
        for number, wave in enumerate(waves):
            by_length[len(wave)].append(number)
        embedded: dict[int, torch.Tensor] = {}
        for length, numbers in by_length.items():
            size = max(1, self.batch_size * SAMPLES_AN_ITEM // length)
            for together in (numbers[first : first + size] for first in range(0, len(numbers), size)):
                batch = torch.from_numpy(np.stack([waves[number] for number in together]))
                embedded.update(zip(together, self._of(batch), strict=True))
        embeddings = torch.stack([embedded[number] for number in picks])
        return embeddings if self.crops is None else embeddings.unflatten(0, (-1, self.crops))

    def _cut(self, clip: np.ndarray) -> list[np.ndarray]:
        """A clip that is no longer than a crop is repeated to fill one, which then stands for all of them."""
        length = samples_in(FEWEST_FRAMES if self.crops is None else self.crop_frames)
        if len(clip) <= length:
            return [np.resize(clip, length)]
        if self.crops is None:
            return [clip]
        return [clip[start : start + length] for start in np.linspace(0, len(clip) - length, self.crops).astype(int)]
