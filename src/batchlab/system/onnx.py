"""ONNX Runtime, which is an optional install."""

from importlib.util import find_spec
from typing import Any

from batchlab.errors import UserError


def require_onnx(purpose: str, *packages: str) -> None:
    if missing := [name for name in packages if find_spec(name) is None]:
        raise UserError(f"{purpose} needs more packages. Install them: pip install {' '.join(missing)}")


def onnx_session(content: bytes, threads: int = 0, gpu: int | None = None) -> Any:
    """With 0 `threads` it takes all cores. It runs on the CPU where its build can't use the `gpu`."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # Its errors are raised too.
    options.intra_op_num_threads = threads
    providers: list[Any] = ["CPUExecutionProvider"]
    if gpu is not None and "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        providers.insert(0, ("CUDAExecutionProvider", {"device_id": gpu}))
    return onnxruntime.InferenceSession(content, options, providers=providers, enable_fallback=False)
