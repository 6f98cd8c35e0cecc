"""Image files as uint8 tensors of one size."""

import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import PIL
import torch
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image, ImageOps
from torch.nn import functional as F

from batchlab.data.files import FileSource, Listing, unreadable
from batchlab.data.image.framing import Framing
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


class ImageFiles(FileSource):
    """Each image is turned upright, scaled until it covers the frame, and cropped at the centre."""

    def __init__(self, files: Listing, framing: Framing, channels: int) -> None:
        super().__init__(files)
        self.framing, self.variants = framing, framing.variants
        self._shape = (*framing.size, channels)
        self._mode = "L" if channels == 1 else "RGB"

    @property
    def recipe(self) -> str:
        resizing = f"torch {torch.__version__} {torch.backends.cpu.get_cpu_capability()}"
        return f"image {self._mode} {self.framing.recipe} Pillow {PIL.__version__} {resizing}"

    def decode(self, row: int) -> np.ndarray:
        """[height, width, channels]"""
        # From twice the size, the result is as good as the one from the whole picture.
        smallest = math.ceil(2 * self.framing.zoom * max(self.framing.size))
        image = self._opened(row, None if self.framing.fit_ink else smallest)
        return self.finish(image).permute(1, 2, 0).numpy()

    def decoded_bytes(self, rows: np.ndarray) -> int:
        return len(rows) * math.prod(self._shape)

    def read(self, rows: np.ndarray, draws: np.ndarray | None = None) -> torch.Tensor:
        variants, rows = np.divmod(rows, len(self))
        if self.stored is None or (starts := self.stored.spans[rows, 0]).min() < 0:
            images = np.stack([self.decode(row) for row in rows.tolist()])
        else:
            size = math.prod(self._shape)
            images = sliding_window_view(self.stored.values, size)[starts].reshape(-1, *self._shape)
        return self.framing.cut(torch.from_numpy(images).permute(0, 3, 1, 2), variants, draws)

    def collate(self, items: list[torch.Tensor], rows: np.ndarray, draws: np.ndarray | None) -> torch.Tensor:
        return self.framing.cut(torch.stack(items), rows // len(self), draws)

    def load(self, row: int) -> Image.Image:
        return self._opened(row % len(self))

    def finish(self, item: Any) -> torch.Tensor:
        image = item if isinstance(item, Image.Image) else as_image(item, "dataset.transform returned")
        height, width, _ = self._shape
        if image.mode != self._mode:
            image = image.convert(self._mode)
        if self.framing.fit_ink:
            image = self.framing.around_ink(image)
        if image.size == (width, height) and self.framing.zoom == 1:
            return pixels(image)
        left, top, right, bottom = box = self.framing.kept(*image.size)
        if self._mode == "L":
            with _without_pillows_limit():
                return pixels(image.crop(box).resize((width, height), Image.Resampling.BILINEAR))
        # The same filter as Pillow's, which torch runs twice as fast on colour.
        kept = pixels(image)[None, :, top:bottom, left:right]
        kept = kept.contiguous(memory_format=torch.channels_last)
        return F.interpolate(kept, (height, width), mode="bilinear", antialias=True)[0]

    def _opened(self, row: int, smallest: int | None = None) -> Image.Image:
        return open_image(self.path(row), self._mode, smallest)


def open_image(path: Path, mode: str, smallest: int | None = None) -> Image.Image:
    """The picture as a viewer shows it.

    Args:
        smallest: A JPEG may come at a half, a quarter or an eighth of its size, if both sides keep so many pixels.
    """
    try:
        with _without_pillows_limit(), Image.open(path, formats=_formats()) as file:
            if file.width * file.height > MOST_PIXELS:
                raise ValueError(f"its {file.width:,} x {file.height:,} pixels are over the limit of {MOST_PIXELS:,}")
            if smallest is not None:
                file.draft(None, (smallest, smallest))
            file.load()
            return as_shown(file, mode)
    except PIL.UnidentifiedImageError as error:
        raise unreadable(path, "an image", "it is damaged, or of a format that is not read") from error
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
def _without_pillows_limit() -> Iterator[None]:
    limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
    try:
        yield
    finally:
        if limit is not None:  # Or another thread has lifted it, and will put it back.
            Image.MAX_IMAGE_PIXELS = limit
