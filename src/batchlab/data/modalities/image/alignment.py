"""Turning, scaling and moving a face until its five landmarks lie where ArcFace's training data has them."""

import math
from typing import NamedTuple

import numpy as np
from PIL import Image

from batchlab.data.encoded import UnreadableError

LANDMARKS = np.array(
    [[38.2946, 51.6963], [73.5318, 51.5014], [56.0252, 71.7366], [41.5493, 92.3655], [70.7299, 92.2041]]
)
"""ArcFace's five landmarks in a crop of 112 x 112, counted from the centre of its first pixel."""
CROP_SIDE, ALIGNMENT_VERSION = 112, 2
MOST_SHRINKING = 1.5
"""A face that shrinks by more is warped to a multiple of its size first, or bilinear sampling would skip pixels."""
HALF_PIXEL = 0.5 + 0.5j
"""The centre of the first pixel as Pillow counts, which landmarks call 0."""


class Similarity(NamedTuple):
    """The map from a crop to its picture: x + iy goes to `factor * (x + iy) + origin`, which turns and scales."""

    factor: complex
    origin: complex

    @classmethod
    def fit(cls, in_crop: np.ndarray, in_picture: np.ndarray) -> "Similarity":
        """Return the similarity that leaves the least squared error in the crop, between two lists of [x, y]."""
        wanted, found = in_crop @ [1, 1j], in_picture @ [1, 1j]
        spread = found - found.mean()
        if abs(product := np.vdot(spread, wanted)) < 1e-6:
            raise UnreadableError("Its five landmarks make no face.", "its five landmarks make no face")
        factor = np.vdot(spread, spread) / product
        return cls(factor, found.mean() - factor * wanted.mean())

    @classmethod
    def about(cls, centre: np.ndarray, factor: complex, size: tuple[int, int]) -> "Similarity":
        """Return the similarity that puts the middle of a crop of this height and width at `centre`, an [x, y]."""
        return cls(factor, complex(*centre) - factor * (complex(size[1], size[0]) / 2 - HALF_PIXEL))

    def to_picture(self, points: np.ndarray) -> np.ndarray:
        mapped = self.factor * (points @ [1, 1j]) + self.origin
        return np.stack([mapped.real, mapped.imag], axis=-1)

    def crop(self, image: Image.Image, size: tuple[int, int]) -> Image.Image:
        """Return the crop of this height and width, with black beyond the picture's edges."""
        origin, multiple = self.origin + HALF_PIXEL - self.factor * HALF_PIXEL, 1
        if abs(self.factor) > MOST_SHRINKING:
            multiple = min(math.ceil(abs(self.factor)), max(1, 2 * max(image.size) // max(size)))
        factor, sides = self.factor / multiple, (size[1] * multiple, size[0] * multiple)
        matrix = factor.real, -factor.imag, origin.real, factor.imag, factor.real, origin.imag
        return image.transform(sides, Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR).reduce(multiple)


def landmarks_in(size: tuple[int, int]) -> np.ndarray:
    """Return the landmarks for another size: scaled with the height, centred, and as insightface has them at 128."""
    height, width = size
    scale = height / (128 if height == width and height % 128 == 0 and height % CROP_SIDE else CROP_SIDE)
    return (LANDMARKS * scale + [(width - CROP_SIDE * scale) / 2, 0]).round(4)


def warp_to_landmarks(image: Image.Image, points: np.ndarray, size: tuple[int, int]) -> Image.Image:
    """Warp a picture by the least-squares similarity from `points` to the landmarks, with black beyond its edges."""
    return Similarity.fit(landmarks_in(size), points).crop(image, size)
