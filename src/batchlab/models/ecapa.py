"""ECAPA-TDNN (Desplanques et al., 2020), in batchlab's form and in those of WeSpeaker and SpeechBrain."""

import re
from collections.abc import Mapping
from functools import partial

import torch
from torch import nn

from batchlab.errors import UserError, whole_number
from batchlab.models.front_end import FrontEnd
from batchlab.models.log_mel import KaldiFbank, LogMel, Normalize, SpeechBrainFbank
from batchlab.models.speaker import (
    SpeakerModel,
    Tensors,
    mean_and_deviation,
    mean_and_sample_deviation,
    time_delay_layer,
)

RES2_GROUPS = 8
BOTTLENECK = 128
WESPEAKER_POOLED = 1536
DILATIONS = (2, 3, 4)


class _SERes2Block(nn.Module):
    """A Res2Net block with squeeze and excitation.

    SpeechBrain's variant pads by reflection, and passes its first group through unchanged instead of its last.
    """

    def __init__(self, width: int, dilation: int, speechbrain: bool) -> None:
        super().__init__()
        group, self._passed_on = width // RES2_GROUPS, 0 if speechbrain else RES2_GROUPS - 1
        self.first, self.last = time_delay_layer(width, width), time_delay_layer(width, width)
        self.groups = nn.ModuleList(
            time_delay_layer(group, group, 3, dilation, reflect=speechbrain) for _ in range(RES2_GROUPS - 1)
        )
        self.gains = nn.Sequential(nn.Linear(width, BOTTLENECK), nn.ReLU(), nn.Linear(BOTTLENECK, width), nn.Sigmoid())

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        parts = list(self.first(frames).chunk(RES2_GROUPS, dim=1))
        unchanged, done = parts.pop(self._passed_on), list[torch.Tensor]()
        for layer, part in zip(self.groups, parts, strict=True):  # Each group also sees the previous output.
            done.append(layer(part + done[-1] if done else part))
        done.insert(self._passed_on, unchanged)
        change = self.last(torch.cat(done, dim=1))
        return torch.addcmul(frames, change, self.gains(change.mean(dim=2))[:, :, None])


class _Ecapa(SpeakerModel):
    variance_floor = 1e-5

    def __init__(self, front_end: FrontEnd, embedding_dim: int, width: int, pooled: int, speechbrain: bool) -> None:
        super().__init__(front_end)
        if whole_number("width", width) % RES2_GROUPS:
            raise UserError(f"width={width} must be a multiple of {RES2_GROUPS}, such as width=512.")
        self.stem = time_delay_layer(front_end.filters.shape[1], width, 5, reflect=speechbrain)
        self.blocks = nn.ModuleList(_SERes2Block(width, dilation, speechbrain) for dilation in DILATIONS)
        self.mix = nn.Conv1d(3 * width, pooled, 1)
        self.mix_norm = nn.BatchNorm1d(pooled) if speechbrain else nn.Identity()
        # The attention's first layer in two parts, so that the clip's statistics need not be copied to every frame.
        self.local, self.context = nn.Conv1d(pooled, BOTTLENECK, 1), nn.Linear(2 * pooled, BOTTLENECK, bias=False)
        self.hidden_norm = nn.Sequential(nn.ReLU(), nn.BatchNorm1d(BOTTLENECK)) if speechbrain else nn.Identity()
        self.attention = nn.Conv1d(BOTTLENECK, pooled, 1)
        self.head = nn.Sequential(
            nn.BatchNorm1d(2 * pooled), nn.Linear(2 * pooled, whole_number("embedding_dim", embedding_dim))
        )

    def embed(self, bands: torch.Tensor) -> torch.Tensor:
        levels = [self.stem(bands)]
        for block in self.blocks:
            levels.append(block(levels[-1]))
        frames = self.mix_norm(self.mix(torch.cat(levels[1:], dim=1)).relu_())
        hidden = self.hidden_norm(self.local(frames) + self.context(self._pool_context(frames))[:, :, None])
        return self.head(mean_and_deviation(frames, self.attention(hidden.tanh()), self.variance_floor))

    def _pool_context(self, frames: torch.Tensor) -> torch.Tensor:
        return mean_and_deviation(frames, floor=self.variance_floor)

    def _rename_tensors(self, checkpoint: Tensors, layers: Mapping[str, str]) -> Tensors:
        """Rename a toolkit's tensors. `layers` maps the toolkit's layer names to ours."""
        renamed = {}
        for name, tensor in checkpoint.items():
            layer, _, part = name.rpartition(".")
            is_linear = re.search(r"gains|head\.1", own := layers.get(layer, ""))
            renamed[f"{own}.{part}" if own else name] = tensor.squeeze(2) if is_linear and tensor.ndim == 3 else tensor
        if "context.weight" not in renamed and (whole := renamed.get("local.weight")) is not None:
            local, *context = whole.chunk(3, dim=1)
            renamed |= {"local.weight": local, "context.weight": torch.cat(context, dim=1).flatten(1)}
        return renamed


