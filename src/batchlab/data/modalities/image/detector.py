"""Finding a face's five landmarks with YuNet (Wu et al., 2023), on ONNX Runtime."""

import hashlib
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from batchlab.data.cache.downloads import download
from batchlab.errors import UserError, first_line
from batchlab.system.onnx import onnx_session, require_onnx

DETECTOR_URL = (
    "https://raw.githubusercontent.com/ShiqiYu/libfacedetection.train/0047ac24afb1a50a0c6105001c89d1b5b805dbf1"
    "/onnx/yunet_n_dynamic.onnx"
)
DETECTOR_SHA256 = "104ee26c71d5c270ce79a6b3dced91c91013260d29a6bf18f9296c5b8c4c2b12"
STRIDES, OUTPUTS = (8, 16, 32), ("cls", "obj", "bbox", "kps")
LEAST_SCORE, MOST_OVERLAP = 0.5, 0.45
SEARCHED_SIDES = (320, 640, 1280, 160, 80)
"""The sizes that a picture's longer side is tried at, in turn. YuNet finds faces of about 10 to 300 pixels."""
SMALL_FACE, CLOSE_UP = 64, 96
"""Sizes in pixels. The landmarks of a face found below `SMALL_FACE` are found again, with the face at `CLOSE_UP`."""
MOST_BYTES = 10**8


class Face(NamedTuple):
    """A face, as [x, y] in pixels. `points` are the eyes, the nose and the mouth's corners, each pair from the left."""

    centre: np.ndarray
    size: np.ndarray
    points: np.ndarray


class Detector:
    def __init__(self, path: Path) -> None:
        require_onnx("Aligning faces", "onnxruntime")
        way_out = "Name libfacedetection.train's yunet_n_dynamic.onnx, or use dataset.detector=null to download it."
        try:
            with path.open("rb") as file:
                self.content = file.read(MOST_BYTES)
            self._faces(Image.new("RGB", (64, 32)), 1)
        except Exception as error:  # ONNX Runtime has many classes of error, with no base of their own.
            cause = error.strerror if isinstance(error, OSError) else first_line(error)
            raise UserError(f"{path} can't be run as YuNet on pictures of any size ({cause}). {way_out}") from error
        self.path, self.digest = path, hashlib.sha256(self.content).hexdigest()

    @classmethod
    def open(cls, path: str | Path | None) -> "Detector":
        """Return the detector in a file. For None, the published file is downloaded once."""
        if path is None:
            path = download(DETECTOR_URL, DETECTOR_SHA256, "name it with dataset.detector=FILE")
        return cls(Path(path).expanduser().absolute())

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_session"}

    def landmarks(self, image: Image.Image, zoom: float = 1) -> np.ndarray | None:
        """Return [5, 2] for the main face: that with the most area, less twice its squared distance from the centre.

        Args:
            zoom: 2 takes only faces whose centres are in the middle half of each side.
        """
        image, middle = image if image.mode == "RGB" else image.convert("RGB"), np.array(image.size) / 2
        for scale in dict.fromkeys(min(1, side / max(image.size)) for side in SEARCHED_SIDES):
            if faces := [
                face for face in self._faces(image, scale) if (abs(face.centre - middle) <= middle / zoom).all()
            ]:
                face = max(faces, key=lambda face: face.size.prod() - 2 * ((face.centre - middle) ** 2).sum())
                return self._close_up(image, face) if scale < min(1, SMALL_FACE / face.size.max()) else face.points
        return None

    def _close_up(self, image: Image.Image, face: Face) -> np.ndarray:
        side = face.size.max()
        corner, far = (face.centre - side).clip(0).astype(int), np.minimum(face.centre + side, image.size).astype(int)
        faces = self._faces(image.crop((*corner.tolist(), *far.tolist())), min(1, CLOSE_UP / side))
        same = [other for other in faces if abs(other.centre + corner - face.centre).max() < side / 4]
        return same[0].points + corner if same else face.points

    def _faces(self, image: Image.Image, scale: float) -> list[Face]:
        """Return the faces in a picture, searched at this scale, with the likeliest first."""
        size = np.maximum(1, np.round(np.multiply(image.size, scale))).astype(int)
        small = image if scale == 1 else image.resize(tuple(size), Image.Resampling.BILINEAR, reducing_gap=2)
        width, height = (-(-size // STRIDES[-1]) * STRIDES[-1]).tolist()
        batch = np.zeros((1, 3, height, width), np.float32)
        batch[0, :, : size[1], : size[0]] = np.asarray(small).transpose(2, 0, 1)[::-1]  # It takes BGR.
        names = [f"{output}_{stride}" for stride in STRIDES for output in OUTPUTS]
        outputs, back, scored = iter(self._session.run(names, {"input": batch})), image.size / size, []
        for stride in STRIDES:
            kinds, objects, boxes, points = (next(outputs)[0] for _ in OUTPUTS)
            scores, unit = (kinds * objects)[:, 0], stride * back
            for cell in np.flatnonzero(scores > LEAST_SCORE).tolist():
                place = np.array(divmod(cell, width // stride)[::-1])
                box = (place + boxes[cell, :2]) * unit, np.exp(boxes[cell, 2:]) * unit
                # Landmarks count from the first pixel's centre, as OpenCV's do.
                marks = (place + points[cell].reshape(5, 2)) * unit + (back - 1) / 2
                scored.append((scores[cell], Face(*box, marks)))
        faces: list[Face] = []
        for _, face in sorted(scored, key=lambda each: -each[0]):
            if all(_overlap(face, other) <= MOST_OVERLAP for other in faces):
                faces.append(face)
        return faces

    @cached_property
    def _session(self) -> Any:
        return onnx_session(self.content, threads=1)  # Without threads of its own, it survives a fork.


def _overlap(a: Face, b: Face) -> float:
    """Return the intersection over union of two faces' boxes."""
    shared = np.minimum((a.size + b.size) / 2 - abs(a.centre - b.centre), np.minimum(a.size, b.size)).clip(0).prod()
    return float(shared / (a.size.prod() + b.size.prod() - shared))
