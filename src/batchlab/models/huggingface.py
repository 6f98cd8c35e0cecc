"""Speech encoders and image backbones of the Hugging Face Hub, each with a head that gives embeddings."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import nn
from torch.nn import functional as F

from batchlab.errors import UserError, first_line, whole_number
from batchlab.models.front_end import FrontEnd
from batchlab.models.hub import SPEECH_ENCODERS, build_network, read_architecture, whisper_filters
from batchlab.models.shapes import colour_image_size
from batchlab.models.speaker import mean_and_deviation
from batchlab.speech import RATE, WINDOW

DEFAULT_NAMES = {1: "openai/whisper-tiny", 3: "facebook/dinov2-small"}
"""The model that `name=auto` picks, by the number of axes of an item."""
BOTTLENECK = 128
RGB = [0, 1, 2]


class HuggingFaceModel(nn.Module):
    """Speech encoder or image backbone from the Hugging Face Hub, with a head that gives embeddings.

    Audio gets a learned weighted sum of the layers, and attentive statistics pooling. Images get the backbone's own
    pooling. Inputs are normalised, and their channels ordered, as the model's own processor does.

    Args:
        name: The model's name on the Hub, or a folder.
        pretrained: Load the pretrained weights, which are downloaded once.
        embedding_dim: The length of an embedding. None leaves out the linear layer and its batch norm.
        layers: The number of a speech encoder's layers to keep. The first ones carry most about the speaker.
        architecture: The description that a finished run stores, so that it opens without the Hub.
    """

    modalities = ("audio", "images")

    def __init__(
        self,
        input_shape: Sequence[int] = (3, 224, 224),
        name: str = "auto",
        pretrained: bool = True,
        embedding_dim: int | None = 192,
        layers: int | None = None,
        architecture: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__()
        name = DEFAULT_NAMES.get(len(input_shape), name) if name == "auto" else name
        self.stored_options = {"architecture": (architecture := architecture or read_architecture(name))}
        config, preprocessing = architecture["config"], architecture["preprocessing"]
        for_audio = config["model_type"] in SPEECH_ENCODERS
        if for_audio != (len(input_shape) == 1) or preprocessing.get("sampling_rate", RATE) != RATE:
            raise UserError(
                f"name={name} is a {config['model_type']}, and does not take this data. For audio at 16 kHz use "
                f"{', '.join(SPEECH_ENCODERS)}, and for images a backbone: name=auto picks one."
            )
        if layers is not None and not for_audio:
            raise UserError(f"layers={layers} is for audio. Use layers=null.")
        network = build_network(name, _limit_layers(config, layers), pretrained)
        self.backbone: nn.Module
        if for_audio:
            self.backbone = (
                _WhisperBackbone(network)
                if config["model_type"] == "whisper"
                else _WaveformBackbone(network, preprocessing)
            )
            self.pool: nn.Module = _WeightedLayers(network.config.num_hidden_layers + 1, network.config.hidden_size)
        else:
            colour_image_size(input_shape)
            self.backbone, self.pool = _ImageBackbone(network, preprocessing), nn.Identity()
        self.head: nn.Module = nn.Identity()
        try:
            with torch.no_grad():
                features = self.eval()(torch.zeros(1, *input_shape)).shape[1]
        except (RuntimeError, TypeError, ValueError, AttributeError) as error:
            raise UserError(
                f"name={name} does not take items of the shape {list(input_shape)} ({first_line(error)}). "
                "Try dataset.image_size=224, or another model."
            ) from error
        if embedding_dim is not None:
            linear = nn.Linear(features, whole_number("embedding_dim", embedding_dim), bias=False)
            self.head = nn.Sequential(nn.BatchNorm1d(features), linear)
        self.train()

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return self.head(self.pool(self.backbone(inputs)))


def _limit_layers(config: Mapping[str, Any], layers: int | None) -> dict[str, Any]:
    key = "encoder_layers" if config["model_type"] == "whisper" else "num_hidden_layers"
    if layers is None:
        return dict(config)
    if whole_number("layers", layers) > config[key]:
        raise UserError(f"layers={layers} is more than the model has. Use layers={config[key]}, or fewer.")
    return {**config, key: layers} | ({"num_hidden_layers": layers} if "num_hidden_layers" in config else {})


class _WeightedLayers(nn.Module):
    """Pooling of each layer's [items, frames, channels] to [items, 2 * channels], with weights that start equal."""

    def __init__(self, layers: int, width: int) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.zeros(layers))
        self.attention = nn.Sequential(nn.Linear(width, BOTTLENECK), nn.Tanh(), nn.Linear(BOTTLENECK, width, False))
        nn.init.zeros_(self.attention.get_parameter("2.weight"))

    def forward(self, layers: Sequence[torch.Tensor]) -> torch.Tensor:
        # Each layer is normalised, as their scales differ a hundredfold.
        stacked = torch.stack([F.layer_norm(layer, layer.shape[2:]) for layer in layers])
        frames = (stacked * self.weights.softmax(dim=0)[:, None, None, None]).sum(dim=0)
        return mean_and_deviation(frames.transpose(1, 2), self.attention(frames).transpose(1, 2))


