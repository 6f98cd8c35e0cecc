"""The header of a NIST SPHERE file, which may have any suffix: TIMIT's is .WAV, and WSJ's .wv1."""

import re
from contextlib import suppress
from pathlib import Path

HEADER_BYTES = 4096


def sphere_field(path: Path, name: str) -> str:
    """Return a field of a SPHERE file's header, and nothing if it lacks that field or is another kind of file."""
    with suppress(OSError), path.open("rb") as file:
        header = file.read(HEADER_BYTES).partition(b"end_head")[0] if file.read(7) == b"NIST_1A" else b""
        if found := re.search(rf"\b{name} +-\w+ +([ -~]+)", header.decode("latin-1")):
            return found[1].strip()
    return ""


def compression_fault(path: Path) -> str | None:
    """Return what to say if a compressed SPHERE file can't be decoded, and None for any other file."""
    if not (found := re.search(r"embedded-(\w+)", coding := sphere_field(path, "sample_coding").lower())):
        return None
    command = "sph2pipe -p -f wav IN OUT.wav" if found[1] == "shorten" else "NIST's w_decode -o pcm IN OUT.sph"
    return f"it is SPHERE compressed with {found[1]} ({coding}) that FFmpeg can't decode; convert it with {command}"
