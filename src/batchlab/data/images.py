"""Image files as uint8 tensors of one size."""

import math
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import PIL
import torch
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image, ImageOps
from torch.nn import functional as F

from batchlab.data.files import FileSource, Listing
from batchlab.data.framing import Framing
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
        image = open_image(self.path(row), self._mode, None if self.framing.fit_ink else smallest)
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
        return open_image(self.path(row % len(self)), self._mode)

    def finish(self, item: Any) -> torch.Tensor:
        image = item if isinstance(item, Image.Image) else _as_image(item)
        height, width, _ = self._shape
        if image.mode != self._mode:
            image = image.convert(self._mode)
        if self.framing.fit_ink:
            image = self.framing.around_ink(image)
        if image.size == (width, height) and self.framing.zoom == 1:
            return pixels(image)
        left, top, right, bottom = box = self.framing.kept(*image.size)
        if self._mode == "L":
            return pixels(image.crop(box).resize((width, height), Image.Resampling.BILINEAR))
        # The same filter as Pillow's, which torch runs twice as fast on colour.
        kept = pixels(image)[None, :, top:bottom, left:right]
        kept = kept.contiguous(memory_format=torch.channels_last)
        return F.interpolate(kept, (height, width), mode="bilinear", antialias=True)[0]


def open_image(path: Path, mode: str, smallest: int | None = None) -> Image.Image:
    """The picture as a viewer shows it: upright, in 8 bits, with transparent parts on white.

    Args:
        smallest: A JPEG may come at a half, a quarter or an eighth of its size, if both sides keep so many pixels.
    """
    try:
        with Image.open(path, formats=_formats()) as file:
            if smallest is not None:
                file.draft(None, (smallest, smallest))
            file.load()
            ImageOps.exif_transpose(file, in_place=True)
            image = _flatten(file)
            return image if image.mode == mode else image.convert(mode)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise _unreadable(path, error) from error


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
        white = 65535 if image.mode != "F" else 1 if values.max() <= 1 else max(255, values.max())
        values = np.where(values == image.info.get("transparency", -1), white, values)
        return Image.fromarray((values.clip(0, white) * (255 / white)).round().astype(np.uint8))
    if image.has_transparency_data:
        return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image


def _as_image(item: Any) -> Image.Image:
    """What a user's transform returned, such as ToTensor's output."""
    if not isinstance(item, torch.Tensor | np.ndarray):
        raise UserError(f"dataset.transform returned a {type(item).__name__}. Return a PIL image or a tensor.")
    values = item.permute(1, 2, 0).numpy() if isinstance(item, torch.Tensor) and item.ndim == 3 else item
    values = np.asarray(values)
    if values.dtype != np.uint8:
        if values.min() < -1e-3 or values.max() > 1 + 1e-3:
            raise UserError(
                f"dataset.transform returned values from {values.min():.2f} to {values.max():.2f}. Return "
                "uint8, or floats from 0 to 1: leave Normalize out, as each model normalises its own input."
            )
        values = (values * 255).round().astype(np.uint8)
    return Image.fromarray(values[:, :, 0] if values.shape[2:] == (1,) else values)


def _unreadable(path: Path, error: Exception) -> UserError:
    return UserError(f"{path} can't be read as an image ({error}). Repair it, or move it out of the folder.")
