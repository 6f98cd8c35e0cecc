"""Keeping only the speech of a clip, as Silero VAD finds it with its own default settings."""

from collections.abc import Callable
from functools import cache, partial
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec

import numpy as np
import torch

from batchlab.errors import UserError, install_hint
from batchlab.speech import FEWEST_FRAMES, FULL_SCALE, samples_in

MISSING = f"dataset.vad needs silero-vad and onnxruntime. {install_hint('vad')}"


@cache
def vad_version() -> str:
    try:
        found = version("silero-vad")
    except PackageNotFoundError as error:
        raise UserError(MISSING) from error
    if find_spec("onnxruntime") is None:
        raise UserError(MISSING)
    return found


def speech_in(clip: np.ndarray) -> np.ndarray:
    """Return a clip's stretches of speech, end to end. A clip without any becomes a short silence."""
    stretches = _detector()(clip / np.float32(FULL_SCALE))
    if not stretches:
        return np.zeros(samples_in(FEWEST_FRAMES), np.int16)
    return np.concatenate([clip[stretch["start"] : stretch["end"]] for stretch in stretches])


@cache
def _detector() -> Callable[[np.ndarray], list[dict[str, int]]]:
    """Load Silero VAD. It has no threads of its own, so a forked worker can use its parent's."""
    threads = torch.get_num_threads()
    try:
        from silero_vad import get_speech_timestamps_sequence, load_silero_vad
    except ImportError as error:
        raise UserError(MISSING) from error
    finally:
        torch.set_num_threads(threads)  # Importing it sets 1.
    return partial(get_speech_timestamps_sequence, model=load_silero_vad(sequence=True))