class EcapaTDNN(_Ecapa):
    """ECAPA-TDNN speaker model with WeSpeaker's layer sizes, on voxceleb_trainer's log mel features."""

    def __init__(
        self, embedding_dim: int = 192, n_mels: int = 80, width: int = 512, normalize: Normalize = "mean"
    ) -> None:
        super().__init__(LogMel(n_mels, normalize), embedding_dim, width, min(3 * width, WESPEAKER_POOLED), False)


class WeSpeakerEcapaTDNN(_Ecapa):
    """WeSpeaker's ECAPA_TDNN_GLOB speaker model, on Kaldi's filter banks."""

    variance_floor = 1e-7

    def __init__(self, embedding_dim: int = 192, n_mels: int = 80, width: int = 512, dither: float = 1.0) -> None:
        super().__init__(KaldiFbank(n_mels, dither), embedding_dim, width, WESPEAKER_POOLED, False)

    def converted(self, checkpoint: Tensors) -> Tensors:
        delay = partial(_time_delay_names, "{}.conv", "{}.bn")
        layers = {"conv": "mix", "pool.linear1": "local", "pool.linear2": "attention", "bn": "head.0"}
        layers |= {"linear": "head.1"} | delay("layer1", "stem")
        for number in range(len(DILATIONS)):
            theirs, ours = f"layer{number + 2}.se_res2block", f"blocks.{number}"
            layers |= delay(f"{theirs}.0", f"{ours}.first") | delay(f"{theirs}.2", f"{ours}.last")
            layers |= {f"{theirs}.3.linear1": f"{ours}.gains.0", f"{theirs}.3.linear2": f"{ours}.gains.2"}
            for group in range(RES2_GROUPS - 1):
                names = f"{theirs}.1.convs.{{}}", f"{theirs}.1.bns.{{}}"
                layers |= _time_delay_names(*names, str(group), f"{ours}.groups.{group}")
        return self._rename_tensors(checkpoint, layers)

    def _pool_context(self, frames: torch.Tensor) -> torch.Tensor:
        return mean_and_sample_deviation(frames)


class SpeechBrainEcapaTDNN(_Ecapa):
    """ECAPA-TDNN speaker model of SpeechBrain's VoxCeleb recipe, whose `embedding_model.ckpt` it can load."""

    variance_floor = 1e-12

    def __init__(self, embedding_dim: int = 192, n_mels: int = 80, width: int = 1024) -> None:
        super().__init__(SpeechBrainFbank(n_mels), embedding_dim, width, 3 * width, True)

    def converted(self, checkpoint: Tensors) -> Tensors:
        delay = partial(_time_delay_names, "{}.conv.conv", "{}.norm.norm")
        layers = {"mfa.conv.conv": "mix", "mfa.norm.norm": "mix_norm", "asp.tdnn.conv.conv": "local"}
        layers |= {"asp.tdnn.norm.norm": "hidden_norm.1", "asp.conv.conv": "attention", "asp_bn.norm": "head.0"}
        layers |= {"fc.conv": "head.1"} | delay("blocks.0", "stem")
        for number in range(len(DILATIONS)):
            theirs, ours = f"blocks.{number + 1}", f"blocks.{number}"
            layers |= delay(f"{theirs}.tdnn1", f"{ours}.first") | delay(f"{theirs}.tdnn2", f"{ours}.last")
            layers |= {f"{theirs}.se_block.conv{n + 1}.conv": f"{ours}.gains.{2 * n}" for n in (0, 1)}
            for group in range(RES2_GROUPS - 1):
                layers |= delay(f"{theirs}.res2net_block.blocks.{group}", f"{ours}.groups.{group}")
        return self._rename_tensors(checkpoint, layers)


def _time_delay_names(convolution: str, norm: str, theirs: str, ours: str) -> dict[str, str]:
    return {convolution.format(theirs): f"{ours}.0", norm.format(theirs): f"{ours}.2"}
