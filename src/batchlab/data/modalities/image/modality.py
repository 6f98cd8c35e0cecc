"""Images as uint8 tensors of one size."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import PIL
import torch
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from torch.nn import functional as F

from batchlab.data.encoded import EncodedModality, EncodedSource, Packed
from batchlab.data.modalities.image.decoding import (
    IMAGE_SUFFIXES,
    OTHER_IMAGE_SUFFIXES,
    SUFFIXES,
    as_image,
    as_shown,
    open_image,
    pixels,
    without_pillows_limit,
)
from batchlab.data.modalities.image.framing import Framing
from batchlab.data.near_copies import HASH_LENGTH, perceptual_hash
from batchlab.errors import UserError, whole_number


class Images(EncodedModality):
    """Each image is rotated upright, scaled until it covers the frame, and cropped at the centre."""

    name, noun = "images", "image"
    suffixes, unread_suffixes, usual_suffix = IMAGE_SUFFIXES, OTHER_IMAGE_SUFFIXES, "jpg"
    slow_suffixes = SUFFIXES["HEIF"]
    transform_skips_cache, hash_length = True, HASH_LENGTH

    def __init__(self, framing: Framing, channels: int) -> None:
        self.framing, self.orientations = framing, framing.orientations
        self.variants = [orientation.suffix for orientation in framing.orientations]
        self.channels = whole_number("channels", channels)
        self._shape = (*framing.size, self.channels)
        self._mode = "L" if channels == 1 else "RGB"

    @property
    def recipe(self) -> str:
        resizing = f"torch {torch.__version__} {torch.backends.cpu.get_cpu_capability()}"
        return f"image {self._mode} {self.framing.recipe} Pillow {PIL.__version__} {resizing}"

    @property
    def preprocessing(self) -> dict[str, Any]:
        return {"framing": self.framing.arguments}

    def decode(self, content: Path | Packed | Image.Image) -> np.ndarray:
        """[height, width, channels]"""
        # From twice the size, the result is as good as the one from the whole picture.
        smallest = math.ceil(2 * self.framing.zoom * max(self.framing.size))
        image = self._opened(content, None if self.framing.fit_ink else smallest)
        if image.size == self.framing.size[::-1] and self.framing.zoom == 1 and not self.framing.fit_ink:
            return np.asarray(image).reshape(self._shape)
        return self.to_tensor(image).permute(1, 2, 0).numpy()

    def perceptual_hash(self, decoded: np.ndarray) -> bytes:
        return perceptual_hash(decoded.reshape(self._shape)).tobytes()

    def decoded_bytes(self, source: EncodedSource, rows: np.ndarray) -> int:
        return len(rows) * math.prod(self._shape)

    def read(
        self, source: EncodedSource, rows: np.ndarray, variants: np.ndarray, draws: np.ndarray | None
    ) -> torch.Tensor:
        if source.stored is None or (starts := source.stored.spans[rows, 0]).min() < 0:
            images = np.stack([source.decode(row) for row in rows.tolist()])
        else:
            size = math.prod(self._shape)
            images = sliding_window_view(source.stored.values, size)[starts].reshape(-1, *self._shape)
        return self.framing.crop(torch.from_numpy(images).permute(0, 3, 1, 2), variants, draws)

    def load(self, source: EncodedSource, row: int) -> Image.Image:
        return self._opened(source.content(row))

    def to_tensor(self, item: Any) -> torch.Tensor:
        image = item if isinstance(item, Image.Image) else as_image(item, "dataset.transform returned")
        height, width, _ = self._shape
        if image.mode != self._mode:
            image = image.convert(self._mode)
        if self.framing.fit_ink:
            image = self.framing.around_ink(image)
        if image.size == (width, height) and self.framing.zoom == 1:
            return pixels(image)
        left, top, right, bottom = box = self.framing.box(*image.size)
        if self._mode == "L":
            with without_pillows_limit():
                return pixels(image.crop(box).resize((width, height), Image.Resampling.BILINEAR))
        # The same filter as Pillow's, which torch runs twice as fast on colour.
        kept = pixels(image)[None, :, top:bottom, left:right]
        kept = kept.contiguous(memory_format=torch.channels_last)
        return F.interpolate(kept, (height, width), mode="bilinear", antialias=True)[0]

    def collate(self, items: list[torch.Tensor], variants: np.ndarray, draws: np.ndarray | None) -> torch.Tensor:
        return self.framing.crop(torch.stack(items), variants, draws)

    def check_augment(self, options: Mapping[str, Any]) -> None:
        if options.get("flip") and self.framing.flips:
            raise UserError(
                "dataset.flips=true makes a mirror image another class, and augment.flip=true makes it the same one. "
                "Set one of them to false."
            )

    def _opened(self, content: Path | Packed | Image.Image, smallest: int | None = None) -> Image.Image:
        if isinstance(content, Path | Packed):
            return open_image(content, self._mode, smallest)
        return as_shown(content, self._mode)
