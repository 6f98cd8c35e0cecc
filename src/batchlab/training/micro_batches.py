"""Gradient caching (Gao et al., 2021): the loss sees the whole batch, and the model a chunk of it at a time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from torch import nn


@contextmanager
def in_micro_batches(
    model: nn.Module,
    embed: Callable[..., torch.Tensor],
    inputs: Sequence[torch.Tensor],
    count: int,
    reseed: Callable[..., None],
    unsynchronised: Callable[[], AbstractContextManager[Any]] = nullcontext,
) -> Iterator[torch.Tensor]:
    """Yield the batch's embeddings, made without a graph in `count` chunks.

    Once the block has given them their gradients, each chunk is embedded again with a graph and backpropagated.

    Args:
        embed: The model's training pass.
        reseed: Called with a chunk's number before each of its passes, so that dropout is the same in both, and with
            none before the block, so that the loss draws what it would have.
        unsynchronised: Keeps gradients from being exchanged with other ranks, which waits for the last chunk.
    """
    chunks = list(zip(*(whole.tensor_split(count) for whole in inputs), strict=True))
    buffers, embedded = [buffer.clone() for buffer in model.buffers()], []
    with torch.no_grad():
        for number, chunk in enumerate(chunks):
            reseed(number)
            embedded.append(embed(*chunk))
        for buffer, before in zip(model.buffers(), buffers, strict=True):  # Or batch norm would count each chunk twice.
            buffer.copy_(before)
    reseed()
    yield (embeddings := torch.cat(embedded).requires_grad_())
    if embeddings.grad is not None:
        for number, gradient in enumerate(embeddings.grad.tensor_split(count)):
            reseed(number)
            with unsynchronised() if number < count - 1 else nullcontext():
                embed(*chunks[number]).backward(gradient)
