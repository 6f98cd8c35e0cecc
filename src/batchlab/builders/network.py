"""Building a network from the `model` section, for a run and for a trained model alike."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import nn

from batchlab.config.components import Component
from batchlab.errors import UserError
from batchlab.models.adapter import Adapter
from batchlab.models.outputs import pick_output
from batchlab.runs.environment import reveal


def build_network(
    section: Mapping[str, Any], choice: str | None, input_shape: Sequence[int], download: bool
) -> nn.Module:
    """Build the network of a `model` section. Pretrained weights are fetched only if `download` is True."""
    component, key = Component.of("model", reveal(section), choice), section.get("output_key")
    if component.target is Adapter and (given := _backbone_section(section)) is not None:
        if given.get("_target_") == "batchlab.models.OnnxModel":
            raise UserError("An ONNX model can't be a backbone. Embed your data with it, and adapt those vectors.")
        backbone = build_network(given | {"output_key": key}, choice, input_shape, download)
        options = component.options | {"backbone": backbone}
        adapter = replace(component, options=options).build(input_shape=tuple(input_shape))
        adapter.stored_options = {"backbone": given | getattr(backbone, "stored_options", {})}
        return adapter
    network = (component if download else component.without_download()).build(input_shape=tuple(input_shape))
    if not type(network).__module__.startswith("batchlab."):
        pick_output(network, key)
    elif key is not None:
        raise UserError(f"model.output_key={key} is for a model of your own. Use model.output_key=null.")
    return network


def _backbone_section(section: Mapping[str, Any]) -> dict[str, Any] | None:
    if (given := section.get("backbone")) is None or isinstance(given, Mapping):
        return None if given is None else dict(given)
    name = str(given)
    if Path(name, "model.json").is_file():
        raise UserError(f"model.backbone={name} is a run. Use model.weights={name} in its place.")
    of_timm = name.startswith(("timm/", "hf-hub:")) or not ("/" in name or Path(name).is_dir())
    target = "TimmModel" if of_timm else "HuggingFaceModel"
    return {"_target_": f"batchlab.models.{target}", "name": name, "pretrained": True, "embedding_dim": None}
