"""The modality of image files, which become uint8 tensors of one size."""

import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import PIL
import torch
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from batchlab.data.encoded import EncodedModality, EncodedSource, Listing, Packed, UnreadableError
from batchlab.data.files import FileSource
from batchlab.data.modalities.arrays import ImageArrays, item_tensor
from batchlab.data.modalities.image.alignment import ALIGNMENT_VERSION, CROP_SIDE, landmarks_in
from batchlab.data.modalities.image.boxes import Box, BoxSource
from batchlab.data.modalities.image.decoding import (
    IMAGE_SUFFIXES,
    OTHER_IMAGE_SUFFIXES,
    SUFFIXES,
    as_image,
    as_shown,
    open_image,
)
from batchlab.data.modalities.image.detector import SEARCHED_SIDES, Detector
from batchlab.data.modalities.image.framing import Framing, Orientation
from batchlab.data.modalities.image.pictures import Pictures, holds_several_pictures
from batchlab.data.modality import Attachment, Modality, NamedItem, register_modality
from batchlab.data.near_copies import HASH_LENGTH, perceptual_hash
from batchlab.data.source import Source
from batchlab.errors import UserError, whole_number

DETECTOR_FILE = "detector.onnx"
NEUTRAL_FRAMING = {"zoom": 1, "crop_size": None, "fit_ink": False}
"""The framing of a dataset that lacks these keys."""


