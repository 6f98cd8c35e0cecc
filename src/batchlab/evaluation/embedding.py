"""Embedding items for scoring."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress, islice

import numpy as np
import torch
from torch import nn

from batchlab.compute.devices import Compute
from batchlab.data.augment import as_float
from batchlab.data.corpus import EvaluationSet, Items
from batchlab.data.encoded import EncodedSource
from batchlab.data.loader import Loader
from batchlab.data.modalities.audio.decoding import is_silent
from batchlab.data.source import Clips
from batchlab.errors import UserError, first_few
from batchlab.evaluation.settings import EvaluationSettings
from batchlab.evaluation.views import View, embed_views
from batchlab.speech import FEWEST_FRAMES, RATE, samples_in

SAMPLES_AN_ITEM = RATE // 4
"""A pass of the model takes at most `batch_size` times so much audio, unless one clip is longer."""
LONGEST_PASS, PIECE = 180 * RATE, 60 * RATE
"""A longer clip gets the mean embedding of its equal pieces, none longer than `PIECE`."""


class NotFiniteError(UserError):
    """Every rank raises it alike."""


@dataclass(frozen=True)
class Embedder:
    """Always in fp32, so that a score is a property of the weights alone."""

    model: nn.Module
    loader: Loader
    compute: Compute
    settings: EvaluationSettings

    @torch.no_grad()
    def __call__(
        self, items: Items, between: Callable[[], None] = lambda: None, silent: list[int] | None = None
    ) -> torch.Tensor:
        """[items, dimensions], or [items, crops, dimensions], on the CPU.

        The ranks take the batches of one process in turn, so none is padded and each gives the same result.

        Args:
            between: Called between batches, equally often on every rank.
            silent: Gets the place of each silent clip that this rank embeds.
        """
        ranks, kind, size = self.compute.ranks, items.source.modality, self.settings.batch_size
        ranks.share_buffers(self.model.eval())
        count, orientations = math.ceil(len(items) / size), kind.orientations if self.settings.all_orientations else ()
        flip = self.settings.flip or (isinstance(items, EvaluationSet) and items.flip)
        embed = self._of_clips if kind.name == "audio" else partial(self._of, flip=flip, orientations=orientations)
        embedded: list[torch.Tensor] = []
        with self.compute.scoring(), closing(self.loader.in_order(items, size, ranks.place)) as batches:
            for _ in range(0, count, ranks.size):
                between()
                for places, inputs, *_ in islice(batches, 1):
                    if silent is not None and isinstance(inputs, Clips):
                        silent += compress(places.tolist(), map(is_silent, inputs.apart()))
                    embedded.append(embed(inputs))
                if len(embedded) % (ahead := self.compute.steps_ahead) == 0:
                    embedded[-ahead:] = [batch.cpu() for batch in embedded[-ahead:]]
        by_rank = ranks.from_all([batch.cpu() for batch in embedded])
        embeddings = torch.cat([by_rank[number % ranks.size][number // ranks.size] for number in range(count)])
        _check_finite(embeddings, items)
        return embeddings

    def _of(self, inputs: torch.Tensor, flip: bool = False, orientations: Sequence[View] = ()) -> torch.Tensor:
        return embed_views(self.model, as_float(self.compute.send(inputs)), flip, orientations)

    def _of_clips(self, clips: Clips) -> torch.Tensor:
        """Only waves of one length share a pass. Padding would change what a model makes of them."""
        waves: list[np.ndarray] = []
        picks: list[list[int]] = []
        for clip in clips.apart():
            crops = self._crops(clip)
            picks.append([len(waves) + crop % len(crops) for crop in range(self.settings.crops or len(crops))])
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
        by_clip = [torch.stack([embedded[number] for number in numbers]) for numbers in picks]
        return torch.stack([pieces.mean(dim=0) for pieces in by_clip] if self.settings.crops is None else by_clip)

    def _crops(self, clip: np.ndarray) -> list[np.ndarray]:
        """A clip that is no longer than a crop is repeated to fill one, which then stands for all of them."""
        length = samples_in(FEWEST_FRAMES if self.settings.crops is None else self.settings.crop_frames)
        if len(clip) <= length:
            return [np.resize(clip, length)]
        if self.settings.crops is None:
            return np.array_split(clip, -(-len(clip) // PIECE)) if len(clip) > LONGEST_PASS else [clip]
        starts = np.linspace(0, len(clip) - length, self.settings.crops).astype(int)
        return [clip[start : start + length] for start in starts]


def embedded_once(embed: Callable[[Items], torch.Tensor], sets: Iterable[Items]) -> Callable[[Items], torch.Tensor]:
    """Embeds these sets now, which every rank helps with. A file that an earlier set had is not embedded again."""
    done: dict[Items, torch.Tensor] = {}
    earlier: list[tuple[object, np.ndarray, torch.Tensor]] = []
    for items in dict.fromkeys(sets):
        source, flip = items.source, isinstance(items, EvaluationSet) and items.flip
        way: object
        keys, way = items.rows, (source, flip)
        if isinstance(source, EncodedSource):
            keys, way = source.keys(items.rows), (source.modality, flip)
        missing, pieces = np.ones(len(items), bool), []
        for known, embeddings in ((known, embeddings) for other, known, embeddings in earlier if other == way):
            order = known.argsort()
            nearest = order[known[order].searchsorted(keys).clip(max=len(known) - 1)]
            found = missing & (known[nearest] == keys)
            pieces.append((np.flatnonzero(found), embeddings[nearest[found]]))
            missing &= ~found
        if missing.all():
            done[items] = embed(items)
        else:
            if missing.any():
                rest = replace(items, **vars(items.subset(missing)))
                pieces.append((np.flatnonzero(missing), embed(rest)))
            places, values = zip(*pieces, strict=True)
            done[items] = torch.cat(values)[np.concatenate(places).argsort()]
        earlier.append((way, keys, done[items]))
    return done.__getitem__


def _check_finite(embeddings: torch.Tensor, items: Items) -> None:
    """Values can be finite and their length not, which makes NaN of a cosine."""
    if (bad := ~embeddings.flatten(1).norm(dim=1).isfinite().numpy()).any():
        names = first_few(items.source.name(row) for row in items.rows[bad].tolist())
        raise NotFiniteError(
            f"The embeddings of {bad.sum():,} of the {len(bad):,} items hold NaN or infinity, or overflow, so their "
            f"scores would be NaN. Check the weights and those inputs, or train with a lower optimizer.lr.\n  {names}"
        )
