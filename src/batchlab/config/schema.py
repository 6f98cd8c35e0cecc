"""The types and ranges of the settings that belong to no one part. conf/config.yaml says what they mean."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from batchlab.errors import UserError, number_in, positive, whole_number
from batchlab.speech import FEWEST_FRAMES

Auto = Literal["auto"]


@dataclass(frozen=True)
class RunSettings:
    seed: int = 0
    batch_size: int | Auto = 128
    group_size: int | Auto = 4

    def __post_init__(self) -> None:
        whole_number("seed", self.seed, minimum=0)
        _counts(batch_size=self.batch_size, group_size=self.group_size)


@dataclass(frozen=True)
class DataSettings:
    split: Literal["auto", "classes", "items"] = "auto"
    split_seed: int = 0
    validation: float | str | None = 0.15
    test: float = 0.2
    on_error: Literal["stop", "skip"] = "stop"
    transform: Mapping[str, Any] | None = None
    train_transform: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        whole_number("split_seed", self.split_seed, minimum=0)
        number_in("validation", self.validation_share, 0, 0.95, example=0.15)
        number_in("test", self.test, 0.001, 0.95, example=0.2)
        for name in ("transform", "train_transform"):
            if getattr(self, name) is not None and "_target_" not in getattr(self, name):
                raise UserError(f"{name}={{...}} names no class. Write {name}={{_target_:my_module.MyTransform}}.")

    @property
    def validation_share(self) -> float:
        return 0 if self.validation is None or isinstance(self.validation, str) else self.validation

    @property
    def validation_path(self) -> str | None:
        return self.validation if isinstance(self.validation, str) and self.validation.lower() != "none" else None


@dataclass(frozen=True)
class ModelSettings:
    weights: str | None = None
    backbone_lr_factor: float = 1
    freeze_batch_norm: bool = False

    def __post_init__(self) -> None:
        number_in("backbone_lr_factor", self.backbone_lr_factor, 0, example=0.1)


@dataclass(frozen=True)
class TrainerSettings:
    steps: int | None = 1000
    epochs: int | None = None
    device: str = "auto"
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    eval_every: int | None = 200
    checkpoint_every: int | None = 200
    monitor: str = "auto"
    micro_batch_size: int | None = None
    compile: bool = False
    tensorboard: bool = False

    def __post_init__(self) -> None:
        if self.steps is None and self.epochs is None:
            raise UserError("There is no budget. Set steps=1000 or epochs=10.")
        _counts(minimum=0, steps=self.steps, epochs=self.epochs)
        _counts(
            eval_every=self.eval_every, checkpoint_every=self.checkpoint_every, micro_batch_size=self.micro_batch_size
        )


@dataclass(frozen=True)
class LoaderSettings:
    workers: int | Auto = 2
    cache: bool = True
    cache_gb: float = 20

    def __post_init__(self) -> None:
        positive("cache_gb", self.cache_gb, example=20)
        _counts(minimum=0, workers=self.workers)


@dataclass(frozen=True)
class EvaluationSettings:
    batch_size: int = 256
    recall_at: Sequence[int] = (1, 5, 10)
    far: Sequence[float] = (0.01, 0.001)
    target_prior: float = 0.05
    eer: Literal["interpolated", "closest"] = "interpolated"
    max_pairs: int = 1_000_000
    crops: int | None = None
    crop_frames: int = 400
    subtract_mean: bool = False
    as_norm: int | None = None
    items_per_class_mean: int = 100
    flip: bool = False
    all_orientations: bool = False
    folds: int | Auto | None = "auto"
    ways: Sequence[int] = ()
    shots: Sequence[int] = (1,)
    episodes: int = 2000

    def __post_init__(self) -> None:
        _counts(batch_size=self.batch_size, crops=self.crops, items_per_class_mean=self.items_per_class_mean)
        _counts(minimum=2, max_pairs=self.max_pairs, as_norm=self.as_norm, folds=self.folds, episodes=self.episodes)
        _counts(minimum=FEWEST_FRAMES, crop_frames=self.crop_frames)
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


def settle_budget(trainer: dict[str, Any], overrides: Sequence[str]) -> None:
    """Leave one of steps and epochs: the command line's, or else epochs, as steps always has a default."""
    if trainer.get("steps") is None or trainer.get("epochs") is None:
        return
    typed = {override.lstrip("+").partition("=")[0] for override in overrides}
    if {"trainer.steps", "trainer.epochs"} <= typed:
        raise UserError(
            f"trainer.steps={trainer['steps']} and trainer.epochs={trainer['epochs']} are two budgets. "
            f"Give one, such as trainer.steps={trainer['steps']} alone."
        )
    trainer["epochs" if "trainer.steps" in typed else "steps"] = None


def _counts(minimum: int = 1, **values: int | str | None) -> None:
    for name, value in values.items():
        if isinstance(value, int):
            whole_number(name, value, minimum)
