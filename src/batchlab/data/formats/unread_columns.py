"""Columns that change what a table means, and that batchlab does not act on."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from batchlab.data.formats.text import heading
from batchlab.errors import UserError

STARTS = ("start", "starttime", "startsec", "startsample", "begin", "begintime", "onset", "offset")
STOPS = ("stop", "stoptime", "end", "endtime", "endsec", "endsample")
BOXES = ("x1", "x2", "y1", "y2")
USUAL_RATES = (1, 1000, 8000, 16000, 22050, 24000, 32000, 44100, 48000)
"""In which a span may be counted: seconds, milliseconds or samples."""


def check_unread_columns(header: Sequence[str], rows: Sequence[Sequence[str]], path: Path, audio: bool) -> None:
    def column(names: Sequence[str]) -> tuple[str, list[str]]:
        """The first of these that has a value: its name, and its cells."""
        for place, name in enumerate(header):
            if heading(name) in names and any(cells := ["".join(row[place : place + 1]) for row in rows]):
                return name, cells
        return "", [""] * len(rows)

    (start, starts), (stop, stops), (_, durations) = column(STARTS), column(STOPS), column(["duration"])
    if audio and not all(map(_is_whole, starts, stops, durations)):
        raise UserError(
            f"{path} has spans of recordings ({' and '.join(filter(None, [start, stop]))}), and only whole files are "
            "read. Cut them into a file each, or remove those columns to use the whole files."
        )
    if box := column(BOXES)[0]:
        warnings.warn(f"{path} has boxes ({box}), and whole files are used.", stacklevel=2)


def _is_whole(start: str, stop: str, duration: str) -> bool:
    """SpeechBrain gives a whole file the span from 0 to its duration."""
    with suppress(ValueError):
        if float(start or 0) == 0:
            return not stop or any(abs(float(stop) / rate - float(duration)) < 0.011 for rate in USUAL_RATES)
    return False
