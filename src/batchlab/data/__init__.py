"""Finding items, splitting, decoding, caching, augmenting and loading."""

from batchlab.data.audio_augment import AudioAugment
from batchlab.data.audio_presets import speechocean762, voxceleb
from batchlab.data.augment import ImageAugment, NoAugment
from batchlab.data.folder import audio_folder, image_folder
from batchlab.data.glyphs import synthetic_glyphs
from batchlab.data.loader import seed_worker
from batchlab.data.presets import omniglot, orl
from batchlab.data.tensors import in_memory, tensor_file

__all__ = [
    "AudioAugment",
    "ImageAugment",
    "NoAugment",
    "audio_folder",
    "image_folder",
    "in_memory",
    "omniglot",
    "orl",
    "seed_worker",
    "speechocean762",
    "synthetic_glyphs",
    "tensor_file",
    "voxceleb",
]
