"""Where the model runs, and in which precision."""

import os
import platform
import re
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from batchlab.errors import UserError

DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}


@dataclass(frozen=True)
class Compute:
    device: torch.device
    precision: str

    @classmethod
    def choose(cls, device: str = "auto", precision: str = "auto") -> "Compute":
        if int(os.environ.get("WORLD_SIZE", "1")) > 1:
            raise UserError("Training runs in one process: start it with python or batchlab, not with torchrun.")
        chosen = _device(device)
        if precision == "auto":
            precision = "bf16" if _fast_at_bf16(chosen) else "fp32"
        elif precision == "bf16" and chosen.type == "cuda" and not torch.cuda.is_bf16_supported():
            raise UserError(f"precision=bf16 is beyond {torch.cuda.get_device_name(chosen)}. Use precision=fp16.")
        return cls(chosen, precision)

    def autocast(self) -> AbstractContextManager[Any]:
        if self.precision == "fp32":
            return nullcontext()
        return torch.autocast(self.device.type, DTYPES[self.precision])

    def scaler(self) -> torch.amp.GradScaler:
        """Keeps fp16's small gradients from vanishing. It does nothing in the other precisions."""
        return torch.amp.GradScaler(self.device.type, enabled=self.precision == "fp16")

    def place(self, module: torch.nn.Module) -> torch.nn.Module:
        module.to(self.device)
        for layer in module.modules():
            if isinstance(layer, torch.nn.Conv2d) and self.device.type != "mps":
                layer.weight.data = layer.weight.data.to(memory_format=torch.channels_last)
        return module

    def describe(self) -> dict[str, Any]:
        name = torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else _cpu_info("model name")
        return {
            "device": str(self.device),
            "name": name or platform.machine(),
            "threads": torch.get_num_threads(),
            "system": platform.system(),
        }


def _device(name: str) -> torch.device:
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


def _fast_at_bf16(device: torch.device) -> bool:
    """Elsewhere bf16 is emulated, and slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and bool({"avx512_bf16", "amx_bf16"} & set(_cpu_info("flags").split()))


def _cpu_info(field: str) -> str:
    path = Path("/proc/cpuinfo")
    found = re.search(rf"^{field}\s*: (.*)$", path.read_text(), re.MULTILINE) if path.exists() else None
    return found[1] if found else ""
