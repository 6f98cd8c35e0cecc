"""The choice of device and precision, and the settings that go with them."""

import os
import platform
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import torch

from batchlab.compute.ranks import ALONE, Ranks, synchronise_norms
from batchlab.compute.winograd import WinogradConvolutions
from batchlab.errors import UserError, first_line
from batchlab.system.faults import MachineFault
from batchlab.system.limits import usable_cores
from batchlab.system.machine import cpu_info, keep_freed_memory

DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}
STEPS_AHEAD = 20


@dataclass(frozen=True)
class Compute:
    """The device, precision and ranks that a model runs with."""

    device: torch.device
    precision: str
    compile: bool = False
    ranks: Ranks = ALONE
    winograd: bool = True
    sync_batch_norm: bool = True

    @classmethod
    def choose(
        cls, device: str = "auto", precision: str = "auto", compile: bool = False, ranks: Ranks = ALONE
    ) -> "Compute":
        chosen = _choose_device(device) if ranks.size == 1 else _choose_rank_device(device)
        _check_cuda_works(chosen)
        if precision == "auto":
            precision = "bf16" if all(ranks.from_all(_has_native_bf16(chosen))) else "fp32"
        elif precision == "bf16" and chosen.type == "cuda" and not _has_native_bf16(chosen):
            raise UserError(f"precision=bf16 is beyond {torch.cuda.get_device_name(chosen)}. Use precision=fp16.")
        return cls(chosen, precision, compile, ranks)

    @property
    def steps_ahead(self) -> int:
        """The number of steps that may be queued on the device before their losses are read, which synchronises."""
        return 1 if self.device.type == "cpu" else STEPS_AHEAD

    @contextmanager
    def tune(self) -> Iterator[None]:
        """Tune the process's allocator, threads and cuDNN for a run, and restore them after the block."""
        with keep_freed_memory(), ExitStack() as undo:
            # Loader workers are not subtracted: the thread count changes rounding, and workers must not do that.
            if "OMP_NUM_THREADS" not in os.environ and torch.get_num_threads() > usable_cores():
                undo.callback(torch.set_num_threads, torch.get_num_threads())
                torch.set_num_threads(usable_cores())
            if self.device.type == "cuda":
                undo.enter_context(torch.cuda.device(self.device))  # Or pinned memory opens the first GPU too.
                if not torch.backends.cudnn.deterministic:
                    undo.enter_context(_set_temporarily(torch.backends.cudnn, "benchmark", True))
            yield

    @contextmanager
    def scoring_mode(self) -> Iterator[None]:
        """Turn off CUDA's TF32 rounding during the block, and cuDNN's benchmark, which would rerun for each length."""
        with ExitStack() as undo:
            if self.device.type == "cuda":
                cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
                undo.enter_context(torch.cuda.device(self.device))
                undo.enter_context(_set_temporarily(cudnn, "benchmark", False))
                flags: list[tuple[object, str, object]]
                if hasattr(cudnn, "conv"):  # From torch 2.9, which refuses the older flags once these were set.
                    flags = [(each, "fp32_precision", "ieee") for each in (cudnn.conv, cudnn.rnn, matmul)]
                else:
                    flags = [(each, "allow_tf32", False) for each in (cudnn, matmul)]
                for flag in flags:
                    undo.enter_context(_set_temporarily(*flag))
            yield

    def training_pass(self, model: torch.nn.Module) -> Callable[..., torch.Tensor]:
        """Return the model's forward pass for training: compiled, in this precision, and giving fp32 embeddings."""
        convolves = any(isinstance(layer, torch.nn.Conv2d) for layer in model.modules())
        compute = self if convolves else replace(self, winograd=False)  # The mode slows all other operations.
        return partial(compute._embed, torch.compile(model) if self.compile else model)

    def send(self, tensor: torch.Tensor) -> torch.Tensor:
        """Copy a batch to the device. On CUDA the copy has its own stream, so it overlaps with the previous step."""
        if self.device.type != "cuda":  # Several of MPS's kernels misread other strides.
            return (tensor.contiguous() if self.device.type == "mps" else tensor).to(self.device)
        with torch.cuda.stream(self._copy_stream):
            sent = tensor.to(self.device, non_blocking=True)
        working = torch.cuda.current_stream(self.device)
        working.wait_stream(self._copy_stream)
        sent.record_stream(working)
        return sent

    def fuses(self, optimizer: object) -> bool:
        """Return True if the optimiser should be fused. Fused SGD fails if a parameter's gradient starts late."""
        return self.device.type in ("cpu", "cuda") and optimizer in (torch.optim.Adam, torch.optim.AdamW)

    def scaler(self) -> torch.amp.GradScaler:
        """Return a scaler that keeps small fp16 gradients from vanishing, and does nothing in other precisions."""
        return torch.amp.GradScaler(self.device.type, enabled=self.precision == "fp16")

    def place(self, module: torch.nn.Module) -> torch.nn.Module:
        """Move a module to the device, with channels-last convolutions, and synchronised norms on several GPUs."""
        if self.sync_batch_norm and self.ranks.size > 1 and self.device.type == "cuda":  # SyncBatchNorm needs GPUs.
            module = synchronise_norms(module)
        module.to(self.device)
        for layer in module.modules():
            if isinstance(layer, torch.nn.Conv2d) and self.device.type != "mps":
                layer.weight.data = layer.weight.data.to(memory_format=torch.channels_last)
        return module

    def describe(self) -> dict[str, Any]:
        name = torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else cpu_info("model name")
        return {
            "device": str(self.device),
            "name": name or platform.machine(),
            "threads": torch.get_num_threads(),
            "ranks": self.ranks.size,
            "system": platform.system(),
        }

    def _embed(self, model: Callable[..., torch.Tensor], *inputs: torch.Tensor) -> torch.Tensor:
        with self._arithmetic():
            return model(*inputs).float()

    def _arithmetic(self) -> AbstractContextManager[Any]:
        if self.precision != "fp32":
            return torch.autocast(self.device.type, DTYPES[self.precision])
        # Winograd's gain was measured on AVX2 only. Wider vectors make the multiplications that it saves cheaper.
        suits = self.device.type == "cpu" and torch.backends.cpu.get_cpu_capability() == "AVX2"
        if self.winograd and suits and not self.compile:
            return WinogradConvolutions()
        return nullcontext()

    @cached_property
    def _copy_stream(self) -> torch.cuda.Stream:
        return torch.cuda.Stream(self.device)


