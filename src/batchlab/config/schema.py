"""The types and ranges of the common settings. conf/config.yaml has their defaults and their meanings."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal

from batchlab.data.class_names import Sameness
from batchlab.errors import UserError, number_in, positive, whole_number, whole_numbers
from batchlab.evaluation.settings import EvaluationSettings
from batchlab.speech import FEWEST_FRAMES

Auto = Literal["auto"]
TEST_SET_PATHS = ("trials", "root", "enrollment", "templates", "landmarks")


@dataclass(frozen=True)
class RunSettings:
    seed: int
    batch_size: int | Auto
    group_size: int | Auto

    def __post_init__(self) -> None:
        whole_number("seed", self.seed, minimum=0)
        whole_numbers(batch_size=self.batch_size, group_size=self.group_size)


@dataclass(frozen=True)
class DataSettings:
    split: Literal["auto", "classes", "items"]
    split_seed: int
    split_version: Literal[1, 2]
    keep_together: Sequence[Literal["recordings", "near_copies"]]
    ambiguous_labels: Sameness
    shared_names: Sameness
    validation: float | str | None
    validation_seed: int | None
    cv_folds: int | None
    cv_fold: int
    test: float
    test_sets: Mapping[str, Any] | None
    on_error: Literal["stop", "skip"]
    align: bool
    detector: str | None
    channel: int | str | None
    vad: bool
    metadata: str | None
    transform: Mapping[str, Any] | None
    train_transform: Mapping[str, Any] | None

    def __post_init__(self) -> None:
        whole_numbers(0, split_seed=self.split_seed, validation_seed=self.validation_seed, cv_fold=self.cv_fold)
        whole_numbers(0, channel=self.channel)
        whole_numbers(2, cv_folds=self.cv_folds)
        if self.cv_fold >= (self.cv_folds or 1):
            raise UserError(f"cv_fold={self.cv_fold} counts from 0, so it needs at least cv_folds={self.cv_fold + 1}.")
        number_in("validation", self.validation_share, 0, 0.95, example=0.15)
        number_in("test", self.test, 0.001, 0.95, example=0.2)
        for name in ("transform", "train_transform"):
            if getattr(self, name) is not None and "_target_" not in getattr(self, name):
                raise UserError(f"{name}={{...}} names no class. Write {name}={{_target_:my_module.MyTransform}}.")
        if self.detector is not None and not self.align:
            raise UserError(f"detector={self.detector} is for aligning faces. Use align=true, or detector=null.")
        if self.split_version == 1 and (
            len(self.keep_together) < 2 or {self.ambiguous_labels, self.shared_names} != {"ask"}
        ):
            raise UserError(
                "split_version=1 has no use for keep_together, ambiguous_labels or shared_names. Leave them out."
            )
        _check_test_sets(self.test_set_paths)

    @property
    def test_set_paths(self) -> dict[str, Mapping[str, str]]:
        """By name, each with `trials` and perhaps other `TEST_SET_PATHS`. One that is null is left out."""
        given = {name: paths for name, paths in (self.test_sets or {}).items() if paths is not None}
        return {name: paths if isinstance(paths, Mapping) else {"trials": paths} for name, paths in given.items()}

    @property
    def channel_column(self) -> str | None:
        return self.channel if isinstance(self.channel, str) else None

    @property
    def validation_share(self) -> float:
        return 0 if self.validation is None or isinstance(self.validation, str) else self.validation

    @property
    def validation_path(self) -> str | None:
        return self.validation if isinstance(self.validation, str) and self.validation.lower() != "none" else None


def _check_test_sets(sets: Mapping[str, Mapping[str, str]]) -> None:
    taken = {"test", "validation"}
    for name, paths in sets.items():
        if not re.fullmatch(r"[\w-]{1,64}", str(name)) or str(name).casefold() in taken:  # It goes into a file's name.
            raise UserError(
                f"test_sets={{...}} has a set called {name}. Give each a name of its own, of letters, digits, _ and -, "
                "other than test and validation."
            )
        taken.add(str(name).casefold())
        known = "trials" in paths and paths.keys() <= set(TEST_SET_PATHS)
        if not known or not all(isinstance(path, str) and path for path in paths.values()):
            raise UserError(
                f"test_sets={{{name}:...}} must be a path, or have paths as {', '.join(TEST_SET_PATHS)}, such as "
                f"test_sets={{{name}:{{trials:pairs.txt,root:photos}}}}."
            )


@dataclass(frozen=True)
class SamplerSettings:
    across_recordings: bool


@dataclass(frozen=True)
class ModelSettings:
    weights: str | None
    backbone_lr_factor: float
    freeze_batch_norm: bool
    output_key: str | int | None

    def __post_init__(self) -> None:
        number_in("backbone_lr_factor", self.backbone_lr_factor, 0, example=0.1)


@dataclass(frozen=True)
class TrainerSettings:
    steps: int | None
    epochs: int | None
    device: str
    precision: Literal["auto", "fp32", "bf16", "fp16"]
    eval_every: int | None
    checkpoint_every: int | None
    monitor: str
    micro_batch_size: int | None
    clip_grad_norm: float | None
    ema: float | None
    average_last: int | None
    compile: bool
    winograd: bool
    tensorboard: bool
    loggers: Sequence[Any]

    def __post_init__(self) -> None:
        if self.steps is None and self.epochs is None:
            raise UserError("There is no budget. Set steps=1000 or epochs=10.")
        whole_numbers(minimum=0, steps=self.steps, epochs=self.epochs)
        whole_numbers(
            eval_every=self.eval_every, checkpoint_every=self.checkpoint_every, micro_batch_size=self.micro_batch_size
        )
        if self.clip_grad_norm is not None:
            positive("clip_grad_norm", self.clip_grad_norm, example=5)
        if self.ema is not None:
            number_in("ema", self.ema, 0.5, 0.999999, example=0.999)
        whole_numbers(minimum=2, average_last=self.average_last)
        if self.ema and self.average_last:
            raise UserError(f"ema={self.ema} and average_last={self.average_last} are two averages. Use ema=null.")

    @property
    def trains(self) -> bool:
        """With a budget of 0, a run only scores."""
        return bool(self.steps or self.epochs)


@dataclass(frozen=True)
class LargeMarginSettings:
    steps: int
    crop_frames: int | None
    margin: float | None
    scale: float | None
    lr_factor: float

    def __post_init__(self) -> None:
        whole_number("steps", self.steps, minimum=0)
        whole_numbers(FEWEST_FRAMES, crop_frames=self.crop_frames)
        positive("lr_factor", self.lr_factor, example=0.1)
        if self.margin is not None:
            number_in("margin", self.margin, 0, 2, example=0.5)
        if self.scale is not None:
            positive("scale", self.scale, example=30)


@dataclass(frozen=True)
class LoaderSettings:
    workers: int | Auto
    cache: bool
    cache_gb: float

    def __post_init__(self) -> None:
        positive("cache_gb", self.cache_gb, example=20)
        whole_numbers(minimum=0, workers=self.workers)


SECTIONS: dict[str, Any] = {
    "": RunSettings,
    "dataset": DataSettings,
    "sampler": SamplerSettings,
    "model": ModelSettings,
    "trainer": TrainerSettings,
    "large_margin": LargeMarginSettings,
    "loader": LoaderSettings,
    "evaluation": EvaluationSettings,
}


def setting_names(section: str) -> list[str]:
    """Those that the run reads itself. The other keys of a group's section are its component's options."""
    return [field.name for field in fields(SECTIONS[section])] if section in SECTIONS else []
