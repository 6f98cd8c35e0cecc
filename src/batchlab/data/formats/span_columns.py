"""The columns of a table that cut a span out of a recording."""

import logging
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, cast

from batchlab.data.formats.table import Table, simplify_heading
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
"""The spellings of each column. An offset is the start, or the stop in a table that also has an onset."""
CHANNELS = {"a": 0, "b": 1, "left": 0, "right": 1}
Numbers = list[float | None]


def read_spans(table: Table, unit: SpanUnit) -> list[Span] | None:
    """Return each row's span, or None for a table of whole files. A duration alone only describes its file."""
    header, path = table.header, table.path
    places: dict[str, int] = {}
    for role, spellings in NAMES.items():
        for name in spellings.split("|"):
            for place, cell in enumerate(header):
                matches = re.fullmatch(name + ENDING, _keep_letters(cell))
                if matches and place not in places.values() and any(table.read_column(place)):
                    places.setdefault(role, place)
    if not places.keys() & {"start", "stop"}:
        if unit != "auto":
            raise UserError(f"{path} has no start, stop or offset for span_unit={unit}. Use span_unit=auto.")
        return None
    blank: Numbers = [None] * len(table.rows)
    starts, stops, durations = (table.read_numbers(places[role]) if role in places else blank for role in NAMES)
    names = [header[places[role]] for role in ("start", "stop" if "stop" in places else "duration") if role in places]
    from_speechbrain = {"id", "duration", "start", "stop"} <= set(map(simplify_heading, header))
    if unit == "auto":
        unit, reason = _infer_unit(names, starts, stops, durations, from_speechbrain, path)
        log.info(f"{' and '.join(names)} in {path} are read as {unit}, {reason}. dataset.span_unit says otherwise.")
    scale, spans = 1000 if unit == "milliseconds" else 1, []
    for (number, _), start, stop, duration in zip(table.rows, starts, stops, durations, strict=True):
        start = start or 0
        if "stop" not in places:
            stop = start + duration if duration else None  # For NeMo, 0 is the rest of the file.
        elif stop == -1 or (from_speechbrain and stop == start):
            stop = None
        span = Span(start / scale, stop and stop / scale, "samples" if unit == "samples" else "seconds")
        spans.append(require_valid_span(span, number, path))
    return spans


def require_valid_span(span: Span, line: int, path: Path) -> Span:
    if not 0 <= span.start < (math.inf if span.stop is None else span.stop):
        raise UserError(
            f"Line {line} of {path} has a span from {span.start:g} to {span.stop}. It must start at 0 or later, and "
            "stop after that."
        )
    return span


def parse_channel(cell: str, line: int, path: Path) -> int:
    if (number := cell.removesuffix(".0")).isdecimal() and len(number) < 5:
        return int(number)
    if cell.lower() not in CHANNELS:
        raise UserError(f"Line {line} of {path} has the channel {cell[:200]!r}. Write 0, 1 and so on, or A or B.")
    return CHANNELS[cell.lower()]


def _keep_letters(cell: str) -> str:
    return re.sub(r"[^a-z]", "", cell.lower())


def _infer_unit(
    names: Sequence[str], starts: Numbers, stops: Numbers, durations: Numbers, from_speechbrain: bool, path: Path
) -> tuple[SpanUnit, str]:
    """Return the unit of the columns called `names`, and the reason for it."""
    endings = [re.search(f"(?:{'|'.join(NAMES.values())}){ENDING}$", _keep_letters(name)) for name in names]
    named = {ending[1] and UNITS.get(ending[1], "frames") for ending in endings if ending} - {None}
    lengths = [(b - (a or 0), d) for a, b, d in zip(starts, stops, durations, strict=True) if b is not None and d]
    if len(named) == 1 and (unit := named.pop()) != "frames":
        return cast(SpanUnit, unit), "as the header has it"
    if not any(ending and ending[1] for ending in endings):
        if list(map(_keep_letters, names)) in (["offset", "duration"], ["offset"]):
            return "seconds", "as NeMo has them"
        if any(value and not value.is_integer() for value in (*starts, *stops)):
            return "seconds", "as they have fractions"
        if from_speechbrain and not (lengths and all(abs(span - stated) < 0.011 for span, stated in lengths)):
            return "samples", "as SpeechBrain has them"
    raise UserError(
        f"Does {path} give {' and '.join(names)} in seconds, milliseconds or samples? Say which, such as "
        "span_unit=seconds. To use the whole files, remove those columns."
    )
