"""Face alignment for any dataset of images, with the detector downloaded on first use."""

from pathlib import Path

from batchlab.data.cache.downloads import download
from batchlab.data.modalities.image.alignment import AlignedFaces
from batchlab.data.modalities.image.detector import Detector
from batchlab.data.modalities.image.modality import Images
from batchlab.data.source import Kind
from batchlab.errors import UserError

DETECTOR_URL = (
    "https://raw.githubusercontent.com/ShiqiYu/libfacedetection.train/0047ac24afb1a50a0c6105001c89d1b5b805dbf1"
    "/onnx/yunet_n_dynamic.onnx"
)
DETECTOR_SHA256 = "104ee26c71d5c270ce79a6b3dced91c91013260d29a6bf18f9296c5b8c4c2b12"


def with_alignment(kind: Kind | None, detector: str | Path | None) -> AlignedFaces:
    if not isinstance(kind, Images):
        raise UserError("Only image files can be aligned. Use dataset.align=false.")
    if detector is None:
        detector = download(DETECTOR_URL, DETECTOR_SHA256, "name it with dataset.detector=FILE")
    return AlignedFaces(kind, Detector(Path(detector).expanduser().absolute()))
