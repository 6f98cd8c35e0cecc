"""The framing of image files: the part that a model sees, its size, and its orientation."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from torch.nn import functional as F

from batchlab.data.modalities.image.decoding import pixels, without_pillows_limit
from batchlab.errors import UserError, number_in, whole_number
from batchlab.options.wording import as_typed

ImageSize = int | Sequence[int]
"""A side, or [height, width]."""
INK_DEVIATIONS = 2.5
"""The reach of the frame from the middle of the ink, in the ink's standard deviations."""
LARGEST_SQUARE = 4096


@dataclass(frozen=True)
class Orientation:
    mirrored: bool
    quarter_turns: int

    @property
    def suffix(self) -> str:
        """The text that this orientation adds to the name of a class."""
        return "@mirrored" * self.mirrored + (f"@{90 * self.quarter_turns}" if self.quarter_turns else "")

    def __call__(self, images: torch.Tensor) -> torch.Tensor:
        """Mirror and rotate [batch, channels, height, width]. This is `rot90`, in operations that ONNX has."""
        images = images.flip(3) if self.mirrored else images
        for _ in range(self.quarter_turns):
            images = images.flip(3).transpose(2, 3)
        return images


@dataclass(frozen=True)
class Framing:
    """The part of a picture that a model sees. The cache keeps it at `image_size`, before crops and rotations.

    Args:
        zoom: 2 keeps the middle half of each side of what would have been kept.
        crop_size: A window of `image_size`: anywhere for training, and at the centre for scoring.
        rotations: Each rotation of a class by 90 degrees is a new class to train on.
        flips: The mirror image of each class is a new class too.
        fit_ink: For dark drawings on white: the frame goes around the ink, wherever and however large that is.
    """

    image_size: ImageSize
    zoom: float = 1
    crop_size: ImageSize | None = None
    rotations: bool = False
    flips: bool = False
    fit_ink: bool = False

    def __post_init__(self) -> None:
        number_in("zoom", self.zoom, 1, 100, example=1.5)
        if self.window[0] > self.size[0] or self.window[1] > self.size[1]:
            raise UserError(
                f"crop_size={as_typed(self.crop_size)} does not fit into image_size={as_typed(self.image_size)}. "
                "Make it smaller, or use crop_size=null."
            )
        if self.rotations and self.window[0] != self.window[1]:
            option = "image_size" if self.crop_size is None else "crop_size"
            raise UserError(f"rotations=true needs square images. Try {option}={min(self.window)}.")

    @cached_property
    def size(self) -> tuple[int, int]:
        return _height_and_width("image_size", self.image_size)

    @cached_property
    def window(self) -> tuple[int, int]:
        return self.size if self.crop_size is None else _height_and_width("crop_size", self.crop_size)

    @cached_property
    def orientations(self) -> list[Orientation]:
        """The orientation of each variant."""
        turns = range(4 if self.rotations else 1)
        return [Orientation(mirrored, turn) for mirrored in (False, True)[: 1 + self.flips] for turn in turns]

    @property
    def arguments(self) -> dict[str, Any]:
        return asdict(self) | {"image_size": list(self.size), "crop_size": list(self.window)}

    @property
    def recipe(self) -> str:
        """A text of the settings that the cached pictures depend on."""
        return f"{self.size} zoom {self.zoom:g}" + (f" ink {INK_DEVIATIONS}" if self.fit_ink else "")

    def fit(self, image: Image.Image) -> torch.Tensor:
        """Return the kept part of a grey or RGB picture at `size`, as [channels, height, width]."""
        height, width = self.size
        if self.fit_ink:
            image = self.around_ink(image)
        if image.size == (width, height) and self.zoom == 1:
            return pixels(image)
        left, top, right, bottom = box = self.box(*image.size)
        if image.mode == "L":
            with without_pillows_limit():
                return pixels(image.crop(box).resize((width, height), Image.Resampling.BILINEAR))
        # The same filter as Pillow's, which torch runs twice as fast on colour.
        kept = pixels(image)[None, :, top:bottom, left:right]
        kept = kept.contiguous(memory_format=torch.channels_last)
        return F.interpolate(kept, (height, width), mode="bilinear", antialias=True)[0]

    def around_ink(self, image: Image.Image) -> Image.Image:
        """Return a square about the ink's centre of mass, which may reach beyond the picture."""
        ink = ~np.asarray(image.convert("L"))
        if not ink.any():
            return image
        centre, variance = [], 0
        for mass in (ink.sum(axis=0, dtype=float), ink.sum(axis=1, dtype=float)):
            places = np.arange(len(mass)) + 0.5
            centre.append(np.average(places, weights=mass))
            variance += np.average((places - centre[-1]) ** 2, weights=mass) / 2
        side = max(1, round(2 * INK_DEVIATIONS * variance**0.5))
        if (factor := -(-side // LARGEST_SQUARE)) > 1:  # Around a long thin drawing, it would be nearly all margin.
            thin = -image.width % factor, -image.height % factor
            image = ImageOps.expand(image, (0, 0, *thin), "white").reduce(factor)
            side, centre = side // factor, [place / factor for place in centre]
        square = Image.new(image.mode, (side, side), "white")
        square.paste(image, (round(side / 2 - centre[0]), round(side / 2 - centre[1])))
        return square

    def box(self, width: int, height: int) -> tuple[int, int, int, int]:
        """Return the left, top, right and bottom of the part that is kept of a picture of this size."""
        rows, columns = self.size
        scale = min(width / columns, height / rows) / self.zoom
        across, down = max(1, round(columns * scale)), max(1, round(rows * scale))
        left, top = (width - across) // 2, (height - down) // 2
        return left, top, left + across, top + down

    def crop(self, images: torch.Tensor, variants: np.ndarray, draws: np.ndarray | None) -> torch.Tensor:
        """Crop and orient [batch, channels, height, width], which may be changed in place."""
        (height, width), (down, across) = self.window, np.subtract(self.size, self.window)
        if draws is None:
            images = images[:, :, down // 2 : down // 2 + height, across // 2 : across // 2 + width]
        elif down or across:
            corners = zip(*np.divmod((draws * (down + 1) * (across + 1)).astype(int), across + 1), strict=True)
            windows = [images[place, :, y : y + height, x : x + width] for place, (y, x) in enumerate(corners)]
            images = torch.stack([window.permute(1, 2, 0) for window in windows]).permute(0, 3, 1, 2)
        for variant in np.unique(variants[variants > 0]):
            chosen = torch.from_numpy(variants == variant)
            images[chosen] = self.orientations[variant](images[chosen])
        return images


def _height_and_width(option: str, size: ImageSize) -> tuple[int, int]:
    sides = [size] * 2 if isinstance(size, int) else list(size)
    if len(sides) != 2:
        raise UserError(f"{option}={sides} must be a side or [height,width], such as {option}=64.")
    return whole_number(option, sides[0]), whole_number(option, sides[1])
