"""A third-party embedding model, run by ONNX Runtime."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch import nn

from batchlab.errors import UserError, first_few, first_line
from batchlab.options.wording import as_typed
from batchlab.system.onnx import onnx_session, require_onnx

DTYPES = {"float": np.float32, "float16": np.float16, "double": np.float64, "uint8": np.uint8}
DEFAULT_PREPROCESSING = (127.5, 127.5, "rgb", "nchw")
Levels = float | Sequence[float]


class OnnxModel(nn.Module):
    """Wrapper that runs an ONNX embedding model, which can be scored and used but not trained.

    `load_weights` loads the graph, which a run then stores as its weights. An image is passed as (value - mean) / std,
    with values from 0 to 255. Waveforms and vectors are passed unchanged.

    Args:
        mean: A number, or one for each channel in the model's own order.
        std: A number, or one for each channel in the model's own order.
        layout: The order of the axes. `nhwc` has the channels last, as models from TensorFlow do.
        output: The name of the embedding, if the model has several outputs.
    """

    graph: torch.Tensor

    def __init__(
        self,
        input_shape: Sequence[int] = (3, 112, 112),
        mean: Levels = 127.5,
        std: Levels = 127.5,
        channel_order: Literal["rgb", "bgr"] = "rgb",
        layout: Literal["nchw", "nhwc"] = "nchw",
        output: str | None = None,
    ) -> None:
        super().__init__()
        require_onnx("model=onnx", "onnx", "onnxruntime")
        self._takes_images = len(input_shape) == 3
        if not self._takes_images and (mean, std, channel_order, layout) != DEFAULT_PREPROCESSING:
            raise UserError("This data is not images. Leave mean, std, channel_order and layout as they were.")
        channels = input_shape[0] if self._takes_images else 3
        self._mean, self._std = _check_levels("mean", mean, channels), _check_levels("std", std, channels)
        if self._std.min() <= 0:
            raise UserError(f"std={as_typed(std)} must be above 0, such as std=127.5.")
        self._bgr, self._channels_last, self._output = channel_order == "bgr", layout == "nhwc", output
        self._sessions: dict[torch.device, Any] = {}
        self.register_buffer("graph", torch.zeros(0, dtype=torch.uint8))

    def set_graph(self, graph: torch.Tensor) -> None:
        self.graph, self._sessions = graph.to(self.graph.device), {}

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        session, values = self._session(inputs.device), inputs.cpu().numpy()
        if self._takes_images:
            values = (255 * (values[:, ::-1] if self._bgr else values) - self._mean) / self._std
            values = values.transpose(0, 2, 3, 1) if self._channels_last else values
        (taken,), output = session.get_inputs(), self._output or session.get_outputs()[0].name
        self._check_shape(taken.shape[1:], values.shape[1:])
        values = _convert_dtype(values, taken.type)
        # A model may have been exported for one size of batch. The last one is then filled up.
        size = taken.shape[0] if taken.shape and isinstance(taken.shape[0], int) else len(values)
        batches = np.resize(values, (-(-len(values) // size), size, *values.shape[1:]))
        try:
            embedded = np.concatenate([session.run([output], {taken.name: batch})[0] for batch in batches])
        except Exception as error:  # ONNX Runtime has many classes of error, with no base of their own.
            raise UserError(f"The ONNX model fails on this data ({first_line(error)}). Check its size.") from error
        if len(embedded) != len(batches) * size or sum(side > 1 for side in embedded.shape[1:]) != 1:
            raise UserError(
                f"The ONNX model's {output} has the shape {list(embedded.shape)}, which is not a vector for each of "
                f"{len(batches) * size} items. Name another with model.output=NAME, or use an embedding model."
            )
        return torch.from_numpy(embedded[: len(values)]).flatten(1).float().to(inputs.device)

    def _session(self, device: torch.device) -> Any:
        if device not in self._sessions:
            if not len(self.graph):
                raise UserError("model=onnx needs its file. Name it: model.weights=FILE.onnx")
            gpu = device.index if device.type == "cuda" else None
            try:
                session = onnx_session(self.graph.cpu().numpy().tobytes(), torch.get_num_threads(), gpu)
            except Exception as error:
                raise UserError(f"ONNX Runtime can't load the model ({first_line(error)}). Export it again.") from error
            self._check_names(*([each.name for each in side] for side in (session.get_inputs(), session.get_outputs())))
            self._sessions[device] = session
        return self._sessions[device]

    def _check_names(self, inputs: list[str], outputs: list[str]) -> None:
        if len(inputs) != 1:
            raise UserError(f"The ONNX model takes {len(inputs)} inputs ({first_few(inputs)}). Export it with one.")
        if self._output not in outputs and (self._output is not None or len(outputs) > 1):
            raise UserError(
                f"The ONNX model's outputs are {first_few(outputs, 12)}. Name the embedding: model.output={outputs[0]}"
            )

    def _check_shape(self, taken: list[Any], given: tuple[int, ...]) -> None:
        fixed = [(wanted, side) for wanted, side in zip(taken, given, strict=False) if isinstance(wanted, int)]
        if not taken or (len(taken) == len(given) and all(wanted == side for wanted, side in fixed)):
            return
        way_out = "Use data of that shape."
        if self._takes_images and len(taken) == 3:
            layout, (channels, *size) = ("nhwc", np.roll(taken, 1)) if taken[2] in (1, 3) else ("nchw", taken)
            way_out = f"Use model.layout={layout} dataset.channels={channels} dataset.image_size={as_typed(size)}."
        raise UserError(f"The ONNX model takes items of the shape {as_typed(taken)}, not {as_typed(given)}. {way_out}")


def read_graph(path: Path) -> torch.Tensor:
    """Read an ONNX file as a tensor of bytes, including any weights that it keeps in files beside it."""
    import onnx

    try:
        return torch.frombuffer(bytearray(onnx.load(path, format="protobuf").SerializeToString()), dtype=torch.uint8)
    except Exception as error:  # The system, protobuf and onnx each have their own errors.
        raise UserError(
            f"{path} can't be read as an ONNX model of up to 2 GB ({first_line(error)}). Get it again."
        ) from error


def _check_levels(name: str, levels: Levels, channels: int) -> np.ndarray:
    values = np.array(levels, np.float32).reshape(-1, 1, 1)
    if len(values) not in (1, channels) or not np.isfinite(values).all():
        raise UserError(f"{name}={as_typed(levels)} must be a number, or one for each of the {channels} channels.")
    return values


def _convert_dtype(values: np.ndarray, onnx_type: str) -> np.ndarray:
    if (dtype := DTYPES.get(onnx_type.removeprefix("tensor(").removesuffix(")"))) is None:
        raise UserError(f"The ONNX model takes a {onnx_type}. Export it with an input of floats.")
    if dtype is not np.uint8:
        return values.astype(dtype, copy=False)
    if values.min() < -0.5:
        raise UserError("The ONNX model takes bytes, which it scales itself. Use model.mean=0 model.std=1.")
    return values.round().astype(dtype)
