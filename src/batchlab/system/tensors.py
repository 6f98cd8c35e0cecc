"""Reading tensors from files without running their code, and copying tensors to a device."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch

from batchlab.errors import UserError, first_line


def send_to_device(device: torch.device, tensor: torch.Tensor) -> torch.Tensor:
    """Copy a tensor to `device`, asynchronously only on CUDA. MPS could read the source after it has been freed."""
    return tensor.to(device, non_blocking=device.type == "cuda")


def read_tensors(path: Path) -> Any:
    """Read a `.npz`, `.npy` or `.safetensors` file, or one that `torch.save` wrote, without running its code."""
    if not path.is_file():
        raise UserError(f"There is no file {path.absolute()}. Give a .npz, .pt or .safetensors file.")
    suffix = path.suffix.lower()
    try:
        if suffix == ".safetensors":
            return safetensors.torch.load_file(path)
        if suffix in (".npz", ".npy"):
            content = np.load(path, allow_pickle=False)
            if isinstance(content, np.ndarray):
                return content
            with content:
                return dict(content)
        return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # Each library has its own errors for a corrupt file, and many of them.
        if isinstance(error, pickle.UnpicklingError) or "allow_pickle" in str(error):
            raise UserError(
                f"{path} is not a file of plain tensors. If it holds Python objects, they are not loaded, as "
                "that could run code: save only tensors (torch.as_tensor) or arrays (labels.astype(str))."
            ) from error
        raise UserError(
            f"{path} can't be read ({first_line(error)}). Save it again, as .npz, .pt or .safetensors."
        ) from error
