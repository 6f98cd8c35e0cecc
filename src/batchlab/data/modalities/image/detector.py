"""Finding the five landmarks of a picture's main face, however it is turned."""

import cmath
import hashlib
import math
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps

from batchlab.data.cache.downloads import download
from batchlab.data.encoded import UnreadableError
from batchlab.data.modalities.image.alignment import CROP_SIDE, HALF_PIXEL, LANDMARKS, Similarity, warp_to_landmarks
from batchlab.data.modalities.image.framing import Framing
from batchlab.data.modalities.image.yunet import Face, detect, suppress_overlaps
from batchlab.errors import UserError, first_line
from batchlab.system.onnx import onnx_session, require_onnx

DETECTOR_URL = (
    "https://raw.githubusercontent.com/ShiqiYu/libfacedetection.train/0047ac24afb1a50a0c6105001c89d1b5b805dbf1"
    "/onnx/yunet_n_dynamic.onnx"
)
DETECTOR_SHA256 = "104ee26c71d5c270ce79a6b3dced91c91013260d29a6bf18f9296c5b8c4c2b12"
MOST_BYTES = 10**8
SEARCHED_SIDES = (320, 640, 1280, 160, 80)
"""The sizes that a picture's longer side is tried at, in turn. YuNet finds faces of about 10 to 300 pixels."""
SEARCHED_ANGLES = (((0,), 0.84), ((90, 180, 270), 0.8), ((45, 135, 225, 315), 0))
"""The angles that a picture is turned by, in stages, each with the main face's score that ends the search."""
LEAST_SCORE, LEAST_TURNED_SCORE = 0.5, 0.75
"""The least score of a face, and of one that is only found in a turned picture, once it is upright."""
MOST_PASSES, SETTLED_DEGREES = 6, 2
FACE_CENTRE = np.array([56.0, 64.0])
"""The middle of a face's box, among `LANDMARKS`."""


class Crop(NamedTuple):
    """A square about an aligned face, with the face magnified from its size in a crop of 112, and perhaps mirrored."""

    side: int
    magnification: float
    flip: bool = False


ROUGH_CROPS = (Crop(128, 0.9),)
FINE_CROPS = (Crop(128, 0.8), Crop(128, 0.8, True), Crop(160, 1.25), Crop(160, 1.25, True))
"""YuNet's errors differ between these crops, so their mean is nearer the truth."""


