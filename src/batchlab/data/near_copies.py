"""Finding pictures that are mirrored, resized or re-encoded copies of each other.

A perceptual hash proposes pairs, and their pixels decide. A hash alone takes two drawings of a stroke, or two products
on white, for one picture. A difference is measured where it is largest, so that a small detail tells pictures apart.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache

import numpy as np
import torch
from torch.nn import functional as F

FREQUENCIES = 4
HASH_LENGTH = FREQUENCIES**2 - 1
LUMA = np.array([0.299, 0.587, 0.114], np.float32)
SIDE, PAIRS_AT_A_TIME, NEIGHBOURS = 64, 256, 3
RADIUS_IN_A_CLASS, RADIUS = 0.12, 0.03
"""The distances between hashes up to which pictures are compared: those of one class, and any two."""
IN_A_CLASS: dict[str | int, float] = {"colour": 0.06, 16: 0.06, "detail": 0.025}
ACROSS_CLASSES: dict[str | int, float] = {"colour": 0.025, 16: 0.04, SIDE: 0.06}
"""The most that copies differ in colour, and in brightness at so many pixels a side, as shares of their contrast.

`detail` is what the blurrier of the two has and the other lacks, as a root mean square. Copying only loses detail.

Separate photos of one person in ORL differ by 0.09 at 16 pixels. Separate characters of Omniglot differ by 0.16 at 64.
Splits depend on these numbers, so a change to them needs a new `dataset.split_version`.
"""
Read = Callable[[np.ndarray], torch.Tensor]
"""A function from the indices of some pictures to what `at_one_size` makes of them."""


def perceptual_hash(pictures: np.ndarray) -> np.ndarray:
    """Return the lowest frequencies of [..., height, width, channels] as a unit vector, which a mirror leaves alone."""
    height, width, channels = pictures.shape[-3:]
    grey = pictures[..., :3] @ LUMA if channels > 2 else pictures[..., 0].astype(np.float32)
    spectrum = _cosines(height) @ (grey - grey[..., :1, :1]) @ _cosines(width).T
    spectrum[..., 1::2] = abs(spectrum[..., 1::2])
    hashes = spectrum.reshape(*spectrum.shape[:-2], -1)[..., 1:]
    return (hashes / np.linalg.norm(hashes, axis=-1, keepdims=True).clip(1e-30)).astype(np.float16)


def at_one_size(pictures: torch.Tensor) -> torch.Tensor:
    """Return [pictures, channels, height, width] as floats of three channels and `SIDE` pixels a side."""
    pictures = pictures[:, :3] if pictures.shape[1] > 2 else pictures[:, :1]
    return _resize(pictures.float(), SIDE).expand(-1, 3, -1, -1)


def near_copies(hashes: np.ndarray, classes: np.ndarray, read: Read) -> np.ndarray:
    """Return [pairs, 2], enough of them to connect the copies of each picture."""
    pairs = np.unique(np.sort(np.concatenate([np.zeros((0, 2), int), *_candidates(hashes, classes)])), axis=0)
    confirmed = [
        block[_are_copies(read(block[:, 0]), read(block[:, 1]), np.equal(*classes[block.T]))]
        for block in np.split(pairs, range(PAIRS_AT_A_TIME, len(pairs), PAIRS_AT_A_TIME))
        if len(block)
    ]
    return np.concatenate([pairs[:0], *confirmed])


def _candidates(hashes: np.ndarray, classes: np.ndarray) -> Iterator[np.ndarray]:
    from scipy.spatial import KDTree

    known = np.flatnonzero(hashes.any(axis=1) & np.isfinite(hashes).all(axis=1))  # A blank picture has no hash.
    for apart, radius in ((10, RADIUS_IN_A_CLASS), (0, RADIUS)):
        points = np.column_stack([hashes[known], apart * classes[known].astype(float)])
        distances, nearest = KDTree(points).query(points, NEIGHBOURS + 1, distance_upper_bound=radius, workers=-1)
        rows, columns = np.nonzero(np.isfinite(distances) & (nearest != np.arange(len(points))[:, None]))
        yield known[np.column_stack([rows, nearest[rows, columns]])]


def _are_copies(first: torch.Tensor, second: torch.Tensor, of_one_class: np.ndarray) -> np.ndarray:
    contrast, found = first.amax(dim=(1, 2, 3)) - first.amin(dim=(1, 2, 3)), np.zeros(len(first), bool)
    colour, grey, coarse, detail = (torch.stack(pair) for pair in zip(_layers(first), _layers(second), strict=True))
    for mirror in (lambda view: view, lambda view: view.flip(3)):
        views = {"colour": colour, 16: coarse, SIDE: grey}
        differences = {name: (a - mirror(b)).abs().amax(dim=(1, 2, 3)) for name, (a, b) in views.items()}
        shared = (detail[0] * mirror(detail[1])).mean(dim=(1, 2, 3))
        differences["detail"] = (detail.square().mean(dim=(2, 3, 4)).amin(dim=0) - shared).clamp(min=0).sqrt()
        in_a_class, across = (
            np.all([(differences[name] <= limit * contrast).numpy() for name, limit in limits.items()], axis=0)
            for limits in (IN_A_CLASS, ACROSS_CLASSES)
        )
        found |= np.where(of_one_class, in_a_class, across)
    return found


def _layers(pictures: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """Return the pictures' colours, their brightness in full and at 16 pixels, and the detail that 16 pixels lack."""
    grey = torch.einsum("pchw,c->phw", pictures, torch.from_numpy(LUMA))[:, None]
    return _resize(pictures, 4), grey, (coarse := _resize(grey, 16)), grey - _resize(coarse, SIDE)


def _resize(pictures: torch.Tensor, side: int) -> torch.Tensor:
    return F.interpolate(pictures, (side, side), mode="bilinear", antialias=True)


@lru_cache(maxsize=16)
def _cosines(length: int) -> np.ndarray:
    """Return the first rows of the orthonormal DCT. Rows that so few pixels can't hold are 0."""
    orders = np.arange(FREQUENCIES)[:, None]
    rows = np.cos(np.pi * orders * (np.arange(length) + 0.5) / length) * np.sqrt(np.where(orders, 2, 1) / length)
    return (rows * (orders < length)).astype(np.float32)
