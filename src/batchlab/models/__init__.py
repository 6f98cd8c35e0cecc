"""Models: a batch of float items in, embeddings out. Images come in running from 0 to 1."""

from batchlab.models.convnet import ConvNet
from batchlab.models.mlp import MLP
from batchlab.models.resnet import ResNet18, ResNeXt50
from batchlab.models.small_resnet import SmallResNet
from batchlab.models.weights import load_weights

__all__ = ["MLP", "ConvNet", "ResNeXt50", "ResNet18", "SmallResNet", "load_weights"]
