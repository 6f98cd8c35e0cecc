"""Decoding an audio file to 16-bit mono samples at 16 kHz."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import soundfile
import soxr

from batchlab.data.encoded import unreadable
from batchlab.errors import UserError
from batchlab.speech import FULL_SCALE, RATE

AUDIO_SUFFIXES = (".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".m4a", ".aif", ".aiff")
OTHER_AUDIO_SUFFIXES = (".aac", ".wma", ".amr", ".3gp", ".webm", ".mp4", ".caf", ".sph")
FFMPEG_SUFFIXES = (".m4a",)
MOST_HOURS = 4
TOO_LONG = f"it is longer than the limit of {MOST_HOURS} hours"
CUT_SHORT = "it is cut short"
BLOCK = 1 << 20
OPEN_ENDED = 0x7F000000
"""A size from here on is what a program writes before it knows the true one."""
DECODERS = f"libsndfile {soundfile.__libsndfile_version__} soxr {soxr.__version__}"


def read_audio(path: Path) -> np.ndarray:
    if needs_ffmpeg(path.name):
        return _converted(path, *_through_ffmpeg(path))
    with _opened(path) as file:
        return _whole(path, file)


def read_segment(path: Path, count: int, where: float) -> np.ndarray:
    """`segment(read_audio(path), count, where)`, by seeking where that gives the very same samples."""
    if needs_ffmpeg(path.name):
        return segment(read_audio(path), count, where)
    with _opened(path) as file:
        # A lossy decoder's or a resampler's output depends on where it started.
        if file.samplerate != RATE or not file.subtype.startswith("PCM") or file.frames < count:
            return segment(_whole(path, file), count, where)
        file.seek(_start(file.frames, count, where))
        return _converted(path, _mono(file.read(count, "float32", always_2d=True)), RATE)


def segment(clip: np.ndarray, count: int, where: float) -> np.ndarray:
    """`count` samples, from the clip's start if `where` is 0 to its end at nearly 1. A short clip is repeated."""
    if len(clip) < count:
        return np.resize(clip, count)
    start = _start(len(clip), count, where)
    return clip[start : start + count]


def quantised(wave: np.ndarray) -> np.ndarray:
    """Floats from -1 to 1 as 16 bits. A louder wave is turned down, not clipped."""
    scaled = wave * np.float32(FULL_SCALE / max(1.0, float(np.abs(wave).max())))
    return scaled.round().clip(max=FULL_SCALE - 1).astype(np.int16)


def needs_ffmpeg(name: str) -> bool:
    return name.lower().endswith(FFMPEG_SUFFIXES)


def find_ffmpeg(path: Path) -> str:
    if (program := shutil.which("ffmpeg")) is None:
        raise UserError(
            f"{path} is M4A, which is read through ffmpeg, and ffmpeg is not installed. Install it, or convert the "
            "files on a machine that has it, which also makes them faster to read:\n"
            """  find FOLDER -name '*.m4a' -exec sh -c 'ffmpeg -nostdin -i "$0" -ac 1 -ar 16000 "${0%.*}.wav"' {} ';'"""
        )
    return program


def _start(length: int, count: int, where: float) -> int:
    return int(where * (length - count + 1))


@contextmanager
def _opened(path: Path) -> Iterator[soundfile.SoundFile]:
    try:
        # As bytes, since soundfile can't encode a name that is not UTF-8.
        with soundfile.SoundFile(path if sys.platform == "win32" else os.fsencode(path)) as file:
            yield file
    except soundfile.SoundFileError as error:
        cause = getattr(error, "error_string", str(error)).rstrip(".")
        raise _unreadable(path, f"{cause}; 16-bit WAV is always read") from error


def _whole(path: Path, file: soundfile.SoundFile) -> np.ndarray:
    most = MOST_HOURS * 3600 * file.samplerate
    if most < file.frames < OPEN_ENDED:
        raise _unreadable(path, TOO_LONG)
    blocks: list[np.ndarray] = []
    while not blocks or len(blocks[-1]) == BLOCK:  # The header of a corrupt or streamed file may claim any length.
        if len(blocks) * BLOCK > most:
            raise _unreadable(path, TOO_LONG)
        blocks.append(_mono(file.read(BLOCK, "float32", always_2d=True)))
    wave = np.concatenate(blocks)
    if _is_cut_short(path, file, len(wave)):
        raise _unreadable(path, CUT_SHORT)
    return _converted(path, wave, file.samplerate)


def _is_cut_short(path: Path, file: soundfile.SoundFile, frames: int) -> bool:
    """libsndfile reads what there is of most formats, and at best tells of the rest in its log."""
    if file.format == "OGG":  # A recorder may leave out the mark of the end, but not a part of a page.
        page = path.read_bytes().rpartition(b"OggS\0")[2]  # 21 more bytes, a count of segments, and their sizes.
        return len(page) < 22 or len(page) < 22 + page[21] + sum(page[22 : 22 + page[21]])
    if file.format == "MP3":  # Without this header, the length is a guess.
        return frames < 0.98 * file.frames and bool(re.search(b"Xing|Info|VBRI", path.read_bytes()))
    sizes = re.findall(r"(?:data|SSND|Riff size) *: (\d+) \(should be (\d+)\)", file.extra_info)
    # Some programs count the header in.
    return any(int(found) + 128 < int(claimed) < OPEN_ENDED for claimed, found in sizes)


def _mono(channels: np.ndarray) -> np.ndarray:
    return channels[:, 0] if channels.shape[1] == 1 else channels.mean(axis=1)


def _converted(path: Path, wave: np.ndarray, rate: int) -> np.ndarray:
    if not np.isfinite(wave).all():
        raise _unreadable(path, "it holds NaN or infinity")
    if rate != RATE and len(wave):
        wave = soxr.resample(wave, rate, RATE)
    if len(wave) == 0:
        raise _unreadable(path, "it is empty")
    return quantised(wave)


def _through_ffmpeg(path: Path) -> tuple[np.ndarray, int]:
    # The format is named, or a playlist in disguise could send ffmpeg to other files and hosts.
    source = ["-protocol_whitelist", "file", "-f", "mov", "-i", f"file:{path}"]
    output = ["-vn", "-ac", "1", "-rematrix_maxval", "1", "-ar", str(RATE), "-f", "f32le"]
    output += ["-t", str(MOST_HOURS * 3600 + 1), "-"]
    done = subprocess.run([find_ffmpeg(path), "-nostdin", "-v", "error", *source, *output], capture_output=True)
    if done.returncode:
        raise _unreadable(path, "ffmpeg: " + done.stderr.decode(errors="replace").strip().rpartition("\n")[2])
    if b"partial file" in done.stderr:
        raise _unreadable(path, CUT_SHORT)
    if len(wave := np.frombuffer(done.stdout, "<f4")) > MOST_HOURS * 3600 * RATE:
        raise _unreadable(path, TOO_LONG)
    return wave, RATE


def _unreadable(path: Path, cause: str) -> UserError:
    return unreadable(path, "audio", cause)
