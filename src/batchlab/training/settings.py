"""The sections of the config that say how a model is trained."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from batchlab.errors import UserError, number_in, positive
from batchlab.options.settings import Settings, setting
from batchlab.speech import FEWEST_FRAMES


@dataclass(frozen=True)
class SamplerSettings(Settings):
    """The keys of the `sampler` section that go with every sampler."""

    across_recordings: bool | Literal["auto"] = setting(
        "auto", "Take a group's items from different recordings, videos or cameras. auto does for sampler=distinct."
    )


@dataclass(frozen=True)
class ModelSettings(Settings):
    """The keys of the `model` section that go with every model."""

    weights: str | None = setting(None, "Start from this file, or from this run with its model and framing.")
    backbone_lr_factor: float | Literal["auto"] = setting(
        "auto",
        "The backbone's learning rate, as a share of optimizer.lr. 0 freezes it. auto slows transformers.",
    )
    freeze_batch_norm: bool = setting(False, "Keep batch norm's statistics, scales and shifts as they came.")
    output_key: str | int | None = setting(
        None, "The index or key of the embedding, where your own model returns a tuple or a dictionary."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.backbone_lr_factor != "auto":
            number_in("backbone_lr_factor", self.backbone_lr_factor, 0, example=0.1)


@dataclass(frozen=True)
class TrainerSettings(Settings):
    """The budget, the device and the bookkeeping of the training loop."""

    steps: int | Literal["auto"] | None = setting(
        "auto",
        "The number of training steps. auto is 600, within 3 to 100 epochs. 0 only scores the model.",
        at_least=0,
    )
    epochs: int | None = setting(None, "A budget in place of steps. The sampler sets an epoch's length.", at_least=0)
    minutes: float | None = setting(None, "A budget in place of steps, which a short timing turns into steps.")
    device: str = setting("auto", "cpu, cuda, cuda:1 or mps. auto takes the fastest.")
    precision: Literal["auto", "fp32", "bf16", "fp16"] = setting(
        "auto", "fp32, bf16 or fp16. auto takes bf16 where the hardware is fast at it."
    )
    micro_batch_size: int | None = setting(
        None, "The most items that the model takes at once. The loss still sees the whole batch.", at_least=1
    )
    sync_batch_norm: bool = setting(True, "On several GPUs, take batch norm's statistics from the whole batch.")
    clip_grad_norm: float | None = setting(None, "The largest norm of the model's gradient. The loss's is not clipped.")
    ema: float | None = setting(None, "Keep a moving average of the weights, with this decay a step, such as 0.999.")
    average_last: int | None = setting(None, "Keep the mean of the weights at this many last validations.", at_least=2)
    compile: bool = setting(False, "Train through torch.compile, which pays off in long runs.")
    winograd: bool = setting(True, "Use faster 3x3 convolutions in fp32 on a CPU with AVX2. Rounding differs.")
    eval_every: int | Literal["auto"] | None = setting(
        "auto",
        "Validate at this interval of steps, and after the last. auto is usually 200.",
        at_least=1,
    )
    checkpoint_every: int | None = setting(200, "Write a checkpoint at this interval of steps.", at_least=1)
    pause_at: float | None = setting(
        None, "Validate, save and stop after this share of the steps. Resuming keeps the schedule."
    )
    monitor: str = setting("auto", "The validation metric that picks the best weights.")
    loggers: Sequence[Any] = setting((), "Further loggers: tensorboard, mlflow, wandb, or a class of your own.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.steps is None and self.epochs is None and self.minutes is None:
            raise UserError("There is no budget. Set steps=1000, epochs=10 or minutes=5.")
        if self.minutes is not None:
            positive("minutes", self.minutes, example=5)
        if self.pause_at is not None:
            number_in("pause_at", self.pause_at, 0.001, 1, example=0.25)
        if self.clip_grad_norm is not None:
            positive("clip_grad_norm", self.clip_grad_norm, example=5)
        if self.ema is not None:
            number_in("ema", self.ema, 0.5, 0.999999, example=0.999)
        if self.ema and self.average_last:
            raise UserError(f"ema={self.ema} and average_last={self.average_last} are two averages. Use ema=null.")

    @property
    def trains(self) -> bool:
        """False for a budget of 0, with which a run only scores."""
        return bool(self.steps or self.epochs or self.minutes)

    @property
    def validation_interval(self) -> int | None:
        """`eval_every`, once it is resolved."""
        assert self.eval_every != "auto"
        return self.eval_every


@dataclass(frozen=True)
class LargeMarginSettings(Settings):
    """Large-margin fine-tuning, as a last phase after the budget."""

    steps: int = setting(0, "The steps of large-margin fine-tuning, after the trainer's budget.", at_least=0)
    crop_frames: int | None = setting(
        None, "For audio: the length of a crop in fine-tuning. null keeps it.", at_least=FEWEST_FRAMES
    )
    margin: float | None = setting(None, "The loss's margin in large-margin fine-tuning. null keeps it.")
    scale: float | None = setting(None, "The loss's scale in large-margin fine-tuning. null keeps it.")
    lr_factor: float = setting(0.1, "The highest learning rate of fine-tuning, as a share of optimizer.lr.")

    def __post_init__(self) -> None:
        super().__post_init__()
        positive("lr_factor", self.lr_factor, example=0.1)
        if self.margin is not None:
            number_in("margin", self.margin, 0, 2, example=0.5)
        if self.scale is not None:
            positive("scale", self.scale, example=30)
