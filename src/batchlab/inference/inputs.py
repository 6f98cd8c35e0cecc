"""What a model takes, and users' files, pictures and arrays made into that as its training data was."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image

from batchlab.data.datasets.faces import with_alignment
from batchlab.data.datasets.lists import all_listed
from batchlab.data.encoded import EncodedModality
from batchlab.data.files import FileSource, find_files
from batchlab.data.formats.archives import data_folder, is_archive
from batchlab.data.formats.entry import ListOptions
from batchlab.data.formats.kaldi import is_kaldi
from batchlab.data.modalities.arrays import CHANNELS, SCALAR, DatasetSource, item_tensor
from batchlab.data.modalities.audio.clips import ClipSource
from batchlab.data.modalities.audio.decoding import quantised
from batchlab.data.modalities.audio.modality import Audio
from batchlab.data.modalities.audio.spans import Clip, Span
from batchlab.data.modalities.image.alignment import AlignedFaces, first_photo
from batchlab.data.modalities.image.decoding import as_image
from batchlab.data.modalities.image.detector import Detector
from batchlab.data.modalities.image.framing import Framing
from batchlab.data.modalities.image.modality import Images
from batchlab.data.source import Kind, Source
from batchlab.errors import UserError, whole_number
from batchlab.system.tensors import read_tensors

PATH = str | os.PathLike
FAR_ABOVE_1 = 32


class NamedItem(NamedTuple):
    """A path, a picture or an array, and what to call it."""

    name: str
    content: Any


@dataclass(frozen=True)
class Inputs:
    """`kind` is images, audio or vectors, and `shape` that of one item as the model was built for it.

    Args:
        transform: `dataset.transform`, as in the config.
        framing: For image files, the arguments of their `Framing`.
        crop_frames: For audio files, the length of a training crop.
        peak: For images as arrays, the largest value of one as the model got it, which tells 0-1 from 0-255.
        alignment: For aligned faces, where their `landmarks` lie, and `detector_sha256` if the run aligned them.
        detector: What aligns the pictures that are given. It is not stored with the rest.
        vad: Only the speech of a clip is kept.
        channel: The one to take of the audio files that are given. It is not stored either.
    """

    kind: str
    shape: list[int]
    transform: dict[str, Any] | None = None
    framing: dict[str, Any] | None = None
    crop_frames: int | None = None
    peak: float | None = None
    alignment: dict[str, Any] | None = None
    detector: Detector | None = None
    vad: bool = False
    channel: int | None = None

    @classmethod
    def of(cls, kind: Kind, example: torch.Tensor, transform: dict[str, Any] | None) -> "Inputs":
        unscaled = kind.name == "images" and not kind.preprocessing and not transform
        peak = float(example.max()) if unscaled else None
        detector = kind.detector if isinstance(kind, AlignedFaces) else None
        return cls(kind.name, list(example.shape), transform, peak=peak, detector=detector, **kind.preprocessing)

    @property
    def stored(self) -> dict[str, Any]:
        left_out = ["detector", "channel", *(name for name in ("alignment", "vad") if not getattr(self, name))]
        return {field.name: getattr(self, field.name) for field in fields(self) if field.name not in left_out}

    @property
    def run_aligned(self) -> bool:
        return "detector_sha256" in (self.alignment or ())

    def aligning(self, align: bool | None, detector: str | Path | None, runs_detector: Path) -> "Inputs":
        """None for `align` does as the run did, unless a `detector` is named."""
        if align is False and detector is not None:
            raise UserError("A detector is named, and alignment is turned off. Give one of the two.")
        if align is False and self.run_aligned and self.framing is not None:
            return replace(self, framing=self.framing | {"zoom": 1}, alignment=None, detector=None)
        if align is False:
            return replace(self, alignment=None)
        if not (align or self.run_aligned or detector):
            return self
        detector = detector or (self.detector.path if self.detector else runs_detector if self.run_aligned else None)
        return replace(self, detector=with_alignment(replace(self, detector=None).media, detector).detector)

    def on(self, channel: int | None) -> "Inputs":
        if channel is not None and self.crop_frames is None:
            raise UserError("A channel is named, and this model takes no audio files. Leave it out.")
        return replace(self, channel=None if channel is None else whole_number("channel", channel, 0))

    @property
    def media(self) -> EncodedModality | None:
        """None for a model of arrays."""
        if self.framing is not None:
            images = Images(Framing(**self.framing), self.shape[0])
            return images if self.detector is None else AlignedFaces(images, self.detector)
        return None if self.crop_frames is None else Audio(self.crop_frames, vad=self.vad)

    def collect(self, items: Any) -> list[NamedItem]:
        """From one item, a batch, a folder, a file of arrays, or a list of any of these."""
        found = self._collect(items)
        if not found:
            raise UserError("There is nothing to embed. Give at least one item.")
        return [NamedItem(name or f"item {place}", content) for place, (name, content) in enumerate(found)]

    def source(self, given: list[NamedItem]) -> Source:
        contents = [content for _, content in given]
        if (media := self.media) is not None:
            if media.name == "audio":
                return _ClipsOrWaves(contents, media, self.channel)
            self.check_are_aligned(source := _FilesOrPictures(contents, media), range(len(contents)))
            return source
        loaded = []
        for name, content in given:
            if list((item := item_tensor(content)).shape) != self.shape and self.transform is None:
                raise UserError(f"{name} has the shape {list(item.shape)}. Give items of the shape {self.shape}.")
            if not item.isfinite().all():
                raise UserError(f"{name} holds NaN or infinity. Fill those values in, or leave it out.")
            self.check_scale([item])
            loaded.append(content if isinstance(content, Image.Image) else item)
        return DatasetSource(loaded)

    def check_are_aligned(self, source: FileSource, rows: Iterable[int]) -> None:
        """For a model of faces that came aligned, refuse pictures whose size says that they are not such crops."""
        if self.alignment is None or self.detector is not None or self.framing is None:
            return
        if photo := first_photo(source, rows, self.framing["image_size"]):
            raise UserError(
                f"This model takes aligned faces, and {photo}. For photos, add --align (in Python, align=True). "
                "If they are aligned, add --no-align."
            )

    def check_scale(self, items: Iterable[torch.Tensor]) -> None:
        """For a model of images as arrays, refuse values of 0-255 in place of 0-1, and the reverse."""
        if self.peak is None:
            return
        for item in items:
            if item.dtype == torch.uint8 and self.peak > 1:
                fault = "uint8 is scaled to 0-1. Give floats, scaled as its training data was"
            elif item.is_floating_point() and self.peak <= 1 and item.max() > FAR_ABOVE_1:
                fault = f"these floats go up to {item.max():.3g}. Give uint8, or divide them by 255"
            else:
                continue
            raise UserError(f"This model was trained on values up to about {self.peak:.3g}, and {fault}.")

    def _collect(self, items: Any) -> list[NamedItem]:
        if isinstance(items, np.ndarray) and items.ndim == 0:
            items = items.item()
        if isinstance(items, PATH):
            if not os.fspath(items):
                raise UserError("A path is empty. Give a file or a folder.")
            return self._at(Path(items))
        if isinstance(items, list | tuple) and items and isinstance(items[0], SCALAR):
            items = np.array(items)
        if isinstance(items, np.ndarray | torch.Tensor) and str(getattr(items.dtype, "kind", "f")) not in "UO":
            return [NamedItem("", item) for item in (items if self._is_batch(tuple(items.shape)) else [items])]
        if isinstance(items, Image.Image):
            return [NamedItem("", items)]
        if not isinstance(items, Iterable) or isinstance(items, bytes | Mapping):
            raise UserError(f"A {type(items).__name__} can't be embedded. Give paths, PIL images or arrays.")
        return [found for item in items for found in self._collect(item)]

    def _is_batch(self, shape: tuple[int, ...]) -> bool:
        if self.kind != "images":
            return len(shape) > 1
        if len(shape) != 3:
            return len(shape) > 3
        # One picture with its channels, or several grey ones.
        return shape[2] not in CHANNELS and shape[0] not in (1, self.shape[0], *([3] if self.framing else []))

    def _at(self, given: Path) -> list[NamedItem]:
        path, media = given.expanduser(), self.media
        if not path.exists():
            raise UserError(f"{given} does not exist (looked at {path.absolute()}). Check the path.")
        if media is None:
            return [
                NamedItem(f"{given}[{row}]", item.content)
                for row, item in enumerate(self._collect(arrays_in(path)["x"]))
            ]
        if media.name == "audio" and is_kaldi(path):
            home, entries = all_listed(path, None, ListOptions(), labelled=False)
            return [
                NamedItem(str(entry.id), Clip(home / name.removesuffix(entry.span.suffix), entry.span))
                for name, entry in sorted(entries.items(), key=lambda named: named[1].line)
            ]
        if not (path.is_dir() or is_archive(path)):
            return [NamedItem(str(given), path.absolute())]
        folder = data_folder("path", path)
        if not (names := find_files(folder, media)):
            raise UserError(f"{given} holds no {media.noun}s, which is what this model takes. Name another folder.")
        return [NamedItem(str(given / name), folder / name) for name in names]


def arrays_in(path: Path) -> Mapping[str, Any]:
    """A file with `x` among its entries, or with that array alone."""
    if path.suffix.lower() not in (".npy", ".npz", ".pt", ".pth", ".safetensors"):
        raise UserError(f"This model was trained on arrays, and {path} holds none. Give a .npy, .npz or .pt file.")
    content = read_tensors(path)
    content = content if isinstance(content, Mapping) else {"x": content}
    if not isinstance(content.get("x"), np.ndarray | torch.Tensor):
        raise UserError(f"{path} has no array called x. Save it with numpy.savez(path, x=x).")
    return content


class _FilesOrPictures(FileSource):
    def __init__(self, contents: list[Any], kind: EncodedModality) -> None:
        super().__init__([(Path(), [str(content) if isinstance(content, Path) else "" for content in contents])], kind)
        self._contents = contents

    def content(self, row: int) -> Any:
        return content if isinstance(content := self._contents[row], Path) else _picture(content, row)


class _ClipsOrWaves(ClipSource):
    def __init__(self, contents: list[Any], kind: EncodedModality, channel: int | None) -> None:
        clips = [Clip(content, Span()) if isinstance(content, Path) else content for content in contents]
        names = [str(clip.path) if isinstance(clip, Clip) else "" for clip in clips]
        spans = [clip.span.on(channel) if isinstance(clip, Clip) else Span() for clip in clips]
        super().__init__([(Path(), names)], kind, spans)
        self._clips = clips

    def content(self, row: int) -> Any:
        return super().content(row) if isinstance(clip := self._clips[row], Clip) else _waveform(clip, row)


def _picture(content: Any, row: int) -> Image.Image:
    if getattr(content, "ndim", 2) < 2:
        raise UserError(f"Item {row} is not a picture. Give [height, width], with or without channels.")
    return content.copy() if isinstance(content, Image.Image) else as_image(item_tensor(content), f"Item {row} has")


def _waveform(content: Any, row: int) -> np.ndarray:
    wave = np.asarray(content)
    if wave.ndim != 1 or len(wave) <= 2 or not (wave.dtype == np.int16 or wave.dtype.kind == "f"):
        raise UserError(f"Item {row} is not a waveform. Give one channel at 16 kHz, as floats or int16.")
    if not np.isfinite(wave).all():
        raise UserError(f"Item {row} holds NaN or infinity. Fill those values in, or leave it out.")
    return wave if wave.dtype == np.int16 else quantised(wave.astype(np.float32))
