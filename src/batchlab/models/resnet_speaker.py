"""WeSpeaker's ResNet34, the r-vector of Zeinali et al. (2019). Its layers have WeSpeaker's names."""

import torch
from torch import nn

from batchlab.errors import whole_number
from batchlab.models.log_mel import KaldiFbank
from batchlab.models.resnet import residual_stage
from batchlab.models.speaker import SpeakerModel, Tensors, keep_channels_last, mean_and_sample_deviation


class ResNet34Speaker(SpeakerModel):
    """WeSpeaker's ResNet34 speaker model, on Kaldi's filter banks, with statistics pooling over time."""

    def __init__(self, embedding_dim: int = 256, n_mels: int = 80, width: int = 32, dither: float = 1.0) -> None:
        super().__init__(KaldiFbank(n_mels, dither))
        self.conv1, self.bn1 = nn.Conv2d(1, whole_number("width", width), 3, 1, 1, bias=False), nn.BatchNorm2d(width)
        self.layer1, self.layer2 = residual_stage(width, width, 3, stride=1), residual_stage(width, 2 * width, 4)
        self.layer3, self.layer4 = residual_stage(2 * width, 4 * width, 6), residual_stage(4 * width, 8 * width, 3)
        self.seg_1 = nn.Linear(2 * 8 * width * -(-n_mels // 8), whole_number("embedding_dim", embedding_dim))

    def embed(self, bands: torch.Tensor) -> torch.Tensor:
        grid = self.bn1(self.conv1(bands[:, None])).relu_()
        for stage in (self.layer1, self.layer2, self.layer3, self.layer4):
            grid = stage(grid)
        return self.seg_1(mean_and_sample_deviation(keep_channels_last(grid).flatten(1, 2)))

    def converted(self, checkpoint: Tensors) -> Tensors:
        return {name.replace(".shortcut.", ".downsample."): tensor for name, tensor in checkpoint.items()}
