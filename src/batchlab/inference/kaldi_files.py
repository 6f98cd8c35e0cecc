"""Embeddings and scores in the forms that Kaldi's and WeSpeaker's tools read."""

import struct
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from batchlab.data.corpus import Trials
from batchlab.errors import UserError, first_few
from batchlab.system.files import atomic_path, write_atomically

FLOAT_VECTOR = b"\0BFV \4"
"""Binary mode, the type, and the size of the integer that gives the length."""


def check_keys(keys: Iterable[str]) -> None:
    if spaced := [key for key in keys if key.split() != [key]]:
        raise UserError(f"Kaldi's files can't hold a name with a space: {first_few(spaced)}. Rename those files.")


def check_archive_keys(keys: Sequence[str]) -> None:
    check_keys(keys)
    if repeated := [key for key, count in Counter(keys).items() if count > 1]:
        raise UserError(f"An archive has each key once, and {first_few(repeated)} is given twice. Leave one out.")


def write_archive(ark: Path, keys: Sequence[str], vectors: np.ndarray) -> None:
    """Write a Kaldi archive, and beside it a script file that names the archive by its absolute path."""
    lines, header = [], FLOAT_VECTOR + struct.pack("<i", vectors.shape[1])
    with atomic_path(ark, private=True) as temporary, temporary.open("wb") as file:
        for key, vector in zip(keys, vectors.astype("<f4"), strict=True):
            file.write(_encode(f"{key} "))
            lines.append(f"{key} {ark.absolute()}:{file.tell()}\n")
            file.write(header + vector.tobytes())
    write_atomically(ark.with_suffix(".scp"), _encode("".join(lines)))


def write_score_lines(path: Path, scores: np.ndarray, trials: Trials, labelled: bool) -> None:
    """Write lines of `enrolment test score`, and for WeSpeaker `target` or `nontarget` after that."""
    columns = [*(names.tolist() for names in trials.named_pairs), [f"{score:.9g}" for score in scores]]
    if labelled and trials.targets is not None:
        columns.append(np.where(trials.targets, "target", "nontarget").tolist())
    write_atomically(path, _encode("".join(" ".join(cells) + "\n" for cells in zip(*columns, strict=True))))


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
