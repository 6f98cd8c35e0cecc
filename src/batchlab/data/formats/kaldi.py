"""Kaldi's data folders. `wav.scp` may hold shell commands, and none is ever run."""

import re
from collections.abc import Collection
from pathlib import Path

from batchlab.data.formats.entry import Entry, ListOptions
from batchlab.data.formats.span_columns import parse_channel, require_valid_span
from batchlab.data.formats.table import unquote
from batchlab.data.formats.text import read_text, split_lines
from batchlab.data.modalities.audio.spans import Span
from batchlab.errors import UserError, first_few

SPH2PIPE = re.compile(r"(?:\S*/)?sph2pipe((?:\s+(?:-f\s+(?:wav|rif)|-p|-c\s*[12]))*)\s+(\S+?)\s*\|")
"""A sph2pipe command that only picks a channel and converts the format, so its file can be read directly."""
Values = dict[str, tuple[int, str]]
"""The number and the rest of each line, by the id that starts it."""


def is_kaldi(path: Path) -> bool:
    return path.suffix.lower() == ".scp" or path.name in ("utt2spk", "segments") or (path / "wav.scp").is_file()


def read_kaldi(
    path: Path,
    option: str = "path",
    options: ListOptions = ListOptions(),  # noqa: B008
    labelled: bool = True,
) -> list[Entry]:
    """Read a Kaldi folder, given as itself or as one of its files. Only `labelled` entries need utt2spk."""
    folder, encoding = path if path.is_dir() else path.parent, options.encoding
    scp, utt2spk = path if path.suffix.lower() == ".scp" else folder / "wav.scp", folder / "utt2spk"
    if options.span_unit not in ("auto", "seconds") or options.channels is not None:
        raise UserError(f"{folder} is Kaldi's, which has seconds and names its channels. Use span_unit=auto channel=0.")
    entries = {name: _parse_file(name, *line, scp) for name, line in _read_values(scp, option, encoding).items()}
    listing = scp
    if (folder / "segments").exists():
        listing = folder / "segments"
        segments = _read_values(listing, option, encoding)
        entries = {name: _parse_segment(name, *line, entries, listing) for name, line in segments.items()}
    if not entries:
        raise UserError(f"{listing} lists nothing. Write each line of wav.scp as `anna_01 anna/01.wav`.")
    if not labelled:
        return list(entries.values())
    speakers = _read_values(utt2spk, option, encoding)
    if alone := sorted(entries.keys() ^ speakers.keys()):
        raise UserError(
            f"{first_few(alone)} must be in both {listing} and {utt2spk}. Add each to the other, or remove it."
        )
    recorded = {} if options.recordings is None else _read_recordings(folder / options.recordings, entries, encoding)
    columns = {name: found for name in options.columns if (found := _read_column(folder, name, speakers, encoding))}
    return [
        entry._replace(
            label=speakers[name][1],
            recording=recorded.get(name),
            columns={column: values.get(name, "") for column, values in columns.items()},
        )
        for name, entry in entries.items()
    ]


def _parse_file(name: str, line: int, value: str, scp: Path) -> Entry:
    if command := SPH2PIPE.fullmatch(value):
        channel = re.search(r"-c\s*(\d)", command[1])
        return Entry(line, command[2].strip("'\""), "", id=name, span=Span(channel=channel and int(channel[1]) - 1))
    if value.endswith("|") or value.startswith("|") or value == "-" or re.search(r"\.ark:\d", value):
        raise UserError(
            f"Line {line} of {scp} is a command or a part of an archive, which is never run or read: "
            f"{value[:200]!r}. Write the path of an audio file."
        )
    return Entry(line, value, "", id=name)


def _parse_segment(name: str, line: int, value: str, recordings: dict[str, Entry], path: Path) -> Entry:
    try:
        recording, start, stop, *channel = value.split(maxsplit=3)
        span = Span(float(start), None if float(stop) in (-1, float("inf")) else float(stop))
    except ValueError:
        raise UserError(
            f"Line {line} of {path} is not a segment: {value[:200]!r}. Write `anna_01 call_7 1.5 4.25`, in seconds."
        ) from None
    if recording not in recordings:
        raise UserError(f"Line {line} of {path} names the recording {recording}, which wav.scp lacks. Add it there.")
    whole = recordings[recording]
    own = parse_channel(channel[0], line, path) if channel and whole.span.channel is None else whole.span.channel
    return whole._replace(line=line, id=name, span=require_valid_span(span._replace(channel=own), line, path))


def _read_recordings(path: Path, utterances: Collection[str], encoding: str | None) -> dict[str, str]:
    found = _read_values(path, "recordings", encoding, "a file in the Kaldi folder with `utterance recording` lines")
    if missing := sorted(set(utterances) - found.keys()):
        raise UserError(f"{path} has no recording for {first_few(missing)}. Add a line for each: `anna_01 video_7`.")
    return {name: value.split()[0] if path.name == "segments" else value for name, (_, value) in found.items()}


def _read_column(folder: Path, name: str, speakers: Values, encoding: str | None) -> dict[str, str]:
    """Return each utterance's value from utt2NAME or spk2NAME."""
    if (path := folder / f"utt2{name}").is_file():
        return {utterance: value for utterance, (_, value) in _read_values(path, "path", encoding).items()}
    values = _read_values(path, "path", encoding) if (path := folder / f"spk2{name}").is_file() else {}
    return {utterance: values[speaker][1] for utterance, (_, speaker) in speakers.items() if speaker in values}


def _read_values(
    path: Path, option: str, encoding: str | None, wanted: str = "a folder with both wav.scp and utt2spk"
) -> Values:
    found: Values = {}
    for number, line in split_lines(read_text(path, option, wanted, encoding)):
        if len(cells := line.split(maxsplit=1)) != 2:
            raise UserError(f"Line {number} of {path} is not an id and its value: {line[:200]!r}. Add the value.")
        name, value = cells
        if found.setdefault(name, (number, value))[1] != value:
            raise UserError(f"Lines {found[name][0]} and {number} of {path} both have the id {name}. Keep one.")
    values = {value for _, value in found.values()}
    return {name: (number, unquote(value, values)) for name, (number, value) in found.items()}
