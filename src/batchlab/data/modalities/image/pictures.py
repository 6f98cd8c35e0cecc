"""The defaults, test-time augmentation and previews that image files and images in arrays share."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from PIL import Image
from torch.nn import functional as F

from batchlab.data.modalities.image.framing import Orientation
from batchlab.data.modalities.image.settings import ImageScoring
from batchlab.data.modality import Forward, Modality
from batchlab.data.source import Inputs, as_tuple
from batchlab.errors import UserError

CHANNELS = (1, 2, 3, 4)
PREVIEW_SIDE = 224


@dataclass(frozen=True)
class Pictures(Modality):
    """The base of the modalities whose batches are [items, channels, height, width]."""

    name, noun, has_pictures = "images", "image", True
    default_model, default_augment = "convnet", "affine"
    keys: ClassVar[Mapping[str, str]] = {"evaluation.flip": "images", "evaluation.all_orientations": "images"}

    @property
    def orientations(self) -> Sequence[Orientation]:
        """The rotation and mirroring of each variant."""
        return ()

    def check_keys(self, section: str, settings: Any) -> None:
        super().check_keys(section, settings)
        if section == "evaluation" and settings.all_orientations and len(self.orientations) < 2:
            raise UserError(
                "evaluation.all_orientations=true needs a model that is trained on them. "
                "Use dataset.rotations=true or dataset.flips=true, or evaluation.all_orientations=false."
            )

    def embed_views(self, model: Forward, inputs: Sequence[torch.Tensor], settings: ImageScoring) -> torch.Tensor:
        def embed(images: torch.Tensor) -> torch.Tensor:
            embeddings = model(images).float()
            return (embeddings + model(images.flip(-1)).float()) / 2 if settings.flip else embeddings

        if settings.all_orientations:
            return torch.cat([F.normalize(embed(orient(inputs[0]))) for orient in self.orientations], dim=1)
        return embed(inputs[0])

    def draw(self, batch: Inputs) -> np.ndarray:
        pictures = as_tuple(batch)[0].permute(0, 2, 3, 1).numpy()
        if pictures.dtype != np.uint8:
            pictures = ((pictures - pictures.min()) / max(np.ptp(pictures), 1e-12) * 255).astype(np.uint8)
        return pictures[..., :3] if pictures.shape[3] >= 3 else pictures[..., :1].repeat(3, axis=3)

    def preview(self, batch: Inputs) -> tuple[str, bytes]:
        image, file = Image.fromarray(self.draw(batch)[0]), io.BytesIO()
        image.thumbnail((PREVIEW_SIDE, PREVIEW_SIDE))
        image.save(file, "JPEG", quality=90)
        return "image/jpeg", file.getvalue()


def holds_several_pictures(shape: tuple[int, ...], channels: Sequence[int]) -> bool:
    """Return True for a batch's shape. Three axes are one picture if the last, or the first, can be its `channels`."""
    return len(shape) > 3 or (len(shape) == 3 and shape[2] not in CHANNELS and shape[0] not in channels)
