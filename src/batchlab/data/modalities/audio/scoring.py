"""Embedding whole clips of different lengths."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch

from batchlab.data.modalities.audio.settings import AudioScoring
from batchlab.data.modality import Forward
from batchlab.data.source import Inputs
from batchlab.speech import FEWEST_FRAMES, RATE, samples_in

SAMPLES_AN_ITEM = RATE // 4
"""A pass of the model takes at most `batch_size` times this much audio, unless one clip is longer."""
LONGEST_PASS, PIECE = 180 * RATE, 60 * RATE
"""A clip longer than `LONGEST_PASS` gets the mean embedding of equal pieces, none longer than `PIECE`."""


def join_clips(clips: Sequence[np.ndarray]) -> Inputs:
    """Return waveforms end to end in one tensor, and their lengths, so that a worker hands them over at once."""
    samples = clips[0] if len(clips) == 1 and clips[0].flags.writeable else np.concatenate(clips)
    return torch.from_numpy(samples), torch.tensor([len(clip) for clip in clips])


def split_clips(batch: Inputs) -> list[np.ndarray]:
    """Undo `join_clips`."""
    samples, lengths = batch
    return np.split(samples.numpy(), lengths.cumsum(0)[:-1].tolist())


def embed_clips(embed: Forward, clips: Sequence[np.ndarray], settings: AudioScoring, batch_size: int) -> torch.Tensor:
    """Return [clips, dimensions], or with `settings.crops`, [clips, crops, dimensions].

    Only waves of one length share a pass, since padding would change what a model makes of them.
    """
    waves: list[np.ndarray] = []
    picks: list[list[int]] = []
    for clip in clips:
        crops = _cut(clip, settings)
        picks.append([len(waves) + crop % len(crops) for crop in range(settings.crops or len(crops))])
        waves += crops
    by_length = defaultdict(list)
    for number, wave in enumerate(waves):
        by_length[len(wave)].append(number)
    embedded: dict[int, torch.Tensor] = {}
    for length, numbers in by_length.items():
        size = max(1, batch_size * SAMPLES_AN_ITEM // length)
        for together in (numbers[first : first + size] for first in range(0, len(numbers), size)):
            batch = torch.from_numpy(np.stack([waves[number] for number in together]))
            embedded.update(zip(together, embed(batch), strict=True))
    by_clip = [torch.stack([embedded[number] for number in numbers]) for numbers in picks]
    return torch.stack([pieces.mean(dim=0) for pieces in by_clip] if settings.crops is None else by_clip)


def _cut(clip: np.ndarray, settings: AudioScoring) -> list[np.ndarray]:
    """Return the waves to embed. A clip no longer than a crop is repeated to fill one, which stands for all crops."""
    length = samples_in(FEWEST_FRAMES if settings.crops is None else settings.crop_frames)
    if len(clip) <= length:
        return [np.resize(clip, length)]
    if settings.crops is None:
        return np.array_split(clip, -(-len(clip) // PIECE)) if len(clip) > LONGEST_PASS else [clip]
    starts = np.linspace(0, len(clip) - length, settings.crops).astype(int)
    return [clip[start : start + length] for start in starts]
