"""Decoding an image as a viewer shows it."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, cast

import numpy as np
import PIL
import pillow_heif
import torch
from PIL import ExifTags, Image, PngImagePlugin

from batchlab.data.encoded import Packed, unreadable
from batchlab.errors import UserError

# A fixed list, because Pillow would hand a file that holds PostScript to Ghostscript to be run.
SUFFIXES = {
    "AVIF": (".avif",),
    "BMP": (".bmp",),
    "GIF": (".gif",),
    "HEIF": (".heic", ".heif", ".hif"),
    "JPEG": (".jpg", ".jpeg", ".jpe", ".jfif"),
    "JPEG2000": (".jp2",),
    "PNG": (".png",),
    "PPM": (".pbm", ".pgm", ".ppm", ".pnm"),
    "TIFF": (".tif", ".tiff"),
    "WEBP": (".webp",),
}
IMAGE_SUFFIXES = tuple(suffix for suffixes in SUFFIXES.values() for suffix in suffixes)
OTHER_IMAGE_SUFFIXES = (".jxl", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".psd", ".dcm")
MOST_PIXELS = 250_000_000
"""The most pixels of a picture. Pillow's own limit is below what some phones take."""
MOST_CHUNK_BYTES = 64 << 20
"""The most bytes of a PNG's colour profile or text. Pillow's own limit is below what a printer's profile takes."""
HUGE_PIXELS, STRIP_PIXELS = 50_000_000, 1 << 22
TRANSPOSES = dict(
    enumerate(
        (
            Image.Transpose[name]
            for name in (
                "FLIP_LEFT_RIGHT",
                "ROTATE_180",
                "FLIP_TOP_BOTTOM",
                "TRANSPOSE",
                "ROTATE_270",
                "TRANSVERSE",
                "ROTATE_90",
            )
        ),
        2,
    )
)
"""The transposition that makes a picture upright, by EXIF orientation."""


def open_image(path: Path | Packed, mode: str, smallest: int | None = None) -> Image.Image:
    """Decode a picture as a viewer shows it.

    Args:
        smallest: A JPEG, or any huge picture, may come at a fraction of its size, if both sides keep so many pixels.
    """
    encoded = io.BytesIO(path.data) if isinstance(path, Packed) else path
    try:
        with without_pillows_limit(), Image.open(encoded, formats=_formats()) as file:
            if file.width * file.height > MOST_PIXELS:
                raise ValueError(f"its {file.width:,} x {file.height:,} pixels are over the limit of {MOST_PIXELS:,}")
            if smallest is not None:
                file.draft(None, (smallest, smallest))
            file.load()
            return as_shown(file, mode, smallest)
    except PIL.UnidentifiedImageError as error:
        raise unreadable(path, "an image", "it is corrupt, or of a format that is not read") from error
    except (OSError, ValueError, SyntaxError, EOFError, TypeError, RuntimeError, struct.error) as error:
        raise unreadable(path, "an image", str(error)) from error


def as_shown(image: Image.Image, mode: str, smallest: int | None = None) -> Image.Image:
    """Return a picture upright, in 8 bits, with transparent parts on white."""
    transpose, white = _find_transpose(image), _white(image)
    if image.width * image.height <= STRIP_PIXELS:
        shown = _flatten(image, mode, white)
    else:  # In strips, since each conversion takes several times the picture's memory.
        huge = smallest is not None and image.width * image.height > HUGE_PIXELS
        factor = max(1, min(image.size) // (4 * smallest)) if huge and smallest else 1
        shown = Image.new(mode, (-(-image.width // factor), -(-image.height // factor)))
        rows = factor * max(1, STRIP_PIXELS // (image.width * factor))
        for top in range(0, image.height, rows):
            strip = image.crop((0, top, image.width, min(top + rows, image.height)))
            shown.paste(_flatten(strip, mode, white).reduce(factor), (0, top // factor))
    return shown if transpose is None else shown.transpose(transpose)


def pixels(image: Image.Image) -> torch.Tensor:
    """Return a picture as a tensor of [channels, height, width]."""
    return torch.from_numpy(np.atleast_3d(np.array(image))).permute(2, 0, 1)


@cache
def _formats() -> list[str]:
    Image.init()
    pillow_heif.register_heif_opener()
    return [name for name in SUFFIXES if name in Image.OPEN]


def _find_transpose(image: Image.Image) -> Image.Transpose | None:
    """Return what makes a picture upright. Pillow's `exif_transpose` fails on any tag of an unexpected type."""
    if image.format == "JPEG" and "exif" not in image.info and "xmp" not in image.info:
        return None
    try:
        return TRANSPOSES.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except (SyntaxError, ValueError, struct.error):  # A viewer shows a picture with corrupt tags as it is.
        return None


def _flatten(image: Image.Image, mode: str, white: float | None) -> Image.Image:
    if white is not None:  # Pillow's own conversion clips these at 255 instead of scaling them.
        values = np.asarray(image)
        values = np.where(values == image.info.get("transparency", -1), white, values)
        image = Image.fromarray((values.clip(0, white) * (255 / white)).round().astype(np.uint8))
    elif image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == mode else image.convert(mode)


def _white(image: Image.Image) -> float | None:
    """Return the value of white, or None for 8 bits. For floats and 32 bits it has to be told from the values."""
    if image.mode == "F" or (image.mode == "I" and image.format not in ("PNG", "PPM")):
        brightest, (low, high) = cast(float, image.getextrema()[1]), (1, 255) if image.mode == "F" else (255, 65535)
        return low if brightest <= low else max(high, brightest)
    return 65535 if image.mode.startswith("I") else None


def as_image(item: Any, whose: str) -> Image.Image:
    """Convert a user's array or tensor, such as ToTensor's output, to a picture. Messages start with `whose`."""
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
    limits = Image.MAX_IMAGE_PIXELS, PngImagePlugin.MAX_TEXT_CHUNK
    Image.MAX_IMAGE_PIXELS, PngImagePlugin.MAX_TEXT_CHUNK = None, MOST_CHUNK_BYTES
    try:
        yield
    finally:
        if limits != (None, MOST_CHUNK_BYTES):  # Or another thread has lifted them, and will put them back.
            Image.MAX_IMAGE_PIXELS, PngImagePlugin.MAX_TEXT_CHUNK = limits
