"""Saving and loading of a model's weights."""

import hashlib
import re
from collections.abc import Collection, Mapping
from pathlib import Path

import safetensors.torch
import torch
from torch import nn

from batchlab.errors import UserError, first_few
from batchlab.models.onnx_model import OnnxModel, read_graph
from batchlab.models.speaker import SpeakerModel
from batchlab.race_folder import run_folder_of
from batchlab.system.files import write_atomically
from batchlab.system.tensors import read_tensors

WEIGHTS_FORMAT = 1
WRAPPING_KEYS = ("model_state_dict", "model_state", "model", "state_dict")
LOSS_PREFIXES = ("__L__.", "projection.weight", "projection.bias")
"""The prefixes of the loss's tensors in checkpoints of voxceleb_trainer and WeSpeaker."""


def copy_weights(model: nn.Module) -> dict[str, torch.Tensor]:
    """Return a copy of the model's state dict on the CPU, which further training does not change."""
    return {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in model.state_dict().items()}


def weights_digest(model: nn.Module) -> str:
    """Return a short digest of the model's weights."""
    return hashlib.sha256(safetensors.torch.save(copy_weights(model))).hexdigest()[:16]


def save_weights(weights: Mapping[str, torch.Tensor], path: Path) -> None:
    # One entry, since several are written in a random order, and equal weights should make equal files.
    metadata = {"batchlab_format": str(WEIGHTS_FORMAT)}
    write_atomically(path, safetensors.torch.save(dict(weights), metadata))


def weights_file(path: str | Path) -> Path:
    """Return the weights file of a run's or a race's folder, or `path` itself if it is not a folder."""
    path = run_folder_of(Path(path).expanduser())
    return path / "weights.safetensors" if path.is_dir() else path


def load_weights(model: nn.Module, path: str | Path) -> None:
    """Load weights into `model`.

    Args:
        path: A run folder, a weights file, a state dict, a checkpoint of the model's original toolkit, or an ONNX file.

    Raises:
        UserError: A tensor is missing, unknown or of another shape. The model is then unchanged.
    """
    wanted, file = model.state_dict(), weights_file(path)
    if file.suffix.lower() == ".onnx" and not isinstance(model, OnnxModel):
        raise UserError(f"{path} is a whole model, which can be scored and used but not trained. Use model=onnx.")
    found = {"graph": read_graph(file)} if file.suffix.lower() == ".onnx" else _read_state_dict(file, wanted)
    if isinstance(model, OnnxModel) and found.keys() == {"graph"}:
        model.set_graph(found["graph"])
        return
    if isinstance(model, SpeakerModel):
        # Toolkits' checkpoints hold the front end's constants. Ours are computed, but the number of mels must agree.
        mels, filters = model.front_end.filters.shape[1], [v for k, v in found.items() if k.endswith("mel_scale.fb")]
        if filters and filters[0].shape[-1] != mels:
            raise UserError(
                f"{path} was trained on other mel bands than {mels}. Use model.n_mels={filters[0].shape[-1]}."
            )
        found = model.converted({name: tensor for name, tensor in found.items() if not name.startswith("torchfb.")})
    # Batch norm's counters affect no embedding, and older files lack them.
    found = {name: tensor for name, tensor in wanted.items() if name.endswith("num_batches_tracked")} | found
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
        described = "; ".join(f"{fault} {first_few(names)}" for fault, names in faults.items() if names)
        raise UserError(
            f"{path} does not fit this {type(model).__name__}: it {described}. "
            "Use the model, its options and the image size of the run that wrote the file."
        )
    model.load_state_dict(found)


def tensor_names(path: str | Path) -> list[str]:
    return list(_read_checkpoint(weights_file(path)))


def loss_tensors(path: Path) -> dict[str, torch.Tensor]:
    """Return the loss's tensors from a checkpoint of voxceleb_trainer or WeSpeaker."""
    return {
        name: tensor
        for name, tensor in _read_checkpoint(path).items()
        if _strip_wrappers(name).startswith(LOSS_PREFIXES)
    }


def _read_checkpoint(path: Path) -> dict[str, torch.Tensor]:
    found = read_tensors(path)
    for key in WRAPPING_KEYS:
        if isinstance(found, Mapping) and isinstance(found.get(key), Mapping):
            found = found[key]
    if not isinstance(found, Mapping) or not all(isinstance(value, torch.Tensor) for value in found.values()):
        raise UserError(f"{path} is not a model's weights. Use the weights.safetensors of a run's folder.")
    return {str(name): tensor for name, tensor in found.items()}


def _read_state_dict(path: Path, wanted: Collection[str]) -> dict[str, torch.Tensor]:
    """Read a checkpoint's tensors under the `wanted` names, leaving out those of a loss."""
    own_names = {_strip_wrappers(name): name for name in wanted}
    found = {}
    for name, tensor in _read_checkpoint(path).items():
        bare = _strip_wrappers(name)
        if bare in own_names or not bare.startswith(LOSS_PREFIXES):
            found[name if name in wanted else own_names.get(bare, bare)] = tensor
    return found


def _strip_wrappers(name: str) -> str:
    """Remove the prefixes that DataParallel, torch.compile and voxceleb_trainer (`__S__`) add to a tensor's name."""
    return re.sub(r"^(module\.|__S__\.)+", "", re.sub(r"(?<![^.])_orig_mod\.", "", name))
