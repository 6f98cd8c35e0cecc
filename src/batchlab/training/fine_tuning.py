"""Training a model that has already learnt something, gently."""

from typing import Any

from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm

from batchlab.errors import UserError


def freeze_batch_norm(model: nn.Module) -> list[nn.Module]:
    """Stops the scales and shifts from learning. The loop keeps the layers that it returns in eval mode."""
    layers = [layer.requires_grad_(False) for layer in model.modules() if isinstance(layer, _BatchNorm)]
    if not layers:
        raise UserError(f"{type(model).__name__} has no batch norm to freeze. Use freeze_batch_norm=false.")
    return list(layers)


def slow_down_backbone(model: nn.Module, others: list[nn.Parameter], factor: float) -> list[dict[str, Any]]:
    """Two groups for an optimiser. The loop multiplies a group's rate by its `lr_factor`."""
    backbone = getattr(model, "backbone", None)
    if not isinstance(backbone, nn.Module):
        raise UserError(
            f"{type(model).__name__} has no submodule called backbone to slow down. "
            "Use model=timm, or backbone_lr_factor=1."
        )
    if factor == 0:
        backbone.requires_grad_(False)
    slow = set(backbone.parameters())
    fast = [parameter for parameter in (*model.parameters(), *others) if parameter not in slow]
    return [{"params": fast}, {"params": list(backbone.parameters()), "lr_factor": factor}]
