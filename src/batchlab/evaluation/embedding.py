"""Embedding of held-out items for scoring."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import torch
from torch import nn

from batchlab.compute.devices import Compute
from batchlab.data.augment import as_float
from batchlab.data.corpus import EvaluationSet, Items
from batchlab.data.encoded import EncodedSource
from batchlab.data.loader import Loader
from batchlab.errors import UserError, first_few
from batchlab.evaluation.settings import EvaluationSettings


class NotFiniteError(UserError):
    """The error for embeddings that hold NaN or infinity. All ranks raise it together."""


@dataclass(frozen=True)
class Embedder:
    """A callable that embeds items, always in fp32, so that a score depends on the weights alone."""

    model: nn.Module
    loader: Loader
    compute: Compute
    settings: EvaluationSettings

    @torch.no_grad()
    def __call__(
        self, items: Items, between: Callable[[], None] = lambda: None, names: Sequence[str] | None = None
    ) -> torch.Tensor:
        """Return [items, dimensions], or [items, crops, dimensions], on the CPU.

        The ranks take the batches of one process in turn, so none is padded and each gives the same result.

        Args:
            between: Called between batches, equally often on every rank.
            names: The names of a user's items. With them, an item that has no content to embed is refused.
        """
        ranks, modality, settings = self.compute.ranks, items.source.modality, self.settings
        if isinstance(items, EvaluationSet) and items.flip:
            settings = replace(settings, flip=True)

        def embed(*inputs: torch.Tensor) -> torch.Tensor:
            return modality.embed_views(self.model, [as_float(self.compute.send(each)) for each in inputs], settings)

        ranks.share_buffers(self.model.eval())
        count, embedded = math.ceil(len(items) / settings.batch_size), list[torch.Tensor]()
        with (
            self.compute.scoring_mode(),
            closing(self.loader.in_order(items, settings.batch_size, ranks.place)) as batches,
        ):
            for _ in range(0, count, ranks.size):
                between()
                for batch in islice(batches, 1):
                    if names is not None:
                        modality.check_batch(batch.inputs, [names[index] for index in batch.indices.tolist()])
                    embedded.append(modality.embed_batch(embed, batch.inputs, settings))
                if len(embedded) % (ahead := self.compute.steps_ahead) == 0:
                    embedded[-ahead:] = [each.cpu() for each in embedded[-ahead:]]
        by_rank = ranks.from_all([each.cpu() for each in embedded])
        embeddings = torch.cat([by_rank[number % ranks.size][number // ranks.size] for number in range(count)])
        _check_finite(embeddings, items)
        return embeddings

    def is_repeatable(self, items: Items) -> bool:
        """Return True if the model, in eval mode, gives the first of these items the same embedding twice."""
        embed = Embedder(self.model, replace(self.loader, workers=0), self.compute, self.settings)
        try:
            first, second = (embed(items.subset(np.arange(1))) for _ in range(2))
        except NotFiniteError:  # Scoring names all such items.
            return True
        return bool((first - second).norm() <= 1e-3 * first.norm())  # A GPU may add up in another order.


def embed_once(embed: Callable[[Items], torch.Tensor], sets: Iterable[Items]) -> Callable[[Items], torch.Tensor]:
    """Embed all `sets` now, on all ranks, and return a lookup. A file that several sets share is embedded once."""
    done: dict[Items, torch.Tensor] = {}
    earlier: list[tuple[object, np.ndarray, torch.Tensor]] = []
    for items in dict.fromkeys(sets):
        source, flip = items.source, isinstance(items, EvaluationSet) and items.flip
        way: object
        keys, way = items.indices, (source, flip)
        if isinstance(source, EncodedSource):
            keys, way = source.keys(items.indices), (source.modality, flip)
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
    """Raise NotFiniteError unless every embedding has a finite length. Finite values can still overflow it."""
    if (bad := ~embeddings.flatten(1).norm(dim=1).isfinite().numpy()).any():
        names = first_few(items.source.name(index) for index in items.indices[bad].tolist())
        raise NotFiniteError(
            f"The embeddings of {bad.sum():,} of the {len(bad):,} items hold NaN or infinity, or overflow, so their "
            f"scores would be NaN. Check the weights and those inputs, or train with a lower optimizer.lr.\n  {names}"
        )
