"""Selection of the embedding from a model that returns several outputs."""

from collections.abc import Mapping
from functools import partial
from typing import Any, cast

import torch
from torch import nn

from batchlab.errors import UserError, first_few


def pick_output(model: nn.Module, key: str | int | None) -> None:
    """Make `model` return only the output called `key`. A hook, unlike a wrapper, keeps the names of its weights."""
    model.register_forward_hook(partial(_select_output, key))


def _select_output(key: str | int | None, model: nn.Module, inputs: Any, output: Any) -> torch.Tensor:
    if isinstance(output, torch.Tensor):  # Inception, for one, has more outputs only while it trains.
        return output
    named = _name_outputs(output)
    is_position = isinstance(key, int) and -len(named) <= key < len(named)
    found = list(named.values())[cast(int, key)] if is_position else named.get(key)
    if isinstance(found, torch.Tensor) and found.ndim > 1 and all(side == 1 for side in found.shape[2:]):
        return found.flatten(1)
    shapes = {name: list(value.shape) for name, value in named.items() if isinstance(value, torch.Tensor)}
    described = first_few((f"{name} {shape}" for name, shape in shapes.items()), 8) or "no tensor"
    flat = [name for name, shape in shapes.items() if len(shape) == 2]
    example = min(flat, key=lambda name: "logit" in str(name), default=None)
    way_out = "Have it return one" if example is None else f"Name the embedding, such as model.output_key={example}"
    wrong = "" if key is None else f"model.output_key={key} is not a tensor of [items, dimensions]. "
    raise UserError(f"{wrong}{type(model).__name__} returns a {type(output).__name__} with {described}. {way_out}.")


def _name_outputs(output: Any) -> dict[Any, Any]:
    if isinstance(output, Mapping):
        return dict(output)
    if isinstance(output, tuple | list):
        return dict(zip(getattr(output, "_fields", range(len(output))), output, strict=True))
    return dict(getattr(output, "__dict__", {}))
