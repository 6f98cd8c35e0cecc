"""The interface of augmentation, which works on whole batches as a pure function of seed, step and position."""

from typing import Any, Protocol

import numpy as np
import torch

from batchlab.data.source import Inputs
from batchlab.speech import FULL_SCALE
from batchlab.system.tensors import send_to_device


class Augment(Protocol):
    def __call__(self, inputs: Any, step: int, offset: int = 0) -> Inputs:
        """Augment float items, which are at the positions from `offset` on in this step's whole batch."""


def as_float(inputs: torch.Tensor) -> torch.Tensor:
    """Scale uint8 images to 0-1 and int16 waves to ±1, as models take them. Other types stay as they are."""
    scale = {torch.uint8: 255, torch.int16: FULL_SCALE}.get(inputs.dtype)
    return inputs if scale is None else inputs.float().div_(scale)


class NoAugment:
    def __call__(self, inputs: Inputs, step: int, offset: int = 0) -> Inputs:
        return inputs


def copy_to_device(inputs: torch.Tensor, values: np.ndarray) -> torch.Tensor:
    """Copy values to the device of `inputs` as floats, without waiting for the device."""
    return send_to_device(inputs.device, torch.from_numpy(values).float().contiguous())
