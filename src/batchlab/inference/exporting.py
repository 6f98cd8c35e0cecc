"""A model as ONNX, which is kept only if onnxruntime computes what torch does."""

import copy
import io
import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F
from torch.torch_version import TorchVersion

from batchlab.data.source import as_tuple
from batchlab.errors import UserError, first_line
from batchlab.evaluation.model_card import ModelCard
from batchlab.inference.loading import LoadedRun
from batchlab.models.front_end import FrontEnd
from batchlab.models.onnx_model import OnnxModel
from batchlab.system.files import write_atomically
from batchlab.system.onnx import onnx_session, require_onnx

TOLERANCE = 1e-3
"""The largest difference allowed in any coordinate of an embedding of length 1."""
OPSET = 18
Batch = tuple[torch.Tensor, ...]


class _Exported(nn.Module):
    """The graph to export: from a batch, as the model takes it, to what `embed` gives."""

    centre: torch.Tensor

    def __init__(self, run: LoadedRun) -> None:
        super().__init__()
        self.network, self.modality, self.settings = copy.deepcopy(run.network).cpu(), run.modality, run.card.evaluation
        self.register_buffer("centre", torch.zeros(1) if run.card.reference is None else run.card.reference.centre)

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return F.normalize(self.modality.embed_views(self.network, inputs, self.settings) - self.centre)


def export_onnx(run: LoadedRun, path: Path, preprocessing: bool) -> float:
    """Write the run's model as ONNX, and return the largest difference between onnxruntime and torch."""
    require_onnx("Exporting", "onnx", "onnxscript", "onnxruntime")
    network, card, modality = run.network, run.card, run.modality
    if isinstance(network, OnnxModel):
        raise UserError("This run's model is an ONNX file already. Use the one that its model.weights names.")
    lacking = ["dataset.transform"] * bool(card.inputs["transform"]) + modality.keys_outside_graph(card.evaluation)
    if preprocessing and lacking:
        raise UserError(
            f"The run's {' and '.join(lacking)} can't be part of an ONNX graph, which would then give other "
            "embeddings than the run. Use batchlab.load in its place. Or, to apply that yourself around the graph, add "
            "--no-preprocessing (in Python, preprocessing=False)."
        )
    module = _Exported(run).eval()
    traced, *checked = map(as_tuple, modality.export_examples(card.inputs["shape"], torch.Generator().manual_seed(0)))
    with torch.no_grad():
        expected = [module(*batch).numpy() for batch in checked]
    for layer in module.modules():
        if isinstance(layer, FrontEnd):
            layer.use_convolution()
    try:
        with _quietly():
            content = _serialise(module, traced, modality.export_axes, card)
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


def _input_names(batch: Batch) -> list[str]:
    return ["inputs", *(f"inputs_{number}" for number in range(1, len(batch)))]


def _serialise(module: nn.Module, example: Batch, axes: dict[int, str], card: ModelCard) -> bytes:
    model = _trace(module, example, axes)
    for argument, (axis, name) in product(model.graph.input, axes.items()):
        argument.type.tensor_type.shape.dim[axis].dim_param = name
    model.graph.output[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    del model.graph.value_info[:]  # They know those axes by the tracer's names.
    _remove_traces(model)
    # A transform's options may be paths.
    transform = card.inputs["transform"] and {"_target_": card.inputs["transform"]["_target_"]}
    scoring = {name: getattr(card.evaluation, name) for name in ("crops", "crop_frames", "as_norm")}
    for key, value in {"inputs": card.inputs | {"transform": transform}, "scoring": scoring}.items():
        model.metadata_props.add(key=f"batchlab.{key}", value=json.dumps(value))
    return bytes(model.SerializeToString())


def _remove_traces(message: Any) -> None:
    """Remove the stack traces, with this machine's paths, that the exporter notes on nodes of any depth."""
    for field, value in message.ListFields():
        if field.name in ("metadata_props", "doc_string"):
            message.ClearField(field.name)
        elif field.message_type is not None:
            for inner in [value] if hasattr(value, "ListFields") else value:
                _remove_traces(inner)


def _trace(module: nn.Module, example: Batch, axes: dict[int, str]) -> Any:
    import onnx

    names = _input_names(example)
    export = partial(torch.onnx.export, input_names=names, output_names=["embeddings"], opset_version=OPSET)
    if TorchVersion(torch.__version__) >= "2.9":
        free = {"inputs": (dict.fromkeys(axes, torch.export.Dim.AUTO),) * len(example)}
        program: Any = export(module, example, dynamic_shapes=free, dynamo=True, verbose=False)
        return program.model_proto
    file: Any = io.BytesIO()  # Before that version, only the older exporter copes with free sizes.
    export(module, example, file, dynamic_axes=dict.fromkeys(names, axes) | {"embeddings": {0: "batch"}}, dynamo=False)
    return onnx.load_from_string(file.getvalue())


def _run(content: bytes, batches: list[Batch]) -> list[np.ndarray]:
    session = onnx_session(content)
    feeds = (zip(_input_names(batch), map(torch.Tensor.numpy, batch), strict=True) for batch in batches)
    return [session.run(None, dict(feed))[0] for feed in feeds]


@contextmanager
def _quietly() -> Iterator[None]:
    """Silence the exporter, whose remarks are no concern of its user's."""
    before = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(before)
