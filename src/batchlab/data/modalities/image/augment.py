"""Warps and changes of light, on whole batches of images."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional as F

from batchlab.data.augment import copy_to_device
from batchlab.errors import number_in
from batchlab.seeding import Purpose, stream


@dataclass(frozen=True)
class ImageAugment:
    """A random affine warp, with the edge pixels filling the gaps, and then random lighting.

    Each setting is the largest change, either way.

    Args:
        rotate: In degrees.
        shear: In degrees.
        scale: As a share of the size, for each axis on its own.
        translate: As a share of the side.
        flip: Mirror half of the images, left to right.
        brightness: As a share of each value.
        contrast: As a share of each value's distance from the image's mean.
    """

    modalities = ("images",)

    rotate: float = 0.0
    shear: float = 0.0
    scale: float = 0.0
    translate: float = 0.0
    flip: bool = False
    brightness: float = 0.0
    contrast: float = 0.0
    seed: int = 0

    def __post_init__(self) -> None:
        number_in("rotate", self.rotate, 0, 180, example=10)
        number_in("shear", self.shear, 0, 60, example=10)
        for name in ("scale", "translate", "brightness", "contrast"):
            number_in(name, getattr(self, name), 0, 0.9, example=0.1)

    def __call__(self, inputs: torch.Tensor, step: int, offset: int = 0) -> torch.Tensor:
        # Row p belongs to position p, however the batch is cut among ranks.
        draws = stream(self.seed, Purpose.AUGMENT, step).uniform(-1, 1, (offset + len(inputs), 9))[offset:]
        if self.rotate or self.shear or self.scale or self.translate or self.flip:
            inputs = _resample(
                inputs, copy_to_device(inputs, self._warps(draws[:, :7], inputs.shape[2] / inputs.shape[3]))
            )
        if self.brightness or self.contrast:
            light, contrast = 1 + self.brightness * draws[:, 7], self.contrast * draws[:, 8]
            gain, of_mean = copy_to_device(inputs, light * np.stack([1 + contrast, -contrast]))[:, :, None, None, None]
            inputs = (inputs * gain).add_(inputs.mean(dim=(1, 2, 3), keepdim=True) * of_mean)
        return inputs

    def _warps(self, draws: np.ndarray, aspect: float) -> np.ndarray:
        """Return matrices as [images, 2, 3]. The grid runs from -1 to 1 on both axes, so a turn needs the aspect."""
        turn, slant, zoom_x, zoom_y, move_x, move_y, coin = draws.T
        angle, slant = turn * math.radians(self.rotate), np.tan(slant * math.radians(self.shear))
        cos, sin = np.cos(angle), np.sin(angle)
        x = (np.sign(coin) if self.flip else 1) / (1 + self.scale * zoom_x)
        y = 1 / (1 + self.scale * zoom_y)
        first = [cos * x, (cos * slant - sin) * y * aspect, 2 * self.translate * move_x]
        second = [sin * x / aspect, (sin * slant + cos) * y, 2 * self.translate * move_y]
        return np.stack(first + second, axis=1).reshape(-1, 2, 3)


def _resample(images: torch.Tensor, theta: torch.Tensor) -> torch.Tensor:
    """Apply `grid_sample` to `affine_grid(theta)`, with each point computed as the sum of a row's and a column's."""
    height, width = images.shape[2:]
    down, across = ((2 * torch.arange(side, device=images.device) + 1) / side - 1 for side in (height, width))
    by_row = theta[:, None, :, 1] * down[:, None] + theta[:, None, :, 2]  # [images, height, 2]
    by_column = theta[:, None, :, 0] * across[:, None]
    # As complex numbers, the points add up in vectors rather than two floats at a time.
    points = (
        torch.view_as_complex(by_row.contiguous())[:, :, None] + torch.view_as_complex(by_column.contiguous())[:, None]
    )
    grid = torch.view_as_real(points)
    if images.device.type != "mps":
        return F.grid_sample(images, grid, padding_mode="border", align_corners=False)
    # MPS lacks that padding. Clamping to the outer pixels' centres is the same.
    limit = torch.stack([across[-1], down[-1]])
    return F.grid_sample(images, grid.clamp(-limit, limit), align_corners=False)
