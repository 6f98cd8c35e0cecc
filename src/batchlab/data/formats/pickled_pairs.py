"""insightface's `lfw.bin` and its like: a pickle of 2N encoded images, and of N verdicts.

Nothing that a file names is imported or called. NumPy's few names get stand-ins that only keep bytes.
"""

import io
import pickle
import pickletools
from pathlib import Path
from typing import Any

import numpy as np

from batchlab.errors import UserError, first_line

MOST_BYTES = 4 * 10**9


def read_pickled_pairs(path: Path) -> tuple[list[bytes], np.ndarray]:
    """Return the encoded images and the verdicts. Pair i is images 2i and 2i + 1."""
    try:
        if path.stat().st_size > MOST_BYTES:
            raise ValueError(f"it is over the limit of {MOST_BYTES / 1e9:g} GB")
        content = path.read_bytes()
        _check_sizes(content)
        images, verdicts = _SafeUnpickler(io.BytesIO(content), encoding="bytes").load()
        verdicts = _unwrap_bytes(verdicts) if isinstance(verdicts, _Array) else list(map(_unwrap_verdict, verdicts))
        if not isinstance(images, list | tuple) or len(images) != 2 * len(verdicts) or not verdicts:
            raise ValueError("it does not have two images for each verdict")
        if not set(verdicts) <= {0, 1}:
            raise ValueError("its verdicts are not all true or false")
        # A file may name one image many times, which must not copy it as often.
        distinct = {id(image): image for image in images}
        encoded = {key: _unwrap_bytes(image) for key, image in distinct.items()}
        return [encoded[id(image)] for image in images], np.array(list(verdicts), bool)
    except Exception as error:  # Corruption shows as errors of many kinds.
        cause = error.strerror if isinstance(error, OSError) else first_line(error)
        raise UserError(
            f"{path} can't be read as a verification file such as lfw.bin ({cause}). Check the path, or get it again."
        ) from error


def _check_sizes(content: bytes) -> None:
    """Refuse an index beyond the file's length, for which pickle would allocate memory before it failed."""
    for opcode, argument, _ in pickletools.genops(content):
        if opcode.name.endswith("PUT") and isinstance(argument, int) and argument > len(content):
            raise ValueError("it is corrupt")


class _Dtype:
    def __init__(self, code: str | bytes, *_: Any) -> None:
        self.code = code if isinstance(code, str) else code.decode()

    def __setstate__(self, state: Any) -> None:
        pass


class _Array:
    """A stand-in for a NumPy array or scalar."""

    def __init__(self, data: Any = None, dtype: Any = None, shape: Any = ()) -> None:
        self.data, self.dtype, self.shape = data, dtype, shape

    def __setstate__(self, state: Any) -> None:
        _, self.shape, self.dtype, _, self.data = state


class _SafeUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        """Return a new stand-in on each call, since a file could change the attributes of a shared one."""
        match module.replace("numpy._core", "numpy.core"), name:
            case ("numpy.core.multiarray", "_reconstruct") | ("numpy", "ndarray"):
                return lambda *_: _Array()
            case "numpy.core.multiarray", "scalar":
                return lambda dtype, data: _Array(data, dtype)
            case "numpy.core.numeric", "_frombuffer":
                return lambda data, dtype, shape, _: _Array(data, dtype, shape)
            case "numpy", "dtype":
                return lambda *arguments: _Dtype(*arguments)
            case "_codecs", "encode":
                return lambda text, _: str.encode(text, "latin-1")
        raise pickle.UnpicklingError(f"it asks for {module}.{name}, which could run code")


def _unwrap_bytes(value: Any) -> bytes:
    if isinstance(value, _Array):
        if value.dtype.code not in ("u1", "b1") or sum(side > 1 for side in value.shape) > 1:
            raise ValueError(f"it has an array of {value.dtype.code} in the shape {value.shape}, and no encoded image")
        value = value.data
    if not isinstance(value, bytes | bytearray):
        raise ValueError(f"it has a {type(value).__name__} in place of an encoded image")
    return bytes(value)


def _unwrap_verdict(value: Any) -> Any:
    return np.frombuffer(value.data, f"<{value.dtype.code}").item() if isinstance(value, _Array) else value
