"""The types and ranges of the settings that belong to no one part. conf/config.yaml says what they mean."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from batchlab.errors import UserError, number_in, positive, whole_number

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
    def validation_folder(self) -> str | None:
        return self.validation if isinstance(self.validation, str) and self.validation.lower() != "none" else None


@dataclass(frozen=True)
class ModelSettings:
    weights: str | None = None


@dataclass(frozen=True)
class TrainerSettings:
    steps: int | None = 1000
    epochs: int | None = None
    device: str = "auto"
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    eval_every: int | None = 200
    checkpoint_every: int | None = 200
    monitor: str = "auto"
    compile: bool = False
    tensorboard: bool = False

    def __post_init__(self) -> None:
        if self.steps is None and self.epochs is None:
            raise UserError("There is no budget. Set steps=1000 or epochs=10.")
        _counts(minimum=0, steps=self.steps, epochs=self.epochs)
        _counts(eval_every=self.eval_every, checkpoint_every=self.checkpoint_every)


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
    max_pairs: int = 1_000_000

    def __post_init__(self) -> None:
        _counts(batch_size=self.batch_size)


def _counts(minimum: int = 1, **values: int | str | None) -> None:
    for name, value in values.items():
        if isinstance(value, int):
            whole_number(name, value, minimum)