@contextmanager
def _set_temporarily(holder: object, name: str, value: object) -> Iterator[None]:
    before = getattr(holder, name)
    setattr(holder, name, value)
    try:
        yield
    finally:
        setattr(holder, name, before)


def _choose_device(name: str) -> torch.device:
    available = ["cpu"]
    if torch.backends.mps.is_available():
        available.insert(0, "mps")
    if torch.cuda.is_available():
        available = ["cuda", *(f"cuda:{number}" for number in range(torch.cuda.device_count())), *available]
    if name != "auto" and name not in available:
        raise UserError(
            f"device={name} is not on this machine, which has {', '.join(available)}. Use device={available[0]}."
        )
    return torch.device(available[0] if name == "auto" else name)


def _choose_rank_device(name: str) -> torch.device:
    if name not in ("auto", "cpu", "cuda"):
        raise UserError(f"device={name} can't serve several ranks. Use device=auto, which gives each its own GPU.")
    if name == "cpu" or _choose_device(name).type != "cuda":
        return torch.device("cpu")
    number, count = int(os.environ.get("LOCAL_RANK", "0")), torch.cuda.device_count()
    if number >= count:
        raise UserError(f"This machine has {count} GPUs, and more ranks. Give torchrun --nproc-per-node {count}.")
    torch.cuda.set_device(number)
    return torch.device("cuda", number)


def _check_cuda_works(device: torch.device) -> None:
    """Refuse a process that has had a fatal CUDA error, such as a device-side assert. CUDA repeats it at every call."""
    if device.type == "cuda" and torch.cuda.is_initialized():
        try:
            torch.cuda.synchronize(device)
        except RuntimeError as error:
            raise MachineFault(
                f"This process can't use its GPU after an earlier error ({first_line(error)}). Restart Python, and "
                "resume. In a sweep, hydra/launcher=local gives the jobs after a failure a new process."
            ) from error


def _has_native_bf16(device: torch.device) -> bool:
    """Return True if the device has native bf16. Emulated bf16 is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and bool({"avx512_bf16", "amx_bf16"} & set(cpu_info("flags").split()))
