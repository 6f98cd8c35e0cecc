"""The columns of a table that make a row a part of its recording."""

import logging
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, cast

from batchlab.data.formats.text import Row, heading
from batchlab.data.modalities.audio.spans import Span
from batchlab.errors import UserError

log = logging.getLogger(__name__)

SpanUnit = Literal["auto", "seconds", "milliseconds", "samples"]
UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), "seconds"),
    **dict.fromkeys(("ms", "msec", "millis", "milliseconds"), "milliseconds"),
    **dict.fromkeys(("sample", "samples"), "samples"),
}
ENDING = f"(?:time)?({'|'.join(UNITS)}|frames?)?"
NAMES = {"start": "start|begin|onset|offset", "stop": "stop|end|offset", "duration": "duration|dur"}
"""Beside an onset, an offset is where a sound ends."""
CHANNELS = {"a": 0, "b": 1, "left": 0, "right": 1}
Numbers = list[float | None]


def read_spans(header: Sequence[str], rows: Sequence[Row], path: Path, unit: SpanUnit) -> list[Span] | None:
    """None for a table of whole files. A duration alone, as in most manifests, only describes its file."""
    places: dict[str, int] = {}
    for role, spellings in NAMES.items():
        for name in spellings.split("|"):
            for place, cell in enumerate(header):
                filled = any(cells[place : place + 1] not in ([], [""]) for _, cells in rows)
                if re.fullmatch(name + ENDING, _word(cell)) and place not in places.values() and filled:
                    places.setdefault(role, place)
    if not places.keys() & {"start", "stop"}:
        if unit != "auto":
            raise UserError(f"{path} has no start, stop or offset for span_unit={unit}. Use span_unit=auto.")
        return None
    starts, stops, durations = (numbers_in(rows, places.get(role), header, path) for role in NAMES)
    names = [header[places[role]] for role in ("start", "stop" if "stop" in places else "duration") if role in places]
    from_speechbrain = {"id", "duration", "start", "stop"} <= set(map(heading, header))
    if unit == "auto":
        unit, reason = _unit(names, starts, stops, durations, from_speechbrain, path)
        log.info(f"{' and '.join(names)} in {path} are read as {unit}, {reason}. dataset.span_unit says otherwise.")
    scale, spans = 1000 if unit == "milliseconds" else 1, []
    for (number, _), start, stop, duration in zip(rows, starts, stops, durations, strict=True):
        start = start or 0
        if "stop" not in places:
            stop = start + duration if duration else None  # For NeMo, 0 is the rest of the file.
        elif stop == -1 or (from_speechbrain and stop == start):
            stop = None
        span = Span(start / scale, stop and stop / scale, "samples" if unit == "samples" else "seconds")
        spans.append(checked_span(span, number, path))
    return spans


def checked_span(span: Span, line: int, path: Path) -> Span:
    if not 0 <= span.start < (math.inf if span.stop is None else span.stop):
        raise UserError(
            f"Line {line} of {path} has a span from {span.start:g} to {span.stop}. It must start at 0 or later, and "
            "stop after that."
        )
    return span


def channel_number(cell: str, line: int, path: Path) -> int:
    if (number := cell.removesuffix(".0")).isdecimal() and len(number) < 5:
        return int(number)
    if cell.lower() not in CHANNELS:
        raise UserError(f"Line {line} of {path} has the channel {cell[:200]!r}. Write 0, 1 and so on, or A or B.")
    return CHANNELS[cell.lower()]


def _word(cell: str) -> str:
    return re.sub(r"[^a-z]", "", cell.lower())


def _unit(
    names: Sequence[str], starts: Numbers, stops: Numbers, durations: Numbers, from_speechbrain: bool, path: Path
) -> tuple[SpanUnit, str]:
    endings = [re.search(f"(?:{'|'.join(NAMES.values())}){ENDING}$", _word(name)) for name in names]
    named = {ending[1] and UNITS.get(ending[1], "frames") for ending in endings if ending} - {None}
    lengths = [(b - (a or 0), d) for a, b, d in zip(starts, stops, durations, strict=True) if b is not None and d]
    if len(named) == 1 and (unit := named.pop()) != "frames":
        return cast(SpanUnit, unit), "as the header has it"
    if not any(ending and ending[1] for ending in endings):
        if list(map(_word, names)) in (["offset", "duration"], ["offset"]):
            return "seconds", "as NeMo has them"
        if any(value and not value.is_integer() for value in (*starts, *stops)):
            return "seconds", "as they have fractions"
        if from_speechbrain and not (lengths and all(abs(span - stated) < 0.011 for span, stated in lengths)):
            return "samples", "as SpeechBrain has them"
    raise UserError(
        f"Does {path} give {' and '.join(names)} in seconds, milliseconds or samples? Say which, such as "
        "span_unit=seconds. To use the whole files, remove those columns."
    )


def numbers_in(rows: Sequence[Row], place: int | None, header: Sequence[str], path: Path) -> Numbers:
    column = ["" if place is None else "".join(cells[place : place + 1]) for _, cells in rows]
    # 1,500 could be a thousand and a half, so commas are decimal only in a column with one that can't be.
    if any(re.fullmatch(r"\d+,\d+", cell) and not re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell) for cell in column):
        column = [cell.replace(",", ".") for cell in column]
    numbers: Numbers = []
    for (line, _), cell in zip(rows, column, strict=True):
        if cell and not re.fullmatch(r"[+-]?(\d{1,12}\.?\d*|\.\d+)([eE][+-]?0?\d)?", cell):
            raise UserError(
                f"Line {line} of {path} has {cell[:200]!r} as its {header[place or 0]}. Write a plain number, such as "
                "61.5 or 984000."
            )
        numbers.append(float(cell) if cell else None)
    return numbers
