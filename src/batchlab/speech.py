"""The units of all audio: mono at 16 kHz, in frames of 25 ms that are 10 ms apart."""

RATE = 16_000
HOP, WINDOW = 160, 400
FULL_SCALE = 32768
FEWEST_FRAMES = 20
"""Models need a few frames to pool over."""
SHORTEST_SECONDS = 0.1
"""A shorter clip holds less than a syllable."""


def samples_in(frames: int) -> int:
    return frames * HOP + WINDOW - HOP
