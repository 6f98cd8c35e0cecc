"""Reading what a text encoder's sentence-transformers files state: its pooling, its layers, prompts and length."""

import json
from pathlib import Path
from typing import Any

from batchlab.errors import UserError
from batchlab.models.hub import find_file, read_config, use_transformers

POOLING_FLAGS = {
    "cls": "pooling_mode_cls_token",
    "max": "pooling_mode_max_tokens",
    "mean": "pooling_mode_mean_tokens",
    "mean_sqrt_len_tokens": "pooling_mode_mean_sqrt_len_tokens",
    "weightedmean": "pooling_mode_weightedmean_tokens",
    "lasttoken": "pooling_mode_lasttoken",
}
"""The key that turns each mode on in a pooling config, in the order in which several modes are joined."""
ACTIVATIONS = ("Identity", "Tanh", "ReLU", "GELU", "Sigmoid")
POSITIONS_AFTER_PADDING = ("roberta", "xlm-roberta", "camembert", "mpnet")
USUAL_LENGTH = 512


def read_text_architecture(name: str) -> dict[str, Any]:
    """Return all that is needed, beside the weights and tokenizer.json, to build a text encoder without the Hub.

    A model without those files gets the mean of its tokens or, if it only looks back, its last token.
    """
    config, modules = read_config(name), _read_json(name, "modules.json") or []
    try:
        layers = _read_layers(name, config, modules)
        length = _read_json(name, "sentence_bert_config.json") or {}
        prompts = _read_prompts(_read_json(name, "config_sentence_transformers.json") or {})
    except (KeyError, TypeError, AttributeError) as error:
        raise UserError(
            f"The sentence-transformers files of name={name} are faulty ({error!r}). Save it again."
        ) from error
    with use_transformers(name) as transformers:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    limit = tokenizer.model_max_length if tokenizer.model_max_length < 10**9 else USUAL_LENGTH
    return layers | {
        "config": config,
        "max_length": min(length.get("max_seq_length") or limit, most_tokens(config)),
        "lowercase": bool(length.get("do_lower_case")),
        "pad_token": tokenizer.pad_token or tokenizer.eos_token,
        "prompts": prompts,
    }


def most_tokens(config: dict[str, Any]) -> int:
    """Return the length of the longest text that a network has positions for."""
    positions = config.get("max_position_embeddings") or config.get("n_positions") or 0
    return positions - first_position(config["model_type"], config.get("pad_token_id")) if positions > 0 else 10**9


def first_position(model_type: str, pad_id: int | None) -> int:
    return (pad_id or 0) + 1 if model_type in POSITIONS_AFTER_PADDING else 0


def _read_layers(name: str, config: dict[str, Any], modules: list[dict[str, Any]]) -> dict[str, Any]:
    kinds = [module["type"].rpartition(".")[2] for module in modules]
    if not modules:
        looks_back = any(each.endswith("ForCausalLM") for each in config.get("architectures") or ())
        return {"pooling": ["lasttoken" if looks_back else "mean"], "pools_prompt": True, "dense": []}
    dense = modules[2 : len(modules) - (kinds[-1] == "Normalize")]
    if kinds[:2] != ["Transformer", "Pooling"] or modules[0]["path"] or kinds[2:].count("Dense") < len(dense):
        raise UserError(
            f"name={name} is made of {', '.join(kinds)}. Name a model of a Transformer, Pooling and any Dense layers."
        )
    pooling = _read_json(name, f"{modules[1]['path']}/config.json")
    modes = pooling.get("pooling_mode") or [mode for mode, flag in POOLING_FLAGS.items() if pooling.get(flag)]
    return {
        "pooling": [modes] if isinstance(modes, str) else list(modes) or ["mean"],
        "pools_prompt": pooling.get("include_prompt", True),
        "dense": [_read_dense(name, module["path"]) for module in dense],
    }


def _read_dense(name: str, path: str) -> dict[str, Any]:
    layer = _read_json(name, f"{path}/config.json")
    activation = layer.get("activation_function", "Tanh").rpartition(".")[2]
    if activation not in ACTIVATIONS or layer.get("use_residual"):
        raise UserError(f"{path} of name={name} has a residual, or {activation}, which batchlab lacks. Name another.")
    sizes = {key: layer[key] for key in ("in_features", "out_features")}
    return sizes | {"bias": layer.get("bias", True), "activation": activation, "path": path}


def _read_prompts(settings: dict[str, Any]) -> dict[str, str]:
    prompts = settings.get("prompts") or {}
    plain = prompts.get(settings.get("default_prompt_name"), "")
    document = next((prompts[key] for key in ("document", "passage", "corpus") if key in prompts), plain)
    return {"text": plain, "query": prompts.get("query", plain), "document": document}


def _read_json(name: str, file: str) -> Any:
    path: Path | None = find_file(name, file)
    try:
        return path and json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(f"{path} is not valid JSON ({error}). Get the model again.") from error
