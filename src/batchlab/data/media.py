"""The kinds of file that a dataset can be made of."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from batchlab.data.audio import AudioFiles
from batchlab.data.files import FileSource, Listing
from batchlab.data.framing import Framing
from batchlab.data.images import IMAGE_SUFFIXES, ImageFiles
from batchlab.data.listing import list_files
from batchlab.data.sound import AUDIO_SUFFIXES, needs_ffmpeg


@dataclass(frozen=True)
class Media:
    noun: str
    suffixes: tuple[str, ...]
    source: Callable[[Listing], FileSource]

    def find(self, root: Path, pattern: str | None = None) -> list[str]:
        """An M4A file is passed over where it has been converted in place, or its clip would count twice."""
        names = list_files(root, self.suffixes, pattern)
        if not any(map(needs_ffmpeg, names)):
            return names
        converted = {name.rpartition(".")[0] for name in names if not needs_ffmpeg(name)}
        return [name for name in names if not (needs_ffmpeg(name) and name.rpartition(".")[0] in converted)]


def images(framing: Framing, channels: int) -> Media:
    return Media("image", IMAGE_SUFFIXES, lambda files: ImageFiles(files, framing, channels))


def audio(crop_frames: int, speeds: Sequence[float]) -> Media:
    return Media("clip", AUDIO_SUFFIXES, lambda files: AudioFiles(files, crop_frames, speeds))
