"""The kinds of file that a dataset can be made of."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from batchlab.data.audio.decoding import AUDIO_SUFFIXES, OTHER_AUDIO_SUFFIXES, needs_ffmpeg
from batchlab.data.audio.kind import AudioFiles
from batchlab.data.files import FileSource, Listing
from batchlab.data.image.decoding import IMAGE_SUFFIXES, OTHER_IMAGE_SUFFIXES, ImageFiles
from batchlab.data.image.framing import Framing
from batchlab.data.listing import list_files
from batchlab.errors import some


@dataclass(frozen=True)
class Media:
    """`suffixes` are read, and `others` are of the same kind but have to be converted to `usual`."""

    noun: str
    suffixes: tuple[str, ...]
    others: tuple[str, ...]
    usual: str
    source: Callable[[Listing], FileSource]

    def find(self, root: Path, pattern: str | None = None) -> list[str]:
        """An M4A file is passed over where it has been converted in place, or its clip would count twice."""
        names = list_files(root, self.suffixes + self.others, pattern)
        awkward = {name for name in names if needs_ffmpeg(name) or name.lower().endswith(self.others)}
        if not awkward:
            return names
        converted = {name.rpartition(".")[0] for name in names if name not in awkward}
        names = [name for name in names if name not in awkward or name.rpartition(".")[0] not in converted]
        if unread := [name for name in names if name.lower().endswith(self.others)]:
            warnings.warn(
                f"Left out files of {root} in a format that is not read: {some(unread)}. "
                f"Convert them to {self.usual.upper()}.",
                stacklevel=2,
            )
        return [name for name in names if name.lower().endswith(self.suffixes)]


def images(framing: Framing, channels: int) -> Media:
    return Media(
        "image", IMAGE_SUFFIXES, OTHER_IMAGE_SUFFIXES, "jpg", lambda files: ImageFiles(files, framing, channels)
    )


def audio(crop_frames: int, speeds: Sequence[float]) -> Media:
    return Media(
        "clip", AUDIO_SUFFIXES, OTHER_AUDIO_SUFFIXES, "wav", lambda files: AudioFiles(files, crop_frames, speeds)
    )
