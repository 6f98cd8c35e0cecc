"""Linear layers and dropout that are faster on a CPU, for transformers. Elsewhere they are torch's own."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F


def use_cpu_layers(model: nn.Module) -> None:
    """Replace the classes of a model's plain layers. Its weights and their names stay as they are."""
    for layer in model.modules():
        layer.__class__ = {nn.Linear: _Linear, nn.Dropout: _Dropout}.get(type(layer), type(layer))


def is_traced() -> bool:
    """Return True while a model is compiled or exported, where its work may not depend on its input's values."""
    return bool(torch.compiler.is_compiling() or torch.jit.is_tracing())  # type: ignore[attr-defined]


def dropout(inputs: torch.Tensor, p: float) -> torch.Tensor:
    """Apply dropout, drawing 16 bits for each value. torch draws them one at a time, which takes ten times as long."""
    if not (0 < p < 1 and inputs.is_cpu) or is_traced():
        return F.dropout(inputs, p)
    bits = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(inputs.numel() // 4 + 1).view(np.uint16)
    kept = torch.from_numpy((bits[: inputs.numel()] >= round(p * 2**16)).view(np.uint8)).view(inputs.shape)
    return inputs * kept.to(inputs.dtype).div_(1 - p)


class _Dropout(nn.Dropout):
    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return dropout(inputs, self.p) if self.training else inputs


class _Linear(nn.Linear):
    """A 1x1 convolution in fp32, since torch gives that to oneDNN, and MKL's products take twice as long on AMD."""

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        if not inputs.is_cpu or torch.is_autocast_enabled("cpu") or is_traced():
            return super().forward(inputs)
        picture = inputs.reshape(1, -1, 1, self.in_features).permute(0, 3, 1, 2)
        outputs = F.conv2d(picture, self.weight[:, :, None, None], self.bias)
        return outputs.permute(0, 2, 3, 1).reshape(*inputs.shape[:-1], self.out_features)
