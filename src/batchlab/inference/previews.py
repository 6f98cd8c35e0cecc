"""Items as small files that a page can show or play, as the model gets them."""

import io
from dataclasses import replace

import numpy as np
import soundfile
from PIL import Image

from batchlab.data.corpus import Items
from batchlab.data.loader import Loader
from batchlab.report.document import Preview
from batchlab.report.mistakes import as_rgb
from batchlab.speech import RATE

LONGEST_SIDE, SECONDS = 224, 4


def previews(loader: Loader, items: Items) -> list[Preview]:
    """None for vectors."""
    if (kind := items.source.modality.name) == "vectors":
        return []
    batches = (batch.inputs for batch in replace(loader, workers=0).in_order(items, 1))
    if kind == "audio":
        return [_clip(clips.samples.numpy()) for clips in batches]
    return [_picture(as_rgb(images.permute(0, 2, 3, 1).numpy())[0]) for images in batches]


def _picture(pixels: np.ndarray) -> Preview:
    image, file = Image.fromarray(pixels), io.BytesIO()
    image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    image.save(file, "JPEG", quality=90)
    return Preview("image/jpeg", file.getvalue())


def _clip(wave: np.ndarray) -> Preview:
    file = io.BytesIO()
    soundfile.write(file, wave[: SECONDS * RATE], RATE, format="FLAC")
    return Preview("audio/flac", file.getvalue())
