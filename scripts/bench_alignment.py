"""Turn each of ORL's faces, and measure the tilt that alignment leaves and the time that it takes.

    python scripts/bench_alignment.py orl.zip [--detector yunet_n_dynamic.onnx]

A tilt is counted from the angle found in the unturned photo. Exits with 1 if one reaches 5 degrees.
"""

import cmath
import math
import sys
import time
import zipfile

import numpy as np
from measuring import arguments, print_machine, verdict
from PIL import Image, ImageOps

from batchlab.data.modalities.image.alignment import LANDMARKS, Similarity
from batchlab.data.modalities.image.detector import Detector

TURNS = (0, 15, 30, -30, 45, -45, 60, 90, 135, 180, 225, 270)


def find_angle(detector: Detector, photo: Image.Image) -> float:
    """The degrees by which a photo's face is turned anticlockwise, or NaN without a face."""
    if (points := detector.landmarks(photo)) is None:
        return math.nan
    return -math.degrees(cmath.phase(Similarity.fit(LANDMARKS, points).factor))


def main() -> bool:
    parser = arguments(__doc__)
    parser.add_argument("orl")
    parser.add_argument("--detector")
    given = parser.parse_args()
    print_machine()
    with zipfile.ZipFile(given.orl) as zipped:
        faces = (Image.open(zipped.open(name)) for name in zipped.namelist() if name.endswith(".pgm"))
        photos = [ImageOps.expand(face, (64, 54), "gray") for face in faces]
    detector, met = Detector.open(given.detector), []
    upright = np.array([find_angle(detector, photo) for photo in photos])
    for turn in TURNS:
        turned = [photo.rotate(turn, Image.Resampling.BILINEAR, fillcolor="gray") for photo in photos]
        start = time.perf_counter()
        angles = np.array([find_angle(detector, photo) for photo in turned])
        milliseconds = 1000 * (time.perf_counter() - start) / len(photos)
        tilts = abs((angles - turn - upright + 180) % 360 - 180)
        line = f"{turn:4} degrees: {milliseconds:4.1f} ms, a median tilt of {np.median(tilts):.1f}"
        met.append(verdict(f"{line}, and at most {tilts.max():.1f}", bool(tilts.max() < 5)))
    return all(met)


if __name__ == "__main__":
    sys.exit(not main())
