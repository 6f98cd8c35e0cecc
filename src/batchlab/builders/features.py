"""Computing the features of an adapter's frozen backbone once, in place of at every step and validation."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import nn

from batchlab.builders.data import Data
from batchlab.compute.devices import Compute
from batchlab.config.validate import Config
from batchlab.data.augment import Augment, NoAugment
from batchlab.data.corpus import Items
from batchlab.data.modalities.arrays import ArraySource
from batchlab.evaluation.embedding import Embedder
from batchlab.models.adapter import Adapter

log = logging.getLogger(__name__)


def has_frozen_backbone(model: nn.Module) -> bool:
    return isinstance(model, Adapter) and model.backbone is not None


def as_features(
    config: Config, data: Data, items: Items, augment: Augment, model: Adapter, compute: Compute
) -> Items | None:
    """The training `items` as the head takes them, if every step would see each of them alike."""
    framing = data.modality.preprocessing.get("framing", {})
    reasons = {
        f"augment={config.choices.get('augment')}": not isinstance(augment, NoAugment),
        "a transform": bool(config.data.transform or config.data.train_transform),
        "your dataset's code": items.source.runs_user_code,
        "cropping": data.modality.name == "audio" or framing.get("crop_size") != framing.get("image_size"),
    }
    if reason := next((reason for reason, applies in reasons.items() if applies), None):
        log.info(f"The backbone runs at every step, since {reason} may change an item each time.")
        return None
    log.info(f"Computing the backbone's features of {len(items):,} {data.modality.noun}s, once")
    settings = replace(config.evaluation, flip=False, all_orientations=False)
    features = Embedder(_Replay(model, None), data.loader, compute, settings)(items)
    return replace(items, source=ArraySource(features), rows=np.arange(len(items)))


@dataclass(frozen=True)
class AdapterEmbedder(Embedder):
    """A set is always embedded in the same passes, so the features of its first time serve for every later one."""

    passes: WeakKeyDictionary[Items, list[torch.Tensor]] = field(default_factory=WeakKeyDictionary)

    def __call__(
        self, items: Items, between: Callable[[], None] = lambda: None, silent: list[int] | None = None
    ) -> torch.Tensor:
        assert isinstance(self.model, Adapter)
        model = _Replay(self.model, self.passes.setdefault(items, []))
        return Embedder(model, self.loader, self.compute, self.settings)(items, between, silent)


class _Replay(nn.Module):
    """The adapter, with the features of earlier `passes` as far as there are any. With None, its backbone alone."""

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
