"""Dividing a loss's per-class parameters among the ranks, and joining them again for a checkpoint."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from batchlab.compute.ranks import ALONE, Ranks
from batchlab.errors import UserError
from batchlab.samplers.ranks import rank_share


@dataclass(frozen=True)
class ClassShards:
    """The `names` of the loss's parameters of which each rank has only its own classes' rows."""

    names: Sequence[str] = ()
    num_classes: int = 0
    ranks: Ranks = ALONE

    @classmethod
    def divide(cls, loss: Any, num_classes: int, ranks: Ranks, loss_name: str | None) -> "ClassShards":
        """Let a loss that has `keep_only` drop the classes of the other ranks."""
        if ranks.size == 1 or not hasattr(loss, "keep_only"):
            return cls()
        if ranks.size > num_classes:
            raise UserError(f"loss={loss_name} divides {num_classes} classes among the ranks. Use fewer.")
        shapes = {name: parameter.shape for name, parameter in loss.named_parameters()}
        loss.keep_only(rank_share(num_classes, *ranks.place))
        return cls([name for name in shapes if loss.get_parameter(name).shape != shapes[name]], num_classes, ranks)

    def join(self, stored: Mapping[str, Any], loss: nn.Module, optimizer: Any) -> dict[str, Any]:
        """Return a checkpoint's contents with the rows of all classes, on the main rank. Every rank must call it."""
        return self._map_rows(lambda rows: self.ranks.join_on_main(rows, self.num_classes), stored, loss, optimizer)

    def split(self, stored: Mapping[str, Any], loss: nn.Module, optimizer: Any) -> dict[str, Any]:
        """Return a checkpoint's contents with only this rank's rows."""
        own = rank_share(self.num_classes, *self.ranks.place)
        return self._map_rows(lambda rows: rows[own.start : own.stop].clone(), stored, loss, optimizer)

    def _map_rows(
        self, change: Callable[[torch.Tensor], torch.Tensor], stored: Mapping[str, Any], loss: nn.Module, optimizer: Any
    ) -> dict[str, Any]:
        """Apply `change` to each divided parameter in a checkpoint's contents, and to the optimiser's moments of it."""
        if not self.names:
            return dict(stored)
        optimized = [id(parameter) for group in optimizer.param_groups for parameter in group["params"]]
        tensors, moments = dict(stored["loss"]), dict(stored["optimizer"]["state"])
        for name in self.names:
            parameter = loss.get_parameter(name)
            if (number := optimized.index(id(parameter))) in moments:
                moments[number] = {
                    key: change(value) if getattr(value, "ndim", None) == parameter.ndim else value
                    for key, value in moments[number].items()
                }
            tensors[name] = change(tensors[name])
        return {**stored, "loss": tensors, "optimizer": stored["optimizer"] | {"state": moments}}
