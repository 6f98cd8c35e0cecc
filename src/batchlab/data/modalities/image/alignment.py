"""Turning, scaling and moving a face until its five landmarks lie where ArcFace's training data has them."""

import math

import numpy as np
from PIL import Image

from batchlab.data.encoded import UnreadableError
from batchlab.data.modalities.image.detector import Detector
from batchlab.data.modalities.image.framing import Framing

LANDMARKS = np.array(
    [[38.2946, 51.6963], [73.5318, 51.5014], [56.0252, 71.7366], [41.5493, 92.3655], [70.7299, 92.2041]]
)
"""ArcFace's five landmarks in a crop of 112 x 112, counted from the centre of its first pixel."""
CROP_SIDE, ALIGNMENT_VERSION = 112, 1
MOST_SHRINKING = 1.5
"""A face that shrinks by more is warped to a multiple of its size first, or bilinear sampling would skip pixels."""


def align_main_face(image: Image.Image, name: str, detector: Detector, framing: Framing) -> Image.Image:
    """Return the main face of a picture at the framing's size. `framing.zoom` says only where it may be."""
    if (points := detector.landmarks(image, framing.zoom)) is None:
        cause = "no face was found" + f" in its middle, as dataset.zoom={framing.zoom:g} asks" * (framing.zoom > 1)
        raise UnreadableError(f"In {name}, {cause}. Use a clearer photo, or leave it out.", cause)
    return warp_to_landmarks(image, points, framing.size)


def landmarks_in(size: tuple[int, int]) -> np.ndarray:
    """Return the landmarks for another size: scaled with the height, centred, and as insightface has them at 128."""
    height, width = size
    scale = height / (128 if height == width and height % 128 == 0 and height % CROP_SIDE else CROP_SIDE)
    return (LANDMARKS * scale + [(width - CROP_SIDE * scale) / 2, 0]).round(4)


def warp_to_landmarks(image: Image.Image, points: np.ndarray, size: tuple[int, int]) -> Image.Image:
    """Warp a picture by the least-squares similarity from `points` to the landmarks, with black beyond its edges."""
    found, wanted = (marks @ [1, 1j] + (0.5 + 0.5j) for marks in (points, landmarks_in(size)))  # As Pillow counts.
    spread = found - found.mean()
    if abs(product := np.vdot(spread, wanted)) < 1e-6:
        raise UnreadableError("Its five landmarks make no face.", "its five landmarks make no face")
    back = np.vdot(spread, spread) / product  # Multiplying by it turns and scales, from the crop to the picture.
    origin, factor = found.mean() - back * wanted.mean(), 1
    if abs(back) > MOST_SHRINKING:
        factor = min(math.ceil(abs(back)), max(1, 2 * max(image.size) // max(size)))
    back /= factor
    matrix = back.real, -back.imag, origin.real, back.imag, back.real, origin.imag
    sides = size[1] * factor, size[0] * factor
    return image.transform(sides, Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR).reduce(factor)
