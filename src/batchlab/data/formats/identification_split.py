"""VoxCeleb's list for speaker identification, which looks like a list of three classes."""

import logging
import re
from pathlib import Path

from batchlab.data.corpus import TEST, TRAIN, VALIDATION
from batchlab.data.formats.entry import Entry
from batchlab.data.modalities.audio.decoding import AUDIO_SUFFIXES
from batchlab.errors import UserError

log = logging.getLogger(__name__)

PARTS = {"1": TRAIN, "2": VALIDATION, "3": TEST}


def apply_identification_split(entries: list[Entry], path: Path) -> list[Entry]:
    """Return the entries with their folders as speakers if their labels number the splits, and else unchanged."""
    numbers = {entry.label for entry in entries}
    if not numbers <= {"0", *PARTS} or any(entry.part is not None for entry in entries):
        return entries
    levels = [entry.path.replace("\\", "/").removeprefix("./").split("/") for entry in entries]
    speakers = [names[-3] if len(names) > 2 else names[0] for names in levels]
    named_so = re.search("split|partition", path.name, re.IGNORECASE)
    recurring = len(set(zip(speakers, (entry.label for entry in entries), strict=True))) > len(set(speakers)) > 1
    voxceleb = all(re.fullmatch(r"id\d{5}", speaker) for speaker in speakers)
    clips = all(len(names) > 2 and names[-1].lower().endswith(AUDIO_SUFFIXES) for names in levels)
    if "0" not in numbers and (voxceleb or (recurring and (named_so or clips))):
        log.info(f"{path} is read as VoxCeleb's identification split: 1 is training, 2 validation and 3 test.")
        parts = (PARTS[entry.label] for entry in entries)
        return [e._replace(label=speaker, part=part) for e, speaker, part in zip(entries, speakers, parts, strict=True)]
    if named_so:
        raise UserError(
            f"Are the numbers in {path} classes or splits? For classes, give it a header with path and label. For "
            "splits, give it the columns path, label and split."
        )
    return entries
