"""The synthetic default dataset: invented scripts whose characters differ by a stroke or two."""

import logging
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from batchlab.data.cache.folder import ensure_cached
from batchlab.data.corpus import TRAIN, Corpus
from batchlab.data.datasets.file_corpus import build_corpus
from batchlab.data.datasets.labelling import label_by_folders
from batchlab.data.datasets.layout import Layout
from batchlab.data.modalities.image.framing import Framing, ImageSize
from batchlab.data.modalities.image.modality import Images
from batchlab.seeding import Purpose, stream

log = logging.getLogger(__name__)

VERSION = 1
"""The version in the cached folder's name. Raise it with any change to the pictures."""
SCRIPTS, CHARACTERS_PER_SCRIPT = 16, 36
SMALLEST_CLASS, LARGEST_CLASS = 6, 120
SIDE, OVERSAMPLING = 28, 3


def synthetic_glyphs(image_size: ImageSize = SIDE) -> Corpus:
    """Return the glyphs as `script/character/image.png`, drawn on first use. Class sizes have a long tail."""
    root = ensure_cached(f"glyphs-{VERSION}", draw_glyphs)
    modality = Images(Framing(image_size), channels=1)
    return build_corpus(
        {TRAIN: (root, Layout(modality, class_depth=2).list_labelled(root))}, label_by_folders(2), modality
    )


def draw_glyphs(root: Path) -> None:
    log.info("Drawing the synthetic glyphs (once)")
    for script in range(SCRIPTS):
        rng = stream(0, Purpose.GLYPHS, script)
        # A stroke is the 3 control points of a curve. All of a script's characters share its stem, and take
        # their other strokes from its small stock, so the hard negatives are within a script.
        stem, stock = _sample_strokes(rng, 2, reach=0.5), _sample_strokes(rng, 9, reach=0.22)
        pairs = np.column_stack(np.triu_indices(len(stock), k=1))
        for character, pair in enumerate(rng.permutation(pairs)[:CHARACTERS_PER_SCRIPT]):
            folder = root / f"script{script:02}" / f"character{character:02}"
            folder.mkdir(parents=True)
            size = min(int(SMALLEST_CLASS * (1 + rng.pareto(1.3))), LARGEST_CLASS)
            for number in range(size):
                _draw_character(np.concatenate([stem, stock[pair]]), rng).save(folder / f"{number:03}.png")


def _sample_strokes(rng: np.random.Generator, count: int, reach: float) -> np.ndarray:
    """Return [count, 3, 2] control points in a square from -1 to 1."""
    centres = rng.uniform(reach - 0.8, 0.8 - reach, (count, 1, 2))
    angles = rng.uniform(0, np.pi, count)
    along = np.stack([np.cos(angles), np.sin(angles)], axis=1)[:, None] * np.array([-1, 0, 1])[:, None]
    return centres + reach * (1.3 * along + rng.normal(0, 0.5, (count, 3, 2)) * np.array([0, 1, 0])[:, None])


def _draw_character(strokes: np.ndarray, rng: np.random.Generator) -> Image.Image:
    """Draw a character in one person's hand: a stray mark, each point a little off, the whole slanted and moved."""
    points = np.concatenate([strokes, _sample_strokes(rng, 1, reach=0.12)])
    points = points + rng.normal(0, 0.065, points.shape)
    points = points @ (np.eye(2) + rng.normal(0, 0.11, (2, 2))) + rng.normal(0, 0.07, 2)
    t = np.linspace(0, 1, 12)[:, None]
    curves = np.hstack([(1 - t) ** 2, 2 * t * (1 - t), t**2]) @ points

    side = SIDE * OVERSAMPLING
    image = Image.new("L", (side, side), 255)
    pen, width = ImageDraw.Draw(image), int(rng.integers(3, 6))
    for curve in (curves + 1) * side / 2:
        pen.line(curve.ravel().tolist(), fill=0, width=width)
    return image.reduce(OVERSAMPLING)
