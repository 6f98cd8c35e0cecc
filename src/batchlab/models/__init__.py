"""Embedding models, which map a batch of float inputs to embeddings.

Images have values from 0 to 1, and waveforms are at 16 kHz with values from -1 to 1. Texts are token ids with a
mask. `input_shape` is the shape of one item: (channels, height, width) for an image. `embedding_dim` is the length of
an embedding.
"""

from batchlab.models.adapter import Adapter
from batchlab.models.convnet import ConvNet
from batchlab.models.ecapa import EcapaTDNN, SpeechBrainEcapaTDNN, WeSpeakerEcapaTDNN
from batchlab.models.huggingface import HuggingFaceModel
from batchlab.models.iresnet import IResNet
from batchlab.models.mlp import MLP
from batchlab.models.mobilefacenet import MobileFaceNet
from batchlab.models.onnx_model import OnnxModel
from batchlab.models.resnet import ResNet18, ResNeXt50, SmallResNet
from batchlab.models.resnet_se import ResNetSE34L, ResNetSE34V2
from batchlab.models.resnet_speaker import ResNet34Speaker
from batchlab.models.strided_net import StridedNet
from batchlab.models.tdnn import SmallTDNN
from batchlab.models.text import TextModel
from batchlab.models.timm_backbone import TimmModel
from batchlab.models.weights import load_weights

__all__ = [
    "MLP",
    "Adapter",
    "ConvNet",
    "EcapaTDNN",
    "HuggingFaceModel",
    "IResNet",
    "MobileFaceNet",
    "OnnxModel",
    "ResNeXt50",
    "ResNet18",
    "ResNet34Speaker",
    "ResNetSE34L",
    "ResNetSE34V2",
    "SmallResNet",
    "SmallTDNN",
    "SpeechBrainEcapaTDNN",
    "StridedNet",
    "TextModel",
    "TimmModel",
    "WeSpeakerEcapaTDNN",
    "load_weights",
]
