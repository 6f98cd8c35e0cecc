"""Kaldi's data folders. `wav.scp` may hold shell commands, and none is ever run."""

import re
from collections.abc import Set
from pathlib import Path

from batchlab.data.formats.entry import Entry
from batchlab.data.formats.text import read_lines, unquoted
from batchlab.errors import UserError, first_few


def is_kaldi(path: Path) -> bool:
    return path.suffix.lower() == ".scp" or path.name == "utt2spk" or (path / "wav.scp").is_file()


def read_kaldi(
    path: Path, option: str = "path", encoding: str | None = None, recordings: str | None = None
) -> list[Entry]:
    """From the folder, or from either of its two files. `recordings` names a third, such as utt2reco."""
    folder = path if path.is_dir() else path.parent
    scp, utt2spk = path if path.suffix.lower() == ".scp" else folder / "wav.scp", folder / "utt2spk"
    if (folder / "segments").exists():
        raise UserError(f"{folder} has a segments file, and only whole files are read. Cut them into a file each.")
    files, speakers = _by_id(scp, option, encoding), _by_id(utt2spk, option, encoding)
    for number, file in files.values():
        if file.endswith("|") or file.startswith("|") or file == "-" or re.search(r"\.ark:\d", file):
            raise UserError(
                f"Line {number} of {scp} is a command or a part of an archive, which is never run or read: "
                f"{file[:200]!r}. Write the path of an audio file."
            )
    if alone := sorted(files.keys() ^ speakers.keys()):
        raise UserError(f"{first_few(alone)} must be in both {scp} and {utt2spk}. Add each to the other, or remove it.")
    if not files:
        raise UserError(f"{scp} lists no files. Write each line as `anna_01 anna/01.wav`.")
    recorded = {} if recordings is None else _recordings(folder / recordings, files.keys(), encoding)
    return [
        Entry(number, file, speakers[name][1], recording=recorded.get(name), id=name)
        for name, (number, file) in files.items()
    ]


def _recordings(path: Path, utterances: Set[str], encoding: str | None) -> dict[str, str]:
    found = _by_id(path, "recordings", encoding, "a file in the Kaldi folder with lines of `utterance recording`")
    if missing := sorted(utterances - found.keys()):
        raise UserError(f"{path} has no recording for {first_few(missing)}. Add a line for each: `anna_01 video_7`.")
    return {name: recording for name, (_, recording) in found.items()}


def _by_id(
    path: Path, option: str, encoding: str | None, wanted: str = "a folder with both wav.scp and utt2spk"
) -> dict[str, tuple[int, str]]:
    found: dict[str, tuple[int, str]] = {}
    for number, line in read_lines(path, option, wanted, encoding):
        if len(cells := line.split(maxsplit=1)) != 2:
            raise UserError(f"Line {number} of {path} is not an id and its value: {line[:200]!r}. Add the value.")
        name, value = cells
        if found.setdefault(name, (number, value))[1] != value:
            raise UserError(f"Lines {found[name][0]} and {number} of {path} both have the id {name}. Keep one.")
    values = {value for _, value in found.values()}
    return {name: (number, unquoted(value, values)) for name, (number, value) in found.items()}
