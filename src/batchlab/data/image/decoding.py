"""Decoding an image as a viewer shows it."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import PIL
import torch
from PIL import Image, ImageOps

from batchlab.data.encoded import unreadable
from batchlab.errors import UserError

# A fixed list, because Pillow would hand a file that holds PostScript to Ghostscript to be run.
SUFFIXES = {
    "AVIF": (".avif",),
    "BMP": (".bmp",),
    "GIF": (".gif",),
    "JPEG": (".jpg", ".jpeg", ".jpe", ".jfif"),
    "JPEG2000": (".jp2",),
    "PNG": (".png",),
    "PPM": (".pbm", ".pgm", ".ppm", ".pnm"),
    "TIFF": (".tif", ".tiff"),
    "WEBP": (".webp",),
}
IMAGE_SUFFIXES = tuple(suffix for suffixes in SUFFIXES.values() for suffix in suffixes)
OTHER_IMAGE_SUFFIXES = (".heic", ".heif", ".jxl", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".psd", ".dcm")
MOST_PIXELS = 250_000_000
"""Pillow's own limit is below what some phones take."""


def open_image(path: Path, mode: str, smallest: int | None = None) -> Image.Image:
    """The picture as a viewer shows it.

    Args:
        smallest: A JPEG may come at a half, a quarter or an eighth of its size, if both sides keep so many pixels.
    """
    try:
        with without_pillows_limit(), Image.open(path, formats=_formats()) as file:
            if file.width * file.height > MOST_PIXELS:
                raise ValueError(f"its {file.width:,} x {file.height:,} pixels are over the limit of {MOST_PIXELS:,}")
            if smallest is not None:
                file.draft(None, (smallest, smallest))
            file.load()
            return as_shown(file, mode)
    except PIL.UnidentifiedImageError as error:
        raise unreadable(path, "an image", "it is corrupt, or of a format that is not read") from error
    except (OSError, ValueError, SyntaxError, EOFError, TypeError, RuntimeError, struct.error) as error:
        raise unreadable(path, "an image", str(error)) from error


def as_shown(image: Image.Image, mode: str) -> Image.Image:
    """Upright, in 8 bits, with transparent parts on white. `image` may be changed."""
    ImageOps.exif_transpose(image, in_place=True)
    image = _flatten(image)
    return image if image.mode == mode else image.convert(mode)


def pixels(image: Image.Image) -> torch.Tensor:
    """[channels, height, width]"""
    return torch.from_numpy(np.atleast_3d(np.array(image))).permute(2, 0, 1)


@cache
def _formats() -> list[str]:
    Image.init()
    return [name for name in SUFFIXES if name in Image.OPEN]


def _flatten(image: Image.Image) -> Image.Image:
    if image.mode == "F" or image.mode.startswith("I"):
        # Pillow's own conversion clips these at 255 instead of scaling them.
        values = np.asarray(image)
        white = _white(image, values.max())
        values = np.where(values == image.info.get("transparency", -1), white, values)
        return Image.fromarray((values.clip(0, white) * (255 / white)).round().astype(np.uint8))
    if image.has_transparency_data:
        return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image


def _white(image: Image.Image, brightest: float) -> float:
    """16 bits have a range of their own. That of floats and of 32 bits has to be told from the values."""
    if image.mode == "F":
        return 1 if brightest <= 1 else max(255, brightest)
    if image.mode == "I" and image.format not in ("PNG", "PPM"):
        return 255 if brightest <= 255 else max(65535, brightest)
    return 65535


def as_image(item: Any, whose: str) -> Image.Image:
    """A user's array or tensor, such as ToTensor's output. Messages start with `whose`."""
    if not isinstance(item, torch.Tensor | np.ndarray):
        raise UserError(f"{whose} a {type(item).__name__}. Return a PIL image or a tensor.")
    values = item.permute(1, 2, 0).numpy() if isinstance(item, torch.Tensor) and item.ndim == 3 else item
    values = np.asarray(values)
    if values.ndim < 2 or values.shape[2:] not in ((), (1,), (2,), (3,), (4,)):
        raise UserError(f"{whose} the shape {list(item.shape)}, which is not a picture. Give it 1 to 4 channels.")
    if values.dtype != np.uint8:
        if not -1e-3 <= values.min() <= values.max() <= 1 + 1e-3:
            raise UserError(
                f"{whose} values from {values.min():.2f} to {values.max():.2f}. Give "
                "uint8, or floats from 0 to 1: leave Normalize out, as each model normalises its own input."
            )
        values = (values * 255).round().astype(np.uint8)
    return Image.fromarray(values[:, :, 0] if values.shape[2:] == (1,) else values)


@contextmanager
def without_pillows_limit() -> Iterator[None]:
    limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
    try:
        yield
    finally:
        if limit is not None:  # Or another thread has lifted it, and will put it back.
            Image.MAX_IMAGE_PIXELS = limit
