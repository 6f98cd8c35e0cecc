"""Sessions of ONNX Runtime, which is an optional dependency."""

from importlib.util import find_spec
from typing import Any

from batchlab.errors import UserError


def require_onnx(purpose: str, *packages: str) -> None:
    if missing := [name for name in packages if find_spec(name) is None]:
        raise UserError(f"{purpose} needs more packages. Install them: pip install {' '.join(missing)}")


def onnx_session(content: bytes, threads: int = 0, gpu: int | None = None) -> Any:
    """Open a session on a serialised model. 0 `threads` means all cores. A build without CUDA ignores `gpu`."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # Errors are raised, so they need not be logged too.
    options.intra_op_num_threads = threads
    providers: list[Any] = ["CPUExecutionProvider"]
    if gpu is not None and "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        # By default it rounds to TF32, and times every convolution again for each new shape of input.
        cuda = {"device_id": gpu, "use_tf32": 0, "cudnn_conv_algo_search": "HEURISTIC"}
        providers.insert(0, ("CUDAExecutionProvider", cuda))
    return onnxruntime.InferenceSession(content, options, providers=providers, enable_fallback=False)
