"""The `evaluation` section of the config."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from batchlab.data.modalities.audio.settings import AudioScoring
from batchlab.data.modalities.image.settings import ImageScoring
from batchlab.errors import UserError
from batchlab.options.settings import setting

VIEWS = (*AudioScoring.__annotations__, *ImageScoring.__annotations__, "subtract_mean", "items_per_class_mean")
"""The settings that an embedding depends on, and with it the class means that a run stores."""


@dataclass(frozen=True)
class EvaluationSettings(ImageScoring, AudioScoring):
    """The settings by which held-out items are embedded and scored."""

    batch_size: int = setting(256, "The number of items that are embedded at once.", at_least=1)
    recall_at: Sequence[int] = setting((1, 5, 10), "The ranks at which retrieval's recall is given.")
    far: Sequence[float] = setting((0.01, 0.001), "The false accept rates at which the true accept rate is given.")
    fpir: Sequence[float] = setting(
        (), "The shares of strangers named at which open-set identification is scored, such as [0.01]."
    )
    gallery_size: int | None = setting(None, "The number of classes enrolled for fpir. null takes all.", at_least=2)
    target_prior: float = setting(0.05, "The prior of a target pair, for the DCFs and for calibration.")
    eer: Literal["interpolated", "closest"] = setting(
        "interpolated", "closest takes the larger error rate where the two are closest, as voxceleb_trainer does."
    )
    max_pairs: int = setting(1000000, "Verification scores all pairs up to this many, and a sample beyond.", at_least=2)
    balance_classes: bool | Literal["auto"] = setting(
        "auto", "Give every class the same weight in verification. auto scores a trial list as it is given."
    )
    across_recordings: bool = setting(True, "Count no match from the query's own recording in retrieval.")
    min_false_accepts: int = setting(
        1, "A true accept rate is null where the pairs are too few for this many false accepts.", at_least=0
    )
    groups: Sequence[str] = setting((), "Columns to give error rates by, such as [gender,age]. Clips have a duration.")
    subtract_mean: bool = setting(False, "Subtract the training data's mean embedding from every embedding.")
    as_norm: int | None = setting(
        None, "Normalise each score by its items' scores with this many nearest training classes.", at_least=2
    )
    items_per_class_mean: int = setting(
        100, "The most training items of a class that subtract_mean, as_norm and classification embed.", at_least=1
    )
    folds: int | Literal["auto"] | None = setting(
        "auto", "Give the accuracy over this many folds of the test trials. auto takes the list's own.", at_least=2
    )
    ways: Sequence[int] = setting((), "The numbers of classes in a few-shot episode, such as [5,20].")
    shots: Sequence[int] = setting((1,), "The numbers of examples of each class in a few-shot episode.")
    episodes: int = setting(2000, "The number of few-shot episodes.", at_least=2)

    def __post_init__(self) -> None:
        super().__post_init__()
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
        """True if a score depends on the training data's embeddings."""
        return self.subtract_mean or self.as_norm is not None
