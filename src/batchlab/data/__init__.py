"""Finding items, splitting, decoding, caching, augmenting and loading."""

from batchlab.data.augment import NoAugment
from batchlab.data.datasets.beir import beir
from batchlab.data.datasets.face_presets import lfw, orl, vggface2
from batchlab.data.datasets.folders import audio_folder, image_folder
from batchlab.data.datasets.glyphs import synthetic_glyphs
from batchlab.data.datasets.huggingface import huggingface
from batchlab.data.datasets.packed import recordio, shards
from batchlab.data.datasets.pairs import pairs
from batchlab.data.datasets.retrieval_presets import cub, omniglot, sop
from batchlab.data.datasets.speech_presets import speechocean762, voxceleb
from batchlab.data.datasets.tables import table
from batchlab.data.datasets.tensors import in_memory, tensor_file
from batchlab.data.loader import seed_worker
from batchlab.data.modalities.audio.augment import AudioAugment
from batchlab.data.modalities.image.augment import ImageAugment
from batchlab.data.modality import Modality, register_modality

__all__ = [
    "AudioAugment",
    "ImageAugment",
    "Modality",
    "NoAugment",
    "audio_folder",
    "beir",
    "cub",
    "huggingface",
    "image_folder",
    "in_memory",
    "lfw",
    "omniglot",
    "orl",
    "pairs",
    "recordio",
    "register_modality",
    "seed_worker",
    "shards",
    "sop",
    "speechocean762",
    "synthetic_glyphs",
    "table",
    "tensor_file",
    "vggface2",
    "voxceleb",
]
