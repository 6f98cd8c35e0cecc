"""Embedding items for scoring."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np
import torch
from torch import nn

from batchlab.compute.devices import Compute
from batchlab.data.augment import as_float
from batchlab.data.corpus import Items
from batchlab.data.loader import Loader
from batchlab.data.source import Clips
from batchlab.evaluation.settings import EvaluationSettings
from batchlab.evaluation.views import View, embed_views
from batchlab.speech import FEWEST_FRAMES, RATE, samples_in

SAMPLES_AN_ITEM = RATE // 4
"""A pass of the model takes at most `batch_size` times so much audio, unless one clip is longer."""


@dataclass(frozen=True)
class Embedder:
    """Always in fp32, so that a score is a property of the weights alone."""

    model: nn.Module
    loader: Loader
    compute: Compute
    settings: EvaluationSettings

    @torch.no_grad()
    def __call__(self, items: Items, between: Callable[[], None] = lambda: None) -> torch.Tensor:
        """[items, dimensions], or [items, crops, dimensions], on the CPU.

        The ranks take the batches of one process in turn, so none is padded and each gives the same result.

        Args:
            between: Called between batches, equally often on every rank.
        """
        ranks, kind, size = self.compute.ranks, items.source.kind, self.settings.batch_size
        ranks.share_buffers(self.model.eval())
        count, orientations = math.ceil(len(items) / size), kind.orientations if self.settings.all_orientations else ()
        embed = self._of_clips if kind.name == "audio" else partial(self._of, orientations=orientations)
        embedded: list[torch.Tensor] = []
        with closing(self.loader.in_order(items, size, ranks.place)) as batches:
            for _ in range(0, count, ranks.size):
                between()
                for _, inputs, *_ in islice(batches, 1):
                    embedded.append(embed(inputs))
                if len(embedded) % (ahead := self.compute.steps_ahead) == 0:
                    embedded[-ahead:] = [batch.cpu() for batch in embedded[-ahead:]]
        by_rank = ranks.from_all([batch.cpu() for batch in embedded])
        return torch.cat([by_rank[number % ranks.size][number // ranks.size] for number in range(count)])

    def _of(self, inputs: torch.Tensor, orientations: Sequence[View] = ()) -> torch.Tensor:
        return embed_views(self.model, as_float(self.compute.send(inputs)), self.settings.flip, orientations)

    def _of_clips(self, clips: Clips) -> torch.Tensor:
        """Only waves of one length share a pass. Padding would change what a model makes of them."""
        waves: list[np.ndarray] = []
        picks: list[int] = []
        for clip in clips.apart():
            crops = self._crops(clip)
            picks += [len(waves) + crop % len(crops) for crop in range(self.settings.crops or 1)]
            waves += crops
        by_length = defaultdict(list)
        for number, wave in enumerate(waves):
            by_length[len(wave)].append(number)
        embedded: dict[int, torch.Tensor] = {}
        for length, numbers in by_length.items():
            size = max(1, self.settings.batch_size * SAMPLES_AN_ITEM // length)
            for together in (numbers[first : first + size] for first in range(0, len(numbers), size)):
                batch = torch.from_numpy(np.stack([waves[number] for number in together]))
                embedded.update(zip(together, self._of(batch), strict=True))
        embeddings = torch.stack([embedded[number] for number in picks])
        return embeddings if self.settings.crops is None else embeddings.unflatten(0, (-1, self.settings.crops))

    def _crops(self, clip: np.ndarray) -> list[np.ndarray]:
        """A clip that is no longer than a crop is repeated to fill one, which then stands for all of them."""
        length = samples_in(FEWEST_FRAMES if self.settings.crops is None else self.settings.crop_frames)
        if len(clip) <= length:
            return [np.resize(clip, length)]
        if self.settings.crops is None:
            return [clip]
        starts = np.linspace(0, len(clip) - length, self.settings.crops).astype(int)
        return [clip[start : start + length] for start in starts]
