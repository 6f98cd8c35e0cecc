"""The common settings that only images use."""

from dataclasses import dataclass

from batchlab.errors import UserError
from batchlab.options.settings import Settings, setting


@dataclass(frozen=True)
class ImageReading(Settings):
    """The keys of the `dataset` section for image files."""

    align: bool = setting(False, "For photos: find the face in each, and align it by five landmarks.")
    detector: str | None = setting(None, "The ONNX file of YuNet, the face detector. null downloads it.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.detector is not None and not self.align:
            raise UserError(f"detector={self.detector} is for aligning faces. Use align=true, or detector=null.")


@dataclass(frozen=True)
class ImageScoring(Settings):
    """The keys of the `evaluation` section for images."""

    flip: bool = setting(False, "For images: average each embedding with that of the mirror image.")
    all_orientations: bool = setting(
        False, "For images: join the embeddings of all the orientations that training made classes of."
    )
