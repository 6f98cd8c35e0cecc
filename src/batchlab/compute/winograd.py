"""3x3 convolutions with a quarter of the multiplications: F(4x4, 3x3) of Lavin and Gray, 2016.

Without bf16, torch's own convolution already runs at a CPU's peak rate, so only less arithmetic is faster.
The picture is cut into overlapping 6x6 tiles. Once they and the kernels are transformed, a convolution is 36 matrix
products over the channels. Results differ from torch's by rounding, a few millionths of their size.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import torch
from torch.autograd.function import once_differentiable
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

FEWEST_CHANNELS, FEWEST_TILES = 64, 64
"""The smallest sizes at which the transforms save more than they cost."""
TILES_AT_A_TIME = 256
"""The number of tiles in a chunk, chosen so that the intermediate results stay in the CPU's cache."""


def _kronecker_square(rows: list[list[float]]) -> torch.Tensor:
    matrix = torch.tensor(rows, dtype=torch.float32, device="cpu")
    return torch.kron(matrix, matrix)


# fmt: off
INPUT = _kronecker_square([  # [36, 36]
    [4,  0, -5,  0, 1, 0],
    [0, -4, -4,  1, 1, 0],
    [0,  4, -4, -1, 1, 0],
    [0, -2, -1,  2, 1, 0],
    [0,  2, -1, -2, 1, 0],
    [0,  4,  0, -5, 0, 1],
])
KERNEL = _kronecker_square([  # [36, 9]
    [ 1/4,      0,    0],
    [-1/6,   -1/6, -1/6],
    [-1/6,    1/6, -1/6],
    [ 1/24,  1/12,  1/6],
    [ 1/24, -1/12,  1/6],
    [    0,     0,    1],
])
OUTPUT = _kronecker_square([  # [16, 36]
    [1, 1,  1, 1,  1, 0],
    [0, 1, -1, 2, -2, 0],
    [0, 1,  1, 4,  4, 0],
    [0, 1, -1, 8, -8, 1],
])
# fmt: on


class WinogradConvolutions(TorchFunctionMode):
    """A context in which suitable 3x3 convolutions use Winograd's algorithm. The model is not changed."""

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.conv2d and len(args) == 7 and _is_suitable(*args):  # As nn.Conv2d calls it.
            images, weight, bias = args[:3]
            result = _Convolution.apply(images, weight)
            return result if bias is None else result + bias[:, None, None]
        return func(*args, **(kwargs or {}))


def _is_suitable(images: torch.Tensor, weight: torch.Tensor, _bias: Any, *geometry: Any) -> bool:
    if images.ndim != 4 or geometry != ((1, 1), (1, 1), (1, 1), 1):  # Stride, padding, dilation, groups.
        return False
    count, channels, height, width = images.shape
    tiles = _tiles_down(count, height) * _tiles(width)
    return (
        images.dtype == weight.dtype == torch.float32
        and weight.shape[1:] == (channels, 3, 3)
        and min(weight.shape[:2]) >= FEWEST_CHANNELS
        and tiles >= FEWEST_TILES
        and count * height * width >= 0.75 * 16 * tiles  # Little of the tiles hangs over the edge.
    )


def _tiles(side: int) -> int:
    return -(-side // 4)


def _should_stack(height: int) -> bool:
    """Return True if the images are tiled as one, with a blank row between, as their last tiles would be 3/4 empty."""
    return height % 4 == 1


def _tiles_down(count: int, height: int) -> int:
    return _tiles(count * (height + 1)) if _should_stack(height) else count * _tiles(height)


class _Tiling:
    """A map between [images, height, width, channels] and tiles of `side`, 4 apart: [side * side, tiles * channels]."""

    def __init__(self, count: int, height: int, width: int, side: int) -> None:
        within = torch.arange(side)[:, None] - (side - 4) // 2
        tops, pitch = (
            4 * torch.arange(_tiles_down(count, height)),
            height + 1 if _should_stack(height) else 4 * _tiles(height),
        )
        image = ((tops + within) if _should_stack(height) else tops) // pitch
        y = tops + within - image * pitch  # [side, tiles down]
        x = (within + 4 * torch.arange(_tiles(width)))[:, None]  # [side, 1, tiles across]
        pixels = (image * height + y)[:, None, :, None] * width + x  # [side, side, tiles down, tiles across]
        in_an_image = (image >= 0) & (image < count) & (y >= 0) & (y < height)
        inside = (in_an_image[:, None, :, None] & (x >= 0) & (x < width)).flatten()
        self._side, self._shape = side, (count, height, width, -1)
        self._pixels, self._outside = pixels.flatten() * inside, (~inside).nonzero()[:, 0]
        ordered, order = self._pixels[inside].sort(stable=True)
        self._by_pixel = inside.nonzero()[order, 0]
        self._starts = torch.searchsorted(ordered, torch.arange(count * height * width))

    def cut(self, images: torch.Tensor) -> torch.Tensor:
        return (
            images.flatten(0, 2).index_select(0, self._pixels).index_fill_(0, self._outside, 0).view(self._side**2, -1)
        )

    def join(self, tiles: torch.Tensor) -> torch.Tensor:
        """Put tiles back together as images, summing where they overlap."""
        return F.embedding_bag(self._by_pixel, tiles.view(len(self._pixels), -1), self._starts, mode="sum").view(
            self._shape
        )


_tiling = lru_cache(maxsize=256)(_Tiling)


def _split_chunks(images: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """Split images into cache-sized chunks, with the channels last."""
    tiles_of_two = _tiles_down(2, images.shape[2]) * _tiles(images.shape[3])
    return images.permute(0, 2, 3, 1).split(max(1, 2 * TILES_AT_A_TIME // tiles_of_two))


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, images: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
        outputs, inputs = weight.shape[:2]
        kernels = (KERNEL @ weight.permute(2, 3, 0, 1).reshape(9, -1)).view(36, outputs, inputs)
        result = torch.empty(len(images), outputs, *images.shape[2:], memory_format=torch.channels_last)
        transformed = []
        for chunk, out in zip(_split_chunks(images), _split_chunks(result), strict=True):
            tiles = (INPUT @ _tiling(*chunk.shape[:3], 6).cut(chunk)).view(36, -1, inputs)
            out.copy_(_tiling(*chunk.shape[:3], 4).join(OUTPUT @ torch.bmm(tiles, kernels.mT).view(36, -1)))
            transformed.append(tiles)
        ctx.save_for_backward(kernels, *transformed)
        return result

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Apply the transposes of the linear steps of `forward`, in reverse order."""
        kernels, *transformed = ctx.saved_tensors
        outputs, inputs = kernels.shape[1:]
        grad_kernels = torch.empty_like(kernels)
        grad_images = torch.empty(len(gradient), inputs, *gradient.shape[2:], memory_format=torch.channels_last)
        for chunk, tiles, out in zip(_split_chunks(gradient), transformed, _split_chunks(grad_images), strict=True):
            grad_products = (OUTPUT.T @ _tiling(*chunk.shape[:3], 4).cut(chunk)).view(36, -1, outputs)
            grad_kernels.baddbmm_(grad_products.mT, tiles, beta=0 if tiles is transformed[0] else 1)
            out.copy_(_tiling(*chunk.shape[:3], 6).join(INPUT.T @ torch.bmm(grad_products, kernels).view(36, -1)))
        return grad_images, (KERNEL.T @ grad_kernels.view(36, -1)).view(3, 3, outputs, inputs).permute(2, 3, 0, 1)
