"""Fine-tuning a pretrained model: frozen batch norm, and a lower rate for the backbone."""

from typing import Any

from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm

from batchlab.errors import UserError


def freeze_batch_norm(model: nn.Module) -> list[nn.Module]:
    """Stop batch norm's scales and shifts from learning, and return its layers, which must stay in eval mode."""
    layers = [layer.requires_grad_(False) for layer in model.modules() if isinstance(layer, _BatchNorm)]
    if not layers:
        raise UserError(f"{type(model).__name__} has no batch norm to freeze. Use freeze_batch_norm=false.")
    return list(layers)


def parameter_groups(model: nn.Module, loss: nn.Module, backbone_lr_factor: float) -> list[Any]:
    """Return an optimiser's `params`. The trainer multiplies a group's rate by its `lr_factor`."""
    parameters = [*model.parameters(), *loss.parameters()]
    if backbone_lr_factor == 1:
        return parameters
    backbone = getattr(model, "backbone", None)
    if not isinstance(backbone, nn.Module):
        raise UserError(
            f"{type(model).__name__} has no submodule called backbone to slow down. "
            "Use model=timm, or backbone_lr_factor=1."
        )
    if backbone_lr_factor == 0:
        backbone.requires_grad_(False)
    if not any(parameter.requires_grad for parameter in parameters):
        raise UserError("backbone_lr_factor=0 leaves nothing to train. Add a layer with model.embedding_dim=128.")
    slow = set(backbone.parameters())
    fast = [parameter for parameter in parameters if parameter not in slow]
    return [{"params": fast}, {"params": list(backbone.parameters()), "lr_factor": backbone_lr_factor}]
