"""The types and ranges of the `evaluation` section. conf/config.yaml has the defaults and the meanings."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from batchlab.errors import UserError, whole_numbers
from batchlab.speech import FEWEST_FRAMES

VIEWS = ("crops", "crop_frames", "flip", "all_orientations", "subtract_mean", "items_per_class_mean")
"""The settings that an embedding depends on, and with it the class means that a run stores."""


@dataclass(frozen=True)
class EvaluationSettings:
    batch_size: int
    recall_at: Sequence[int]
    far: Sequence[float]
    target_prior: float
    eer: Literal["interpolated", "closest"]
    max_pairs: int
    balance_classes: bool | Literal["auto"]
    across_recordings: bool
    min_false_accepts: int
    crops: int | None
    crop_frames: int
    subtract_mean: bool
    as_norm: int | None
    items_per_class_mean: int
    flip: bool
    all_orientations: bool
    folds: int | Literal["auto"] | None
    ways: Sequence[int]
    shots: Sequence[int]
    episodes: int
    groups: Sequence[str]
    fpir: Sequence[float]
    gallery_size: int | None

    def __post_init__(self) -> None:
        whole_numbers(batch_size=self.batch_size, crops=self.crops, items_per_class_mean=self.items_per_class_mean)
        whole_numbers(
            minimum=2, max_pairs=self.max_pairs, as_norm=self.as_norm, folds=self.folds, episodes=self.episodes
        )
        whole_numbers(minimum=FEWEST_FRAMES, crop_frames=self.crop_frames)
        whole_numbers(minimum=0, min_false_accepts=self.min_false_accepts)
        whole_numbers(minimum=2, gallery_size=self.gallery_size)
        if not all(0 < rate < 1 for rate in self.fpir):
            raise UserError(f"fpir={list(self.fpir)} must lie between 0 and 1, such as fpir=[0.01].")
        if self.gallery_size and not self.fpir:
            raise UserError(f"gallery_size={self.gallery_size} needs a share of strangers too, such as fpir=[0.01].")
        if any(k < 1 for k in self.recall_at):
            raise UserError(f"recall_at={list(self.recall_at)} counts from 1, such as recall_at=[1,5,10].")
        if any(ways < 2 for ways in self.ways):
            raise UserError(f"ways={list(self.ways)} counts from 2, such as ways=[5,20].")
        if min(self.shots, default=0) < 1:
            raise UserError(f"shots={list(self.shots)} counts from 1, such as shots=[1,5].")
        if not self.ways and list(self.shots) != [1]:
            raise UserError(f"shots={list(self.shots)} needs the number of classes too, such as ways=[20].")

    @property
    def needs_reference(self) -> bool:
        """Whether a score depends on the training data's embeddings."""
        return self.subtract_mean or self.as_norm is not None
