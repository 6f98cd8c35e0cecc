"""The source whose items are boxes in pictures."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from batchlab.data.encoded import EncodedModality, Listing, unreadable
from batchlab.data.files import FileParts
from batchlab.data.modalities.image.decoding import open_image, without_pillows_limit


class Box(NamedTuple):
    """Edges in the upright picture: in pixels, or if `relative`, as shares of its width and height."""

    left: float = 0
    top: float = 0
    right: float = 1
    bottom: float = 1
    relative: bool = True

    @property
    def suffix(self) -> str:
        """The text that follows the file's name in the item's, such as `#10,20-74,84`. A whole picture has none."""
        return "" if self == Box() else "#{:.12g},{:.12g}-{:.12g},{:.12g}".format(*self[:4])


class BoxSource(FileParts):
    """Boxes in pictures. `files` names a picture once for each of its `boxes`."""

    def __init__(self, files: Listing, modality: EncodedModality, boxes: Sequence[Box]) -> None:
        super().__init__(files, modality, np.array(boxes, "<f8"))

    def suffix(self, index: int) -> str:
        return self._box(index).suffix

    def content(self, index: int) -> Any:
        if not (box := self._box(index)).suffix:
            return self.path(index)
        picture = open_image(self.path(index), "RGB")
        sides = np.tile(picture.size, 2)
        left, top, right, bottom = (np.array(box[:4]) * (sides if box.relative else 1)).clip(0, sides).tolist()
        if left >= right or top >= bottom:
            raise unreadable(
                self.path(index), "an image", "its box is outside its {} x {} pixels".format(*picture.size)
            )
        with without_pillows_limit():
            return picture.crop((math.floor(left), math.floor(top), math.ceil(right), math.ceil(bottom)))

    def _box(self, index: int) -> Box:
        return Box(*self._parts[index].tolist())
