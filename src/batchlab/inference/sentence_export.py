"""A text model as a folder that sentence-transformers loads."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import nn

from batchlab.data.modalities.text import Texts
from batchlab.errors import UserError
from batchlab.inference.loading import LoadedRun
from batchlab.models.sentence_files import POOLING_FLAGS
from batchlab.models.text import TextModel
from batchlab.models.tokenizer import TOKENIZER_FILE
from batchlab.models.weights import copy_weights
from batchlab.system.files import write_atomically
from batchlab.system.outputs import guard_outputs


def write_sentence_transformer(
    run: LoadedRun, out: Path, inputs: Iterable[Path], preprocessing: bool, force: bool
) -> None:
    """Write the folder. Its `encode` matches `embed`, and its `encode_query` matches `embed(queries=True)`."""
    if not isinstance(network := run.network, TextModel) or not isinstance(texts := run.modality, Texts):
        raise UserError("--format sentence-transformers is for model=text. Use --format onnx.")
    if preprocessing and run.card.inputs["transform"]:
        raise UserError(
            "The run's dataset.transform can't be part of that folder. To apply it yourself, add --no-preprocessing "
            "(in Python, preprocessing=False)."
        )
    if out.exists() and not out.is_dir():
        raise UserError(f"{out} is a file. Name a folder.")
    centre = None if run.card.reference is None else run.card.reference.centre
    files = {out / name: content for name, content in _files(network, texts, centre)}
    with guard_outputs("export", list(files), inputs, force):
        for path, content in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(
                path, content if isinstance(content, str | bytes) else json.dumps(content, indent=2) + "\n"
            )


def _files(network: TextModel, texts: Texts, centre: torch.Tensor | None) -> Iterator[tuple[str, Any]]:
    """Yield each file's name and contents, in the library's long-standing layout."""
    tokenizer, config = texts.tokens, network.backbone.config
    yield "config.json", json.loads(config.to_json_string()) | {"architectures": [type(network.backbone).__name__]}
    yield "model.safetensors", _weights(network.backbone)
    yield TOKENIZER_FILE, tokenizer.content
    yield (
        "tokenizer_config.json",
        {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "pad_token": tokenizer.pad_token,
            "model_max_length": tokenizer.max_length,
            "model_input_names": ["input_ids", "attention_mask"],
        }
        | tokenizer.special_tokens,
    )
    yield "sentence_bert_config.json", {"max_seq_length": tokenizer.max_length, "do_lower_case": False}
    own, asking = (tokenizer.prompts[each.role] for each in (texts, texts.for_queries()))
    prompts = {"query": asking, "document": own}
    yield (
        "config_sentence_transformers.json",
        {
            "prompts": prompts,
            "default_prompt_name": "document" if own else None,
            "similarity_fn_name": "cosine",
        },
    )
    flags = {flag: mode in network.pooling for mode, flag in POOLING_FLAGS.items()}
    in_order = list(network.pooling) == [mode for mode in POOLING_FLAGS if mode in network.pooling]
    pooling = flags if in_order else {"pooling_mode": list(network.pooling)}
    yield (
        "1_Pooling/config.json",
        {"word_embedding_dimension": config.hidden_size, "include_prompt": tokenizer.pools_prompt} | pooling,
    )

    kinds = ["Transformer", "Pooling"]
    for linear, activation in _dense_layers(network, centre):
        folder, sizes = f"{len(kinds)}_Dense", {"in_features": linear.in_features, "out_features": linear.out_features}
        yield (
            f"{folder}/config.json",
            sizes | {"bias": linear.bias is not None, "activation_function": f"torch.nn.{activation}"},
        )
        yield f"{folder}/model.safetensors", _weights(nn.ModuleDict({"linear": linear}))
        kinds.append("Dense")
    yield (
        "modules.json",
        [
            {
                "idx": place,
                "name": str(place),
                "path": f"{place}_{kind}" * bool(place),
                "type": f"sentence_transformers.models.{kind}",
            }
            for place, kind in enumerate([*kinds, "Normalize"])
        ],
    )


def _dense_layers(network: TextModel, centre: torch.Tensor | None) -> Iterator[tuple[Any, str]]:
    layers = list(network.dense)
    yield from zip(layers[::2], (type(activation).__name__ for activation in layers[1::2]), strict=True)
    yield from ((linear, "Identity") for linear in network.head)
    if centre is not None and centre.any():
        shift = nn.utils.skip_init(nn.Linear, len(centre), len(centre))
        shift.load_state_dict({"weight": torch.eye(len(centre)), "bias": -centre})
        yield shift, "Identity"


def _weights(module: nn.Module) -> bytes:
    return safetensors.torch.save(copy_weights(module), {"format": "pt"})