@register_modality
@dataclass(frozen=True)
class Images(Pictures, EncodedModality):
    """Image files. Each is rotated upright, scaled until it covers the frame, and cropped at the centre.

    Attributes:
        detector: Finds the main face of each picture, to align it. `framing.zoom` then says only where it may be.
        prealigned: True if the pictures are faces that come aligned, as in insightface's files.
    """

    framing: Framing
    channels: int
    detector: Detector | None = None
    prealigned: bool = False

    keys: ClassVar = {"dataset.align": "image files", "dataset.detector": "image files", **Pictures.keys}
    fixed_keys = (*(field.name for field in fields(Framing)), "channels")
    folder_dataset, scores_trials_in_folds, hash_length = "folder", True, HASH_LENGTH
    suffixes, unread_suffixes, usual_suffix = IMAGE_SUFFIXES, OTHER_IMAGE_SUFFIXES, "jpg"
    slow_suffixes = SUFFIXES["HEIF"]

    def __post_init__(self) -> None:
        whole_number("channels", self.channels)
        if self.detector is not None and self.framing.fit_ink:
            raise UserError("dataset.align=true is for faces, and dataset.fit_ink=true for drawings. Choose one.")

    def as_prealigned(self) -> "Images":
        """Return the modality for faces of this size that need no alignment."""
        return Images(replace(self.framing, zoom=1), self.channels, prealigned=True)

    @property
    def recipe(self) -> str:
        resizing = f"torch {torch.__version__} {torch.backends.cpu.get_cpu_capability()}"
        recipe = f"image {self._mode} {self._frame.recipe} Pillow {PIL.__version__} {resizing}"
        if self.detector is None:
            return recipe
        return f"{recipe} aligned {ALIGNMENT_VERSION} {self.detector.digest} {self.framing.zoom:g}"

    @property
    def transform_skips_cache(self) -> bool:
        return self.detector is None

    @property
    def orientations(self) -> Sequence[Orientation]:
        return self.framing.orientations

    @property
    def variants(self) -> Sequence[str]:
        return [orientation.suffix for orientation in self.orientations]

    @property
    def crops_at_random(self) -> bool:
        return self.framing.window != self.framing.size

    def decode(self, content: Path | Packed | Image.Image) -> np.ndarray:
        """Return the framed picture as [height, width, channels]."""
        # From twice the size, the result is as good as the one from the whole picture.
        smallest = math.ceil(2 * self._frame.zoom * max(self._frame.size))
        image = self._open(content, None if self._frame.fit_ink else smallest)
        if image.size == self._frame.size[::-1] and self._frame.zoom == 1 and not self._frame.fit_ink:
            return np.asarray(image).reshape(self._shape)
        return self.to_tensor(image).permute(1, 2, 0).numpy()

    def decoded_bytes(self, source: EncodedSource, indices: np.ndarray) -> int:
        return len(indices) * math.prod(self._shape)

    def perceptual_hash(self, decoded: np.ndarray) -> bytes:
        return perceptual_hash(decoded.reshape(self._shape)).tobytes()

    def read(
        self, source: EncodedSource, indices: np.ndarray, variants: np.ndarray, draws: np.ndarray | None
    ) -> torch.Tensor:
        if source.stored is None or (starts := source.stored.spans[indices, 0]).min() < 0:
            images = np.stack([source.decode(index) for index in indices.tolist()])
        else:
            size = math.prod(self._shape)
            images = sliding_window_view(source.stored.values, size)[starts].reshape(-1, *self._shape)
        return self._frame.crop(torch.from_numpy(images).permute(0, 3, 1, 2), variants, draws)

    def load(self, source: EncodedSource, index: int) -> Image.Image:
        if self.detector is not None and (cached := source.cached_bytes(index)) is not None:
            return Image.frombytes(self._mode, self._frame.size[::-1], cached.tobytes())
        return self._open(source.content(index))

    def to_tensor(self, item: Any) -> torch.Tensor:
        image = item if isinstance(item, Image.Image) else as_image(item, "dataset.transform returned")
        return self._frame.fit(image if image.mode == self._mode else image.convert(self._mode))

    def collate(self, items: list[torch.Tensor], variants: np.ndarray, draws: np.ndarray | None) -> torch.Tensor:
        return self._frame.crop(torch.stack(items), variants, draws)

    def source_of_parts(self, files: Listing, parts: Sequence[Box | None]) -> EncodedSource:
        return BoxSource(files, self, [box or Box() for box in parts])

    def configure(self, section: str, settings: Any) -> "Images":
        self.check_keys(section, settings)
        if section == "dataset" and settings.align:
            return replace(self, detector=Detector.open(settings.detector))
        return self

    def check_augment(self, augment: Any, choice: str, options: Mapping[str, Any]) -> None:
        super().check_augment(augment, choice, options)
        if options.get("flip") and self.framing.flips:
            raise UserError(
                "dataset.flips=true makes a mirror image another class, and augment.flip=true makes it the same one. "
                "Set one of them to false."
            )

    def store(self, example: torch.Tensor, transformed: bool) -> dict[str, Any]:
        stored: dict[str, Any] = {"framing": self.framing.arguments}
        if self.detector is not None or self.prealigned:
            detector = {} if self.detector is None else {"detector_sha256": self.detector.digest}
            stored["alignment"] = detector | {"landmarks": landmarks_in(self.framing.size).tolist()}
        return stored

    @classmethod
    def restore(cls, stored: Mapping[str, Any], folder: Path, options: Mapping[str, Any]) -> Modality:
        if stored.get("framing") is None:
            return ImageArrays.restore(stored, folder, options)
        images, align, detector = (
            cls(Framing(**stored["framing"]), stored["shape"][0]),
            options["align"],
            options["detector"],
        )
        if align is False:
            if detector is not None:
                raise UserError("A detector is named, and alignment is turned off. Give one of the two.")
            return replace(images, framing=replace(images.framing, zoom=1)) if _ran_detector(stored) else images
        if _ran_detector(stored):
            detector = detector or folder / DETECTOR_FILE
        if align or detector:
            return replace(images, detector=Detector.open(detector))
        return replace(images, prealigned=stored.get("alignment") is not None)

    @property
    def attachments(self) -> Mapping[str, Attachment]:
        if self.detector is None:
            return {}
        return {"dataset.detector": Attachment(DETECTOR_FILE, self.detector.path, self.detector.content)}

    @classmethod
    def inherit(
        cls, stored: Mapping[str, Any], folder: Path, own: Mapping[str, Any], explicit: Collection[str]
    ) -> dict[str, Any]:
        if (framing := stored.get("framing")) is None:
            return {}
        size, window = framing["image_size"], framing["crop_size"]
        keys = {
            "image_size": _as_written(size, own.get("image_size")),
            "zoom": framing["zoom"],
            "crop_size": None if window == size else _as_written(window, own.get("crop_size")),
            "fit_ink": framing["fit_ink"],
            "channels": stored["shape"][0],
        }
        # Arrays are never aligned. Nor is it known whether the new data is as aligned as prealigned faces were.
        if "image_size" in own and (_ran_detector(stored) or not stored.get("alignment")):
            keys["align"] = _ran_detector(stored)
        if keys.get("align") and (own["align"] or "dataset.align" not in explicit):
            keys["detector"] = own["detector"] or str(folder / DETECTOR_FILE)
        return {name: value for name, value in keys.items() if name in own or value != NEUTRAL_FRAMING.get(name, value)}

    def is_batch(self, shape: tuple[int, ...]) -> bool:
        return holds_several_pictures(shape, (1, 3))

    def source_of(self, items: Sequence[NamedItem]) -> Source:
        source = _FilesOrPictures([item.content for item in items], self)
        self.check_items(source, range(len(items)))
        return source

    def check_items(self, source: Source, indices: Sequence[int]) -> None:
        """Refuse a picture whose size is neither the frame's nor insightface's, if faces come aligned."""
        for index in indices if self.prealigned and self.detector is None else ():
            with suppress(UnreadableError):
                width, height = source.load(index).size
                if (height, width) not in ((CROP_SIDE, CROP_SIDE), self.framing.size):
                    raise UserError(
                        f"The model takes aligned faces, and {source.name(index) or 'a picture'} has {width} x "
                        f"{height} pixels. For photos, add --align (in Python, align=True), or train with "
                        "dataset.align=true. If they are aligned, add --no-align, or train with dataset=folder."
                    )

    @cached_property
    def _frame(self) -> Framing:
        """The framing of a picture once it is opened. An aligned face already fills the frame."""
        return self.framing if self.detector is None else replace(self.framing, zoom=1)

    @property
    def _mode(self) -> str:
        return "L" if self.channels == 1 else "RGB"

    @property
    def _shape(self) -> tuple[int, ...]:
        return *self.framing.size, self.channels

    def _open(self, content: Path | Packed | Image.Image, smallest: int | None = None) -> Image.Image:
        if isinstance(content, Path | Packed):
            image = open_image(content, self._mode, smallest if self.detector is None else max(SEARCHED_SIDES))
        else:
            image = as_shown(content, self._mode)
        if self.detector is None:
            return image
        name = content if isinstance(content, Path) else getattr(content, "location", "the picture")
        return self.detector.align(image, str(name), self.framing)


class _FilesOrPictures(FileSource):
    """The paths, PIL images and arrays that a user gives to a trained model."""

    def __init__(self, contents: list[Any], modality: Images) -> None:
        names = [str(content) if isinstance(content, Path) else "" for content in contents]
        super().__init__([(Path(), names)], modality)
        self._contents = contents

    def content(self, index: int) -> Any:
        if isinstance(content := self._contents[index], Path):
            return content
        if getattr(content, "ndim", 2) < 2:
            raise UserError(f"Item {index} is not a picture. Give [height, width], with or without channels.")
        return (
            content.copy() if isinstance(content, Image.Image) else as_image(item_tensor(content), f"Item {index} has")
        )


def _ran_detector(stored: Mapping[str, Any]) -> bool:
    return "detector_sha256" in (stored.get("alignment") or ())


def _as_written(size: list[int], own: Any) -> Any:
    """Return a square's [height, width] as one side, unless the config writes it as both."""
    return size[0] if size[0] == size[1] and own != size else size
