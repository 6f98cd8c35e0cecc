"""What training does for a loss whose class centres are sampled, or divided among the ranks."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch

from batchlab.compute.ranks import Ranks
from batchlab.losses.partial_fc import PartialFC

ROW_BY_ROW = (torch.optim.SGD, torch.optim.Adam, torch.optim.AdamW)
"""Their state has the parameter's shape and starts at 0, so some of its rows can take a step alone."""


@contextmanager
def only_sampled_centres(loss: torch.nn.Module, optimizer: torch.optim.Optimizer) -> Iterator[None]:
    """Inside the block the optimiser sees the sampled centres alone, so a step's cost does not grow with the rest."""
    if not isinstance(loss, PartialFC) or (gradient := loss.weight.grad) is None or not gradient.is_sparse:
        yield
        return
    weight, rows = loss.weight, gradient._indices()[0]  # None is there twice, and coalescing would copy them all.
    whole, state = weight.data, optimizer.state[weight]
    moments = {name: value for name, value in state.items() if _has_rows(value)}
    state.update({name: value.index_select(0, rows) for name, value in moments.items()})
    weight.grad, weight.data = None, whole.index_select(0, rows)
    weight.grad = gradient._values()
    try:
        yield
    finally:
        weight.grad, weight.data = None, whole.index_copy_(0, rows, weight.data)
        for name, value in state.items():
            if _has_rows(value):
                state[name] = (moments[name] if name in moments else torch.zeros_like(whole)).index_copy_(
                    0, rows, value
                )


def are_divided(loss: torch.nn.Module, ranks: Ranks) -> bool:
    return isinstance(loss, PartialFC) and ranks.size > 1


def with_centres(
    stored: Mapping[str, Any], change: Callable[[torch.Tensor], torch.Tensor], loss: Any, optimizer: Any
) -> dict[str, Any]:
    """A checkpoint's contents, with `change` made to the centres and to the optimiser's moments of them."""
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    number = next(number for number, parameter in enumerate(parameters) if parameter is loss.weight)
    state = dict(stored["optimizer"]["state"])
    if number in state:
        state[number] = {name: change(value) if _has_rows(value) else value for name, value in state[number].items()}
    centres = {**stored["loss"], "weight": change(stored["loss"]["weight"])}
    return {**stored, "loss": centres, "optimizer": stored["optimizer"] | {"state": state}}


def _has_rows(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.ndim == 2
