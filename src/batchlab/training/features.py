"""Computing the features of an adapter's frozen backbone once, in place of at every step and validation."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import cast
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import nn

from batchlab.data.augment import Augment, NoAugment
from batchlab.data.corpus import Items
from batchlab.data.loader import Loader
from batchlab.data.modalities.arrays import ArraySource
from batchlab.evaluation.embedding import Embedder
from batchlab.models.adapter import Adapter

log = logging.getLogger(__name__)


def has_frozen_backbone(model: nn.Module) -> bool:
    return isinstance(model, Adapter) and model.backbone is not None


def is_constant(items: Items, loader: Loader, augment: Augment, augment_name: str | None) -> bool:
    """Return True if every step would see each training item alike. Otherwise log what may change it."""
    reasons = {
        f"augment={augment_name}": not isinstance(augment, NoAugment),
        "a transform": bool(loader.transform or loader.train_transform),
        "your dataset's code": items.source.runs_user_code,
        "drawing pairs": items.relation != "classes",
        "cropping": items.source.modality.crops_at_random,
    }
    if reason := next((reason for reason, applies in reasons.items() if applies), None):
        log.info(f"The backbone runs at every step, since {reason} may change an item each time.")
    return reason is None


def compute_features(items: Items, embed: Embedder) -> Items:
    """Return the training items as an adapter's head takes them. `embed` is that of the whole adapter."""
    log.info(f"Computing the backbone's features of {len(items):,} {items.source.modality.noun}s, once")
    plain = replace(embed.settings, flip=False, all_orientations=False)
    features = replace(embed, model=_Replay(cast(Adapter, embed.model), None), settings=plain)(items)
    return replace(items, source=ArraySource(features), indices=np.arange(len(items)))


@dataclass(frozen=True)
class AdapterEmbedder(Embedder):
    """An embedder that runs the backbone once for each set, which is always embedded in the same passes."""

    passes: WeakKeyDictionary[Items, list[torch.Tensor]] = field(default_factory=WeakKeyDictionary)

    def __call__(
        self, items: Items, between: Callable[[], None] = lambda: None, names: Sequence[str] | None = None
    ) -> torch.Tensor:
        assert isinstance(self.model, Adapter)
        model = _Replay(self.model, self.passes.setdefault(items, []))
        return Embedder(model, self.loader, self.compute, self.settings)(items, between, names)


class _Replay(nn.Module):
    """An adapter that reuses the features of earlier `passes`. With None for those, it is the backbone alone."""

    def __init__(self, adapter: Adapter, passes: list[torch.Tensor] | None) -> None:
        super().__init__()
        self.adapter, self._passes, self._done = adapter, passes, 0

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        if self._passes is None:
            return self.adapter.features(inputs)
        if self._done == len(self._passes):
            self._passes.append(self.adapter.features(inputs).cpu())
        self._done += 1
        return self.adapter.head(self._passes[self._done - 1].to(inputs.device))
