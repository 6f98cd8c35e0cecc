"""Finding items, splitting, decoding, caching, augmenting and loading."""

from batchlab.data.audio_augment import AudioAugment
from batchlab.data.audio_presets import speechocean762, voxceleb
from batchlab.data.augment import ImageAugment, NoAugment
from batchlab.data.face_presets import lfw, orl, vggface2
from batchlab.data.folder import audio_folder, image_folder
from batchlab.data.glyphs import synthetic_glyphs
from batchlab.data.loader import seed_worker
from batchlab.data.presets import cub, omniglot, sop
from batchlab.data.tables import table
from batchlab.data.tensors import in_memory, tensor_file

__all__ = [
    "AudioAugment",
    "ImageAugment",
    "NoAugment",
    "audio_folder",
    "cub",
    "image_folder",
    "in_memory",
    "lfw",
    "omniglot",
    "orl",
    "seed_worker",
    "sop",
    "speechocean762",
    "synthetic_glyphs",
    "table",
    "tensor_file",
    "vggface2",
    "voxceleb",
]