class _WaveformBackbone(nn.Module):
    """A backbone of the wav2vec 2.0 family. Its waveform convolutions stay frozen, as in its usual fine-tuning."""

    def __init__(self, network: Any, preprocessing: Mapping[str, Any]) -> None:
        super().__init__()
        network.feature_extractor._freeze_parameters()
        self.network, self._normalize = network, preprocessing.get("do_normalize", True)

    def forward(self, waves: torch.Tensor) -> Sequence[torch.Tensor]:
        if self._normalize:
            waves = (waves - waves.mean(dim=1, keepdim=True)) / (waves.var(1, False, keepdim=True) + 1e-7).sqrt()
        return self.network(waves, output_hidden_states=True).hidden_states


class _WhisperMel(FrontEnd):
    def _features(self, waves: torch.Tensor) -> torch.Tensor:
        bands = self._energies(waves)[:, :, :-1].clamp(min=1e-10).log10()
        return bands.maximum(bands.amax(dim=(1, 2), keepdim=True) - 8) / 4 + 1


class _WhisperBackbone(nn.Module):
    """Whisper's encoder, run without padding to 30 seconds. A longer clip is encoded in equal pieces."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.encoder = network.encoder
        self.encoder.embed_positions.requires_grad_(False)
        self.front_end = _WhisperMel(torch.hann_window(WINDOW), whisper_filters(network.config.num_mel_bins))

    def forward(self, waves: torch.Tensor) -> Sequence[torch.Tensor]:
        frames = F.gelu(self.encoder.conv2(F.gelu(self.encoder.conv1(self.front_end(waves))))).transpose(1, 2)
        if frames.shape[1] <= (most := self.encoder.max_source_positions):
            return self._layers(frames)
        pieces = map(self._layers, frames.tensor_split(-(-frames.shape[1] // most), dim=1))
        return [torch.cat(layer, dim=1) for layer in zip(*pieces, strict=True)]

    def _layers(self, frames: torch.Tensor) -> list[torch.Tensor]:
        layers = [frames + self.encoder.embed_positions.weight[: frames.shape[1]]]
        for layer in self.encoder.layers:
            layers.append(layer(layers[-1], None))
        return [*layers[:-1], self.encoder.layer_norm(layers[-1])]


class _ImageBackbone(nn.Module):
    mean: torch.Tensor
    std: torch.Tensor

    def __init__(self, network: Any, preprocessing: Mapping[str, Any]) -> None:
        super().__init__()
        self.network = getattr(network, "vision_model", network)  # CLIP also has a text model.
        if hasattr(getattr(self.network, "pooler", None), "dense"):
            self.network.pooler = None  # ViT's pooler is seldom trained, so the class token is used.
        resizes = "interpolate_pos_encoding" in inspect.signature(self.network.forward).parameters
        self._options = {"interpolate_pos_encoding": True} if resizes else {}
        self._order = list(preprocessing.get("channel_order", RGB))
        if (config := self.network.config).model_type == "vit_mae":
            config.mask_ratio = 0.0  # Even in eval mode, it would drop that share of the patches.
        for constant, neutral in (("mean", 0.0), ("std", 1.0)):
            value = preprocessing.get(f"image_{constant}") if preprocessing.get("do_normalize", True) else None
            values = torch.tensor(value or neutral).view(-1, 1, 1).expand(3, 1, 1)
            self.register_buffer(constant, values.clone(), persistent=False)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        images, options = images if self._order == RGB else images[:, self._order], dict[str, Any](self._options)
        if (config := self.network.config).model_type == "vit_mae":  # It sorts the patches by random `noise`.
            patches = (images.shape[2] // config.patch_size) * (images.shape[3] // config.patch_size)
            options["noise"] = torch.arange(patches, device=images.device).float().expand(images.shape[0], -1)
        outputs = self.network(pixel_values=(images - self.mean) / self.std, **options)
        pooled = getattr(outputs, "pooler_output", None)
        return outputs.last_hidden_state[:, 0] if pooled is None else pooled.flatten(1)
