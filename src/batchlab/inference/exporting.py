"""A model as ONNX, which is kept only if onnxruntime computes what torch does."""

import copy
import io
import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F
from torch.torch_version import TorchVersion

from batchlab.errors import UserError, first_line
from batchlab.evaluation.views import embed_views
from batchlab.inference.card import ModelCard
from batchlab.models.front_end import FrontEnd
from batchlab.models.onnx_model import OnnxModel
from batchlab.speech import FEWEST_FRAMES, RATE, samples_in
from batchlab.system.files import write_atomically
from batchlab.system.onnx import onnx_session, require_onnx

TOLERANCE = 1e-3
"""On any coordinate of an embedding of length 1."""
OPSET = 18


class _Exported(nn.Module):
    """From a batch of floats to what `embed` gives."""

    centre: torch.Tensor

    def __init__(self, network: nn.Module, card: ModelCard) -> None:
        super().__init__()
        self.network, self.flip = copy.deepcopy(network).cpu(), card.evaluation.flip
        media = card.inputs.media
        self.orientations = media.orientations if media and card.evaluation.all_orientations else ()
        self.register_buffer("centre", torch.zeros(1) if card.reference is None else card.reference.centre)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return F.normalize(embed_views(self.network, inputs, self.flip, self.orientations) - self.centre)


def export_onnx(network: nn.Module, card: ModelCard, path: Path, preprocessing: bool) -> float:
    """Returns the largest difference between the two."""
    require_onnx("Exporting", "onnx", "onnxscript", "onnxruntime")
    if isinstance(network, OnnxModel):
        raise UserError("This run's model is an ONNX file already. Use the one that its model.weights names.")
    if preprocessing and (lacking := [key for key, value in _left_to_the_user(card).items() if value]):
        raise UserError(
            f"The run's {' and '.join(lacking)} can't be part of an ONNX graph, which would then give other "
            "embeddings than the run. Use batchlab.load in its place. Or, to apply that yourself around the graph, add "
            "--no-preprocessing (in Python, preprocessing=False)."
        )
    module, (traced, *checked) = _Exported(network, card).eval(), _examples(card)
    with torch.no_grad():
        expected = [module(batch).numpy() for batch in checked]
    for layer in module.modules():
        if isinstance(layer, FrontEnd):
            layer.use_convolution()
    try:
        with _quietly():
            content = _exported(module, traced, card)
            found = _run(content, checked)
    except Exception as error:  # The tracer, the translator and the runtime have many errors of their own.
        cause = first_line(error.__cause__ or error)
        raise UserError(
            f"{type(network).__name__} can't be exported ({cause}). It must use operations that ONNX has, "
            "and not branch on the size or the values of its input."
        ) from error
    difference = max(
        float(np.abs(a - b).max()) if a.shape == b.shape else np.inf for a, b in zip(found, expected, strict=True)
    )
    if not all(np.isfinite(batch).all() for batch in found) or not difference <= TOLERANCE:
        raise UserError(
            f"onnxruntime's embeddings differ from torch's by {difference:.2g}, so nothing was written. "
            "The model must compute the same for every size of input, and draw nothing at random."
        )
    write_atomically(path, content)
    return difference


def _left_to_the_user(card: ModelCard) -> dict[str, Any]:
    inputs = card.inputs
    return {"dataset.transform": inputs.transform, "dataset.vad": inputs.vad, "evaluation.crops": card.evaluation.crops}


def _examples(card: ModelCard) -> list[torch.Tensor]:
    """One batch to trace, and others of other sizes to check."""
    generator = torch.Generator().manual_seed(0)
    if card.inputs.kind == "audio":
        sizes = (2, RATE), (1, samples_in(FEWEST_FRAMES)), (3, 3 * RATE + 123)
        return [0.1 * torch.randn(size, generator=generator) for size in sizes]
    return [torch.rand(count, *card.inputs.shape, generator=generator) for count in (2, 1, 5)]


def _exported(module: nn.Module, example: torch.Tensor, card: ModelCard) -> bytes:
    axes = {0: "batch", 1: "samples"} if card.inputs.kind == "audio" else {0: "batch"}
    model = _graph(module, example, axes)
    for axis, name in axes.items():
        model.graph.input[0].type.tensor_type.shape.dim[axis].dim_param = name
    model.graph.output[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    del model.graph.value_info[:]  # They know those axes by the tracer's names.
    _remove_traces(model)
    transform = card.inputs.transform and {"_target_": card.inputs.transform["_target_"]}  # Options may be paths.
    scoring = {name: getattr(card.evaluation, name) for name in ("crops", "crop_frames", "as_norm")}
    for key, value in {"inputs": card.inputs.stored | {"transform": transform}, "scoring": scoring}.items():
        model.metadata_props.add(key=f"batchlab.{key}", value=json.dumps(value))
    return bytes(model.SerializeToString())


def _remove_traces(message: Any) -> None:
    """The exporter notes stack traces, with this machine's paths, on nodes of any depth."""
    for field, value in message.ListFields():
        if field.name in ("metadata_props", "doc_string"):
            message.ClearField(field.name)
        elif field.message_type is not None:
            for inner in [value] if hasattr(value, "ListFields") else value:
                _remove_traces(inner)


def _graph(module: nn.Module, example: torch.Tensor, axes: dict[int, str]) -> Any:
    import onnx

    export = partial(torch.onnx.export, input_names=["inputs"], output_names=["embeddings"], opset_version=OPSET)
    if TorchVersion(torch.__version__) >= "2.9":
        free = [dict.fromkeys(axes, torch.export.Dim.AUTO)]
        program: Any = export(module, (example,), dynamic_shapes=free, dynamo=True, verbose=False)
        return program.model_proto
    file: Any = io.BytesIO()  # Before that version, only the older exporter copes with free sizes.
    export(module, (example,), file, dynamic_axes={"inputs": axes, "embeddings": {0: "batch"}}, dynamo=False)
    return onnx.load_from_string(file.getvalue())


def _run(content: bytes, batches: list[torch.Tensor]) -> list[np.ndarray]:
    session = onnx_session(content)
    return [session.run(None, {"inputs": batch.numpy()})[0] for batch in batches]


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter remarks on much that is no concern of its user's."""
    before = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(before)
