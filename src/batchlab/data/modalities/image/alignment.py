"""Turning, scaling and moving a face until its five landmarks lie where ArcFace's training data has them."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from batchlab.data.encoded import EncodedSource, Packed, UnreadableError
from batchlab.data.modalities.image.detector import SEARCHED_SIDES, Detector
from batchlab.data.modalities.image.modality import Images
from batchlab.errors import UserError

LANDMARKS = np.array(
    [[38.2946, 51.6963], [73.5318, 51.5014], [56.0252, 71.7366], [41.5493, 92.3655], [70.7299, 92.2041]]
)
"""In a crop of 112 x 112, counted from the centre of its first pixel."""
CROP_SIDE, ALIGNMENT_VERSION = 112, 1
MOST_SHRINKING = 1.5
"""A face that shrinks by more is warped to a multiple of its size first, or bilinear sampling would skip pixels."""


class FaceCrops(Images):
    """Faces that come aligned, as in insightface's files."""

    @classmethod
    def like(cls, images: Images) -> "FaceCrops":
        return cls(replace(images.framing, zoom=1), images.channels)

    @property
    def preprocessing(self) -> dict[str, Any]:
        return super().preprocessing | {"alignment": {"landmarks": landmarks_in(self.framing.size).tolist()}}


class AlignedFaces(Images):
    """The main face of each picture, aligned. `zoom` says only where in the picture it may be."""

    transform_skips_cache = False

    def __init__(self, images: Images, detector: Detector) -> None:
        if images.framing.fit_ink:
            raise UserError("dataset.align=true is for faces, and dataset.fit_ink=true for drawings. Choose one.")
        super().__init__(replace(images.framing, zoom=1), images.channels)
        self.detector, self.unaligned = detector, images

    @property
    def recipe(self) -> str:
        return f"{super().recipe} aligned {ALIGNMENT_VERSION} {self.detector.digest} {self.unaligned.framing.zoom:g}"

    @property
    def preprocessing(self) -> dict[str, Any]:
        alignment = {"detector_sha256": self.detector.digest, "landmarks": landmarks_in(self.framing.size).tolist()}
        return self.unaligned.preprocessing | {"alignment": alignment}

    def load(self, source: EncodedSource, row: int) -> Image.Image:
        if (cached := source.cached_bytes(row)) is None:
            return super().load(source, row)
        return Image.frombytes(self._mode, self.framing.size[::-1], cached.tobytes())

    def _opened(self, content: Path | Packed | Image.Image, smallest: int | None = None) -> Image.Image:
        image, zoom = super()._opened(content, max(SEARCHED_SIDES)), self.unaligned.framing.zoom
        if (points := self.detector.landmarks(image, zoom)) is None:
            cause = "no face was found" + f" in its middle, as dataset.zoom={zoom:g} asks" * (zoom > 1)
            name = content if isinstance(content, Path) else getattr(content, "location", "the picture")
            raise UnreadableError(f"In {name}, {cause}. Use a clearer photo, or leave it out.", cause)
        return aligned(image, points, self.framing.size)


def landmarks_in(size: tuple[int, int]) -> np.ndarray:
    """Scaled with the height, and centred across. For multiples of 128, insightface leaves a wider margin."""
    height, width = size
    scale = height / (128 if height == width and height % 128 == 0 and height % CROP_SIDE else CROP_SIDE)
    return (LANDMARKS * scale + [(width - CROP_SIDE * scale) / 2, 0]).round(4)


def first_photo(source: EncodedSource, rows: Iterable[int], size: Sequence[int]) -> str | None:
    """Describe the first picture that has neither the size of insightface's aligned faces nor this height and width."""
    for row in rows:
        with suppress(UnreadableError):
            width, height = source.load(row).size
            if [height, width] not in ([CROP_SIDE] * 2, list(size)):
                return f"{source.name(row) or 'a picture'} has {width} x {height} pixels"
    return None


def aligned(image: Image.Image, points: np.ndarray, size: tuple[int, int]) -> Image.Image:
    """By the least-squares similarity from `points` to their places, with black beyond the picture."""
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
