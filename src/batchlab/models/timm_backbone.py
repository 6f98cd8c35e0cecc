"""A wrapper for the image models of timm, which is imported only here."""

from collections.abc import Sequence
from typing import Any, Literal

import torch
from torch import nn

from batchlab.errors import UserError, closest, first_line, install_hint, whole_number
from batchlab.models.shapes import colour_image_size


class TimmModel(nn.Module):
    """Image backbone from timm, followed by a linear layer and batch norm.

    Images are normalised as the backbone's weights expect.

    Args:
        name: The model's name in timm (`resnet18.a1_in1k`) or on the Hugging Face Hub (`timm/resnet18.a1_in1k`).
        pretrained: Load the pretrained weights, which are downloaded once.
        embedding_dim: The length of an embedding. None leaves out the linear layer and the batch norm.
        stages: The number of stages to keep, as timm's `features_only` counts them. A ResNet has 5.
        pool: `flatten` keeps the position of each feature, which suits images that are all framed alike.
    """

    mean: torch.Tensor
    std: torch.Tensor

    def __init__(
        self,
        input_shape: Sequence[int] = (3, 224, 224),
        name: str = "resnet18.a1_in1k",
        pretrained: bool = True,
        embedding_dim: int | None = 128,
        stages: int | None = None,
        pool: Literal["default", "flatten"] = "default",
    ) -> None:
        super().__init__()
        height, width = colour_image_size(input_shape)
        self.backbone = _create_backbone(name.removeprefix("timm/"), pretrained, (height, width), stages)
        self._staged, self._flatten = stages is not None, pool == "flatten"
        for constant in ("mean", "std"):
            values = torch.tensor(self.backbone.pretrained_cfg[constant]).view(-1, 1, 1)
            self.register_buffer(constant, values.expand(3, 1, 1).clone(), persistent=False)
        try:
            with torch.no_grad():
                features = self.eval()._features(torch.zeros(1, *input_shape)).shape[1]
        except (AssertionError, RuntimeError) as error:
            side = self.backbone.pretrained_cfg["input_size"][-1]
            raise UserError(
                f"{name} does not take images of {height}x{width} ({error}). Try dataset.image_size={side}."
            ) from error
        self.head: nn.Module = nn.Identity()
        if embedding_dim is not None:
            # Features after a ReLU share a large mean, so without the norm all embeddings start out alike.
            linear = nn.Linear(features, whole_number("embedding_dim", embedding_dim), bias=False)
            self.head = nn.Sequential(linear, nn.BatchNorm1d(embedding_dim))
        self.train()

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.head(self._features(images))

    def _features(self, images: torch.Tensor) -> torch.Tensor:
        images = (images - self.mean) / self.std
        if not self._staged:
            return self.backbone.forward_features(images).flatten(1) if self._flatten else self.backbone(images)
        grid = self.backbone(images)[0]
        if self._flatten:
            return grid.flatten(1)
        return grid.mean(dim=(1, 2) if getattr(self.backbone, "output_fmt", None) == "NHWC" else (2, 3))


def _create_backbone(name: str, pretrained: bool, size: tuple[int, int], stages: int | None) -> Any:
    try:
        import timm
    except ImportError as error:
        raise UserError(f"This model needs timm. {install_hint('timm')}") from error
    if ":" not in name and not timm.is_model(name):
        example = closest(name, timm.list_models()) or "resnet18.a1_in1k"
        raise UserError(f"name={name} is not a model of timm {timm.__version__}. Try name={example}.")
    options: dict[str, Any] = {"num_classes": 0}
    if stages is not None:
        options = {"features_only": True, "out_indices": [whole_number("stages", stages) - 1]}
    try:
        try:  # Transformers are built for one size, and the others know no such argument.
            return timm.create_model(name, pretrained, img_size=size, **options)
        except TypeError:
            return timm.create_model(name, pretrained, **options)
    except Exception as error:  # The Hub's client, its HTTP library and each architecture have errors of their own.
        cause = first_line(error)
        if stages is not None and isinstance(error, IndexError | AssertionError):
            raise UserError(f"{name} can't be cut to stages={stages} ({cause}). Use fewer, or stages=null.") from error
        way_out = "Check the name and the network, or use pretrained=false." if pretrained else "Check the name."
        raise UserError(f"timm could not make name={name} ({cause}). {way_out}") from error
