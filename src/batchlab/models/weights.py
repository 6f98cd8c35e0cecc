"""A model's weights as a file."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
import torch
from torch import nn

from batchlab.errors import UserError, some
from batchlab.storage import read_tensors, write_whole

WEIGHTS_FORMAT = 1


def copy_weights(model: nn.Module) -> dict[str, torch.Tensor]:
    """A snapshot on the CPU, which further training does not change."""
    return {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in model.state_dict().items()}


def weights_digest(model: nn.Module) -> str:
    """Equal for two models exactly when their weights are."""
    return hashlib.sha256(safetensors.torch.save(copy_weights(model))).hexdigest()[:16]


def save_weights(weights: Mapping[str, torch.Tensor], path: Path) -> None:
    metadata = {"format": "pt", "batchlab_format": str(WEIGHTS_FORMAT)}
    write_whole(path, safetensors.torch.save(dict(weights), metadata))


def load_weights(model: nn.Module, path: str | Path) -> None:
    """Fill `model` from a run's `weights.safetensors`, or from a state dict that `torch.save` wrote.

    A tensor that is missing, left over or of another shape is an error, and the model is then unchanged.
    """
    found = read_tensors(Path(path).expanduser())
    if not isinstance(found, Mapping) or not all(isinstance(value, torch.Tensor) for value in found.values()):
        raise UserError(f"{path} is not a model's weights. Use the weights.safetensors of a run's folder.")
    wanted = model.state_dict()
    faults = {
        "lacks": [name for name in wanted if name not in found],
        "has the unknown": [name for name in found if name not in wanted],
        "has another shape for": [
            f"{name} ({list(found[name].shape)}, not {list(tensor.shape)})"
            for name, tensor in wanted.items()
            if name in found and found[name].shape != tensor.shape
        ],
    }
    if any(faults.values()):
        described = "; ".join(f"{fault} {some(names)}" for fault, names in faults.items() if names)
        raise UserError(
            f"{path} does not fit this {type(model).__name__}: it {described}. "
            "Use the model, its options and the image size of the run that wrote the file."
        )
    model.load_state_dict(found)
