"""The common settings that only audio uses."""

from dataclasses import dataclass

from batchlab.options.settings import Settings, setting
from batchlab.speech import FEWEST_FRAMES


@dataclass(frozen=True)
class AudioReading(Settings):
    """The keys of the `dataset` section for audio files."""

    channel: int | str | None = setting(
        None, "For audio: the channel, from 0, or the table's column that names it. null takes the mean.", at_least=0
    )
    vad: bool = setting(False, "For audio: keep only the speech, as Silero VAD finds it.")

    @property
    def channel_column(self) -> str | None:
        return self.channel if isinstance(self.channel, str) else None


@dataclass(frozen=True)
class AudioScoring(Settings):
    """The keys of the `evaluation` section for audio."""

    crops: int | None = setting(
        None, "For audio: the number of evenly spaced crops of a clip to score. null scores it whole.", at_least=1
    )
    crop_frames: int = setting(400, "The length of each scored crop, in frames of 10 ms.", at_least=FEWEST_FRAMES)