class Detector:
    """A finder of landmarks. YuNet's own lean towards an upright face, so they are found again in aligned crops."""

    def __init__(self, path: Path) -> None:
        require_onnx("Aligning faces", "onnxruntime")
        way_out = "Name libfacedetection.train's yunet_n_dynamic.onnx, or use dataset.detector=null to download it."
        try:
            with path.open("rb") as file:
                self.content = file.read(MOST_BYTES)
            detect(self._session, Image.new("RGB", (64, 32)), LEAST_SCORE)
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

    def align(self, image: Image.Image, name: str, framing: Framing) -> Image.Image:
        """Return the main face of a picture at the framing's size. `framing.zoom` says only where it may be."""
        if (points := self.landmarks(image, framing.zoom)) is None:
            where = f" in its middle, as dataset.zoom={framing.zoom:g} asks" * (framing.zoom > 1)
            cause = f"no face was found{where}"
            raise UnreadableError(f"In {name}, {cause}. Use a clearer photo, or leave it out.", cause)
        return warp_to_landmarks(image, points, framing.size)

    def landmarks(self, image: Image.Image, zoom: float = 1) -> np.ndarray | None:
        """Return [5, 2] for the main face: that with the most area, less twice its squared distance from the centre.

        Args:
            zoom: 2 takes only faces whose centres are in the middle half of each side.
        """
        pyramid = _Pyramid(image if image.mode == "RGB" else image.convert("RGB"))
        for scale in dict.fromkeys(min(1, side / max(image.size)) for side in SEARCHED_SIDES):
            if (face := self._search(pyramid, scale, zoom)) is not None:
                return self._set_upright(pyramid, face, FINE_CROPS).points
        return None

    def _search(self, pyramid: "_Pyramid", scale: float, zoom: float) -> Face | None:
        """Return the main face at one scale, from the picture as it is and, unless that face is clear, turned."""
        middle, faces = np.array(pyramid.size) / 2, list[Face]()
        for angles, enough in SEARCHED_ANGLES:
            for angle in angles:
                turn = cmath.rect(1, math.radians(angle))
                sides = np.array([[abs(turn.imag), abs(turn.real)], [abs(turn.real), abs(turn.imag)]]) @ pyramid.size
                height, width = np.maximum(1, (scale * sides).round()).astype(int).tolist()
                found = suppress_overlaps(self._detect(pyramid, middle - 0.5, turn / scale, (height, width)))
                inside = [face for face in found if (abs(face.centre - middle) <= middle / zoom).all()]
                if (face := _main_face(inside, middle)) is not None:
                    face = self._set_upright(pyramid, face, ROUGH_CROPS)
                    faces += [face] * (angle == 0 or face.score >= LEAST_TURNED_SCORE)
            if (best := _main_face(_drop_false_faces(faces), middle)) is not None and best.score >= enough:
                return best
        return None

    def _set_upright(self, pyramid: "_Pyramid", face: Face, crops: Sequence[Crop]) -> Face:
        """Align the face and find it again in each of these crops, until their mean no longer turns it."""
        for _ in range(MOST_PASSES):
            if not (found := [each for crop in crops if (each := self._find_again(pyramid, face, crop))]):
                break
            before, face = face, _average(found)
            if abs(math.degrees(cmath.phase(Similarity.fit(before.points, face.points).factor))) < SETTLED_DEGREES:
                break
        return face

    def _find_again(self, pyramid: "_Pyramid", face: Face, crop: Crop) -> Face | None:
        pose = Similarity.fit(LANDMARKS, face.points)
        centre, factor = pose.to_picture(FACE_CENTRE), pose.factor / crop.magnification
        found = self._detect(pyramid, centre, factor, (crop.side, crop.side), crop.flip, LEAST_SCORE / 2)
        near = [each for each in found if np.hypot(*(each.centre - centre)) < CROP_SIDE / 4 * abs(pose.factor)]
        return _average(near) if near else None

    def _detect(
        self,
        pyramid: "_Pyramid",
        centre: np.ndarray,
        factor: complex,
        size: tuple[int, int],
        flip: bool = False,
        least_score: float = LEAST_SCORE,
    ) -> list[Face]:
        """Return the detections in a crop about `centre`, as places in the picture. `flip` mirrors the crop."""
        crop = pyramid.crop(similarity := Similarity.about(centre, factor, size), size)
        faces = detect(self._session, ImageOps.mirror(crop) if flip else crop, least_score)
        for number, (score, middle, box, points) in enumerate(faces):
            places = np.vstack([middle, points])
            if flip:
                places = places[[0, 2, 1, 3, 5, 4]] * [-1, 1] + [size[1] - 1, 0]
            places = similarity.to_picture(places)
            # A square of the box's area, which is the same at any angle.
            faces[number] = Face(score, places[0], np.full(2, abs(factor) * box.prod() ** 0.5), places[1:])
        return faces

    @cached_property
    def _session(self) -> Any:
        return onnx_session(self.content, threads=1)  # Without threads of its own, it survives a fork.


def _average(faces: list[Face]) -> Face:
    """Return the mean of a face's better detections, weighted by score, with the highest score."""
    scores, *parts = map(np.array, zip(*faces, strict=True))
    return Face(float(scores.max()), *(np.average(part, 0, scores * (scores > scores.max() / 2)) for part in parts))


def _main_face(faces: list[Face], middle: np.ndarray) -> Face | None:
    return max(faces, key=lambda face: face.size.prod() - 2 * ((face.centre - middle) ** 2).sum(), default=None)


def _drop_false_faces(faces: list[Face]) -> list[Face]:
    """Keep each face at its likeliest angle. In a picture that proves to be turned, drop the faint faces too."""
    kept: list[Face] = []
    for face in sorted(faces, key=lambda face: -face.score):
        if all(np.hypot(*(face.centre - other.centre)) > min(*face.size, *other.size) / 2 for other in kept):
            kept.append(face)
    clear = [face for face in kept if face.score >= LEAST_TURNED_SCORE]
    is_turned = any(abs(cmath.phase(Similarity.fit(LANDMARKS, face.points).factor)) > math.pi / 3 for face in clear)
    return clear if is_turned else kept


class _Pyramid:
    """A picture and its reductions by whole factors, from which small crops of a large photo are quick to take."""

    def __init__(self, image: Image.Image) -> None:
        self.size, self._levels = image.size, {1: image}

    def crop(self, similarity: Similarity, size: tuple[int, int]) -> Image.Image:
        level = max(1, round(abs(similarity.factor)))
        if level not in self._levels:
            self._levels[level] = self._levels[1].reduce(level)
        origin = (similarity.origin + HALF_PIXEL) / level - HALF_PIXEL
        return Similarity(similarity.factor / level, origin).crop(self._levels[level], size)
