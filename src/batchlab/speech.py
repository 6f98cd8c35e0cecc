"""The units of all audio: mono at 16 kHz, in frames of 25 ms that are 10 ms apart."""

RATE = 16_000
HOP, WINDOW = 160, 400
FULL_SCALE = 32768
FEWEST_FRAMES = 20
"""The fewest frames of a clip, since models need some to pool over."""
SHORTEST_SECONDS = 0.1
"""The least sound in a clip that is not silent. A shorter one holds less than a syllable."""


def samples_in(frames: int) -> int:
    return frames * HOP + WINDOW - HOP
