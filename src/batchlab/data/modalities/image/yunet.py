"""Running YuNet (Wu et al., 2023), a detector of upright faces, and decoding its outputs."""

from typing import Any, NamedTuple

import numpy as np
from PIL import Image

STRIDES, OUTPUTS = (8, 16, 32), ("cls", "obj", "bbox", "kps")
MOST_OVERLAP = 0.45


class Face(NamedTuple):
    """A face, as [x, y] in pixels. `points` are the eyes, the nose and the mouth's corners, each pair from the left."""

    score: float
    centre: np.ndarray
    size: np.ndarray
    points: np.ndarray

    def overlaps(self, other: "Face") -> bool:
        """Return True if the two boxes' intersection over union shows them to be of one face."""
        reach = (self.size + other.size) / 2 - abs(self.centre - other.centre)
        shared = np.minimum(reach, np.minimum(self.size, other.size)).clip(0).prod()
        return bool(shared > MOST_OVERLAP * (self.size.prod() + other.size.prod() - shared))


def detect(session: Any, image: Image.Image, least_score: float) -> list[Face]:
    """Return the detections of an RGB picture. A face has several, from neighbouring cells of the network's grids."""
    width, height = (-(-side // STRIDES[-1]) * STRIDES[-1] for side in image.size)
    batch = np.zeros((1, 3, height, width), np.float32)
    batch[0, :, : image.height, : image.width] = np.asarray(image).transpose(2, 0, 1)[::-1]  # It takes BGR.
    names = [f"{output}_{stride}" for stride in STRIDES for output in OUTPUTS]
    outputs, faces = iter(session.run(names, {"input": batch})), list[Face]()
    for stride in STRIDES:
        kinds, objects, boxes, points = (next(outputs)[0] for _ in OUTPUTS)
        scores = (kinds * objects)[:, 0]
        cells = np.flatnonzero(scores > least_score)
        places = np.stack(np.divmod(cells, width // stride)[::-1], axis=1)
        centres, sizes = (places + boxes[cells, :2]) * stride, np.exp(boxes[cells, 2:]) * stride
        marks = (places[:, None] + points[cells].reshape(-1, 5, 2)) * stride
        faces += map(Face, scores[cells].tolist(), centres, sizes, marks)
    return faces


def suppress_overlaps(faces: list[Face]) -> list[Face]:
    """Keep the likeliest detection of each face."""
    kept: list[Face] = []
    for face in sorted(faces, key=lambda face: -face.score):
        if not any(map(face.overlaps, kept)):
            kept.append(face)
    return kept
