"""Text encoders of the Hugging Face Hub, pooled as their sentence-transformers files state."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import nn

from batchlab.errors import UserError, one_of, whole_number
from batchlab.models.cpu_layers import is_traced, use_cpu_layers
from batchlab.models.hub import build_network, find_file
from batchlab.models.packing import allow_packing, run_packed
from batchlab.models.sentence_files import ACTIVATIONS, POOLING_FLAGS, read_text_architecture
from batchlab.models.sub_batches import plan_passes
from batchlab.models.tokenizer import Tokenizer
from batchlab.system.tensors import read_tensors

DEFAULT_NAME = "sentence-transformers/all-MiniLM-L6-v2"


class TextModel(nn.Module):
    """Text encoder from the Hugging Face Hub or a folder. It takes token ids and their mask, padded on the right.

    The mask is 0 for padding, 1 for a token, and 2 for a token that is left out of the pooling. A batch is run in
    parts of similar length, so that little work goes into padding.

    Args:
        name: The model's name on the Hub, or a folder.
        pretrained: Load the pretrained weights, which are downloaded once.
        embedding_dim: The length of an embedding, from a new linear layer. None keeps the model's own.
        pooling: cls, max, mean, mean_sqrt_len_tokens, weightedmean or lasttoken. None is the model's own.
        max_length: The number of tokens after which a text is cut. None is the model's own.
        prompt: The words before every text. `query_prompt` and `document_prompt` replace it in a search.
        architecture: The description that a finished run stores, so that it opens without the Hub.
    """

    modalities = ("texts",)

    def __init__(
        self,
        name: str = DEFAULT_NAME,
        pretrained: bool = True,
        embedding_dim: int | None = None,
        pooling: str | None = None,
        max_length: int | None = None,
        prompt: str | None = None,
        query_prompt: str | None = None,
        document_prompt: str | None = None,
        architecture: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self._name = name = _expand(name)
        prompts = {"prompt": prompt, "query_prompt": query_prompt, "document_prompt": document_prompt}
        self._options = {"max_length": max_length, **prompts}
        self.stored_options = {"architecture": (architecture := architecture or read_text_architecture(name))}
        self.pooling: Sequence[str] = architecture["pooling"] if pooling is None else [pooling]
        for mode in self.pooling:
            one_of("pooling", mode, POOLING_FLAGS)
        config = architecture["config"]
        kind = (
            "AutoModelForTextEncoding"
            if config.get("is_encoder_decoder") or "t5" in config["model_type"]
            else "AutoModel"
        )
        self.backbone = build_network(name, config, pretrained, kind)
        use_cpu_layers(self.backbone)
        self._packs = allow_packing(self.backbone)
        if isinstance(pooler := getattr(self.backbone, "pooler", None), nn.Module):
            pooler.requires_grad_(False)  # It is unused, but other libraries miss its weights in an export.
        width = len(self.pooling) * self.backbone.config.hidden_size
        self.dense, self.head = nn.Sequential(), nn.Sequential()
        for layer in architecture["dense"]:
            if layer["in_features"] != width:
                raise UserError(f"The layers of name={name} need its own pooling. Use pooling=null.")
            self.dense += _dense_layer(name, layer, pretrained)
            width = layer["out_features"]
        if embedding_dim is not None:
            self.head.append(nn.Linear(width, whole_number("embedding_dim", embedding_dim), bias=False))
        self.train()

    def tokenizer(self) -> Tokenizer:
        """Return the tokenizer, with this model's prompts and length."""
        return Tokenizer.of(self._name, self.stored_options["architecture"], self._options)

    def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        if is_traced():
            return self.head(self.dense(self._encode([ids], [mask], packs=False)))
        passes = plan_passes(mask.count_nonzero(dim=1), self._packs, bounded=not self.training)
        pooled = []
        for parts in passes:
            own_ids, own_masks = ([whole[rows, :length] for rows, length in parts] for whole in (ids, mask))
            pooled.append(self._encode(own_ids, own_masks, self._packs))
        order = torch.cat([rows for parts in passes for rows, _ in parts]).argsort()
        return self.head(self.dense(torch.cat(pooled)[order]))

    def _encode(self, ids: list[torch.Tensor], masks: list[torch.Tensor], packs: bool) -> torch.Tensor:
        if packs:
            states = run_packed(self.backbone, ids, masks)
        else:
            states = [self.backbone(input_ids=ids[0], attention_mask=masks[0].clamp(max=1)).last_hidden_state]
        return torch.cat(
            [
                torch.cat([_pool(mode, tokens.float(), mask == 1) for mode in self.pooling], dim=1)
                for tokens, mask in zip(states, masks, strict=True)
            ]
        )


def read_tokenizer(section: Mapping[str, Any], saved: Path | None) -> Tokenizer:
    """Return the tokenizer of a config's `model` section, without building the model."""
    name = _expand(section.get("name", DEFAULT_NAME))
    return Tokenizer.of(name, section.get("architecture") or read_text_architecture(name), section, saved)


def _expand(name: str) -> str:
    return str(Path(name).expanduser()) if name.startswith("~") else name


def _pool(mode: str, tokens: torch.Tensor, counted: torch.Tensor) -> torch.Tensor:
    """Pool [texts, tokens, width] over the tokens that count."""
    if mode == "max":
        return tokens.masked_fill(~counted[..., None], -1e9).amax(dim=1)
    weights, places = counted.to(tokens.dtype), torch.ones_like(counted, dtype=tokens.dtype).cumsum(dim=1)
    if mode == "cls":
        weights = weights * (weights.cumsum(dim=1) == 1)
    elif mode == "lasttoken":
        weights = weights * (weights.cumsum(dim=1) == weights.sum(dim=1, keepdim=True))
    elif mode == "weightedmean":
        weights = weights * places
    total = weights.sum(dim=1, keepdim=True).clamp(min=1)
    return (tokens * weights[..., None]).sum(dim=1) / (total.sqrt() if mode == "mean_sqrt_len_tokens" else total)


def _dense_layer(name: str, layer: Mapping[str, Any], pretrained: bool) -> nn.Sequential:
    one_of("activation", layer["activation"], ACTIVATIONS)
    linear = nn.Linear(layer["in_features"], layer["out_features"], layer["bias"])
    if pretrained:
        files = (find_file(name, f"{layer['path']}/{file}") for file in ("model.safetensors", "pytorch_model.bin"))
        if (file := next(filter(None, files), None)) is None:
            raise UserError(f"name={name} has no weights in {layer['path']}. Name another model.")
        stored = read_tensors(file)
        linear.load_state_dict({key: torch.as_tensor(stored[f"linear.{key}"]) for key in linear.state_dict()})
    return nn.Sequential(linear, getattr(nn, layer["activation"])())
