"""Running the parts of a batch through a BERT in one pass, end to end. Only attention takes them one by one."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from batchlab.models.cpu_layers import dropout as drop
from batchlab.models.sentence_files import first_position

PACKED_TYPES = ("bert", "roberta", "xlm-roberta", "camembert")
ATTENTION = "batchlab_packed"
LONG, TEXTS_AT_A_TIME = 64, 4
MULTIPLE = 64
"""A pass is padded to a multiple of this many tokens, since a CPU compiles and keeps a kernel for each size."""


def allow_packing(network: Any) -> bool:
    """Prepare a network for `run_packed`, or return False if it is of another kind. It still runs as before."""
    if network.config.model_type not in PACKED_TYPES or getattr(network.config, "is_decoder", False):
        return False
    from transformers import AttentionInterface, AttentionMaskInterface

    AttentionInterface.register(ATTENTION, _attend)
    AttentionMaskInterface.register(ATTENTION, AttentionMaskInterface()["sdpa"])
    network.set_attn_implementation(ATTENTION)
    return True


def run_packed(network: Any, ids: Sequence[torch.Tensor], masks: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """Return the last layer's [texts, tokens, width] for each part of [texts, tokens]."""
    sizes = [part.numel() for part in ids]
    filling = -sum(sizes) % MULTIPLE
    places = [torch.arange(part.shape[1], device=part.device).repeat(len(part)) for part in ids]
    tokens, positions = (
        F.pad(torch.cat([part.flatten() for part in each]), (0, filling))[None] for each in (ids, places)
    )
    positions = positions + first_position(network.config.model_type, network.config.pad_token_id)
    outputs = network(tokens, position_ids=positions, token_type_ids=torch.zeros_like(tokens), part_masks=masks)
    parts = outputs.last_hidden_state.squeeze(0).split([*sizes, filling])
    return [states.view(*part.shape, -1) for states, part in zip(parts, ids, strict=False)]


def _attend(
    module: Any, *arguments: Any, part_masks: Sequence[torch.Tensor] | None = None, **options: Any
) -> tuple[torch.Tensor, None]:
    """Attend within each text. Queries, keys and values are [1, heads, tokens, width]."""
    if part_masks is None:
        from transformers import AttentionInterface

        return AttentionInterface()["sdpa"](module, *arguments, **options)  # type: ignore[no-any-return]
    sizes = [mask.numel() for mask in part_masks]
    sizes.append(arguments[0].shape[2] - sum(sizes))
    queries, keys, values = (each.transpose(1, 2).squeeze(0).split(sizes) for each in arguments[:3])
    rate, scale, attended = options["dropout"], options["scaling"], []
    for mask, *flat in zip(part_masks, queries, keys, values, strict=False):
        query, key, value = (each.unflatten(0, mask.shape).transpose(1, 2) for each in flat)
        visible = mask[:, None, None] > 0
        if not (rate and query.is_cpu):
            mixed = F.scaled_dot_product_attention(query, key, value, visible, rate, scale=scale)
        elif mask.shape[1] <= LONG:
            mixed = _attend_with_dropout(query, key, value, visible, rate, scale)
        else:  # The weights of long texts would be most of the memory, so the backward pass computes them again.
            pieces = zip(*(each.split(TEXTS_AT_A_TIME) for each in (query, key, value, visible)), strict=True)
            mixed = torch.cat(
                [checkpoint(_attend_with_dropout, *each, rate, scale, use_reentrant=False) for each in pieces]
            )
        attended.append(mixed.transpose(1, 2).flatten(0, 1))
    return torch.cat([*attended, values[-1]])[None], None


def _attend_with_dropout(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, visible: torch.Tensor, rate: float, scale: float
) -> torch.Tensor:
    """Attend on a CPU, where torch has no fused kernel with dropout, and draws slowly."""
    with torch.autocast("cpu", enabled=False):
        weights = (query.float() * scale @ key.float().mT).masked_fill_(~visible, -torch.inf).softmax(dim=3)
        return (drop(weights, rate) @ value.float()).to(value.dtype)
