"""What all augmentation shares. It works on whole batches, as a pure function of seed, step and position."""

from typing import Any, Protocol

import numpy as np
import torch

from batchlab.data.source import Inputs
from batchlab.speech import FULL_SCALE
from batchlab.system.tensors import sent_to


class Augment(Protocol):
    def __call__(self, inputs: Any, step: int, offset: int = 0) -> Inputs:
        """`inputs` are float items, at positions from `offset` on in the global batch of this step."""


def as_float(inputs: torch.Tensor) -> torch.Tensor:
    """What models and augmentations take: uint8 images from 0 to 1, int16 waves from -1 to 1, all else as it is."""
    scale = {torch.uint8: 255, torch.int16: FULL_SCALE}.get(inputs.dtype)
    return inputs if scale is None else inputs.float().div_(scale)


class NoAugment:
    def __call__(self, inputs: Inputs, step: int, offset: int = 0) -> Inputs:
        return inputs


def to_device_of(inputs: torch.Tensor, values: np.ndarray) -> torch.Tensor:
    """On the inputs' device, without waiting for it."""
    return sent_to(inputs.device, torch.from_numpy(values).float().contiguous())
