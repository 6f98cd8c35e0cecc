"""The phases of a run: ordinary training, and large-margin fine-tuning (Thienpondt et al., 2021) after it."""

import warnings
from dataclasses import dataclass

import torch
from torch import nn
from torch.nn import functional as F

from batchlab.data.corpus import Items
from batchlab.errors import UserError
from batchlab.losses.hooks import margin_classifiers
from batchlab.training.schedules import CosineSchedule, Schedule
from batchlab.training.settings import LargeMarginSettings

WARMUP_SHARE = 0.1


@dataclass(frozen=True)
class Phase:
    """A range of steps with its own items, schedule and margin. A phase has no state, so a run can resume in any.

    Args:
        steps: The steps, counted from 0 at the start of the run.
        items: The training items, cropped for this phase. Every phase has the same ones, in the same order.
        schedule: The factor on the learning rate, given the steps done in this phase.
        margin: The margin of the loss's classifiers, or None to leave it. `scale` is alike.
    """

    steps: range
    items: Items
    schedule: Schedule
    margin: float | None = None
    scale: float | None = None

    def summarise(self, embeddings: torch.Tensor, count: int) -> torch.Tensor:
        """Return an embedding for each of the `count` draws of a batch. A pair's is the sum of its two directions."""
        if self.items.relation == "classes":
            return embeddings
        return F.normalize(embeddings[:count]) + F.normalize(embeddings[count : 2 * count])

    def prepare_loss(self, loss: nn.Module) -> None:
        if self.margin is not None or self.scale is not None:
            for classifier in margin_classifiers(loss):
                classifier.set_margin(self.margin, self.scale)


def check_large_margin(settings: LargeMarginSettings, loss: nn.Module, loss_name: str | None) -> None:
    """Warn of settings that have no steps to act on, and refuse a margin that the loss can't take."""
    changed = [name for name in ("crop_frames", "margin", "scale") if getattr(settings, name) is not None]
    if changed and not settings.steps:
        warnings.warn(f"large_margin.{changed[0]} changes nothing with large_margin.steps=0.", stacklevel=2)
    elif {"margin", "scale"} & {*changed} and not margin_classifiers(loss):
        raise UserError(
            f"loss={loss_name} has no classifier with a margin. Use loss=aamsoftmax, or "
            "large_margin.margin=null large_margin.scale=null."
        )


def large_margin_phase(settings: LargeMarginSettings, start: int, items: Items) -> Phase:
    """Return the phase that follows `start` steps, with a harder loss and a lower rate."""
    cosine = CosineSchedule(settings.steps, warmup=WARMUP_SHARE * settings.steps)
    steps = range(start, start + settings.steps)
    return Phase(steps, items, lambda done: settings.lr_factor * cosine(done), settings.margin, settings.scale)
