"""The samples of an audio file, to its end, whatever its header says.

libsndfile is the faster and can seek, but stops where a header tells it to. FFmpeg reads the files for which that is
too early.
"""

import os
import re
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import av
import numpy as np
import soundfile

from batchlab.data.encoded import UnreadableError, unreadable
from batchlab.data.modalities.audio.sphere import compression_fault, sphere_field

FFMPEG_SUFFIXES = (".m4a", ".mp3")
FFMPEG_FORMATS = "mov,mp3,ogg,flac,wav,aiff,nistsphere"
"""The formats that FFmpeg may read. With others, a playlist in disguise could send it to other files and hosts."""
MOST_HOURS = 4
TOO_LONG = f"it is longer than the limit of {MOST_HOURS} hours"
CUT_SHORT = "it is cut short"
BLOCK = 1 << 20
OPEN_ENDED = 0x7F000000
"""The least of the sizes that programs write before they know the true one."""
HEADER_BYTES = 128
"""The slack allowed in a stated size. Some programs count a header in, or add a tag of this size."""
READERS = f"libsndfile {soundfile.__libsndfile_version__} PyAV {av.__version__}"
Block = tuple[np.ndarray, int]
"""Samples as float32 [frames, channels], and their rate."""


def read_blocks(path: Path) -> Iterator[Block]:
    with seekable(path) as file:
        if file is None:
            yield from _through_ffmpeg(path)
            return
        if MOST_HOURS * 3600 * file.samplerate < file.frames < OPEN_ENDED:
            raise not_audio(path, TOO_LONG)
        if file.format == "FLAC" and len(re.findall(rb"fLaC[\0\x80]\0\0\x22", path.read_bytes())) > 1:
            raise not_audio(path, "it is several FLAC files joined, which has to be encoded again as one")
        while len(block := file.read(BLOCK, "float32", always_2d=True)):
            yield block, file.samplerate
        # libsndfile reads what there is, and tells of the rest only in its log.
        sizes = re.findall(r"(?:data|SSND|Riff size) *: (\d+) \(should be (\d+)\)", file.extra_info)
        if any(
            int(found) + HEADER_BYTES < int(claimed) and not _is_placeholder(int(claimed)) for claimed, found in sizes
        ):
            raise not_audio(path, CUT_SHORT)


@contextmanager
def seekable(path: Path) -> Iterator[soundfile.SoundFile | None]:
    """Open a file with libsndfile, or yield None for a file that is left to FFmpeg."""
    if path.name.lower().endswith(FFMPEG_SUFFIXES) or compression_fault(path):
        yield None
        return
    try:
        with _open_sound_file(path) as file:
            yield file if _header_covers_all(path, file) else None
    except soundfile.SoundFileError as error:
        cause = getattr(error, "error_string", str(error)).rstrip(".")
        raise not_audio(path, f"{cause}; 16-bit WAV is always read") from error


def header_length(path: Path) -> tuple[int, int] | None:
    """Return the frames that a file claims to have, and their rate."""
    with suppress(soundfile.SoundFileError), _open_sound_file(path) as file:
        return file.frames, file.samplerate
    with suppress(av.FFmpegError, OSError, IndexError), path.open("rb") as raw, _container(raw) as container:
        rate = container.streams.audio[0].rate
        return ((container.duration or 0) * rate // av.time_base, rate) if rate else None
    return None


def not_audio(path: Path, cause: str) -> UnreadableError:
    return unreadable(path, "audio", cause)


def _open_sound_file(path: Path) -> soundfile.SoundFile:
    """Open a file by the bytes of its path, since soundfile can't encode a name that is not UTF-8."""
    return soundfile.SoundFile(path if sys.platform == "win32" else os.fsencode(path))


def _container(file: BinaryIO) -> av.container.InputContainer:
    options = {"format_whitelist": FFMPEG_FORMATS, "protocol_whitelist": "none", "ignore_length": "1"}
    # Before version 19, PyAV refuses a file whose tags are not UTF-8, unless it is told otherwise.
    lenient: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.partition(".")[0]) < 19 else {}
    return av.open(file, "r", options=options, **lenient)


def _is_placeholder(size: int) -> bool:
    """Return True for a size that stands for an unknown one: huge, or large and round but for a header."""
    return size >= OPEN_ENDED or (size > 10**8 and any((size + 64) % step <= 128 for step in (1 << 28, 10**9)))


def _header_covers_all(path: Path, file: soundfile.SoundFile) -> bool:
    if file.format == "OGG":
        content = path.read_bytes()
        page = content.rpartition(b"OggS\0")[2]  # 21 more bytes, a count of segments, and their sizes.
        # A recorder may leave out the mark of the end, but not a part of a page. Neither decoder minds.
        if len(page) < 22 or len(page) < 22 + page[21] + sum(page[22 : 22 + page[21]]):
            raise not_audio(path, CUT_SHORT)
        return content.count(b"OggS\0\x02") == 1  # The start of a stream.
    if file.format == "NIST":
        claimed = sphere_field(path, "sample_count")
        # Some count the samples of all channels.
        if claimed.isdecimal() and file.frames < int(claimed) != file.frames * file.channels:
            raise not_audio(path, CUT_SHORT)
    if file.format in ("WAV", "WAVEX"):
        with path.open("rb") as raw:
            return not _samples_follow_the_data_chunk(raw)
    return file.format != "MP3" and 0 < file.frames < OPEN_ENDED


def _samples_follow_the_data_chunk(wav: BinaryIO) -> bool:
    """Return True for a WAV whose recorder never finished its header. Decoders take the further samples for tags."""
    length, name = os.fstat(wav.fileno()).st_size, b""
    if not wav.read(12).startswith(b"RIFF"):
        return False
    while name != b"data" and wav.tell() + 8 <= length:
        name, size = struct.unpack("<4sI", wav.read(8))
        wav.seek(size + size % 2, os.SEEK_CUR)
    if (rest := length - wav.tell()) <= HEADER_BYTES:
        return False
    name, size = struct.unpack("<4sI", wav.read(8))
    is_chunk = re.fullmatch(rb"[\w ]{4}", name) and size <= rest
    return not (is_chunk or name.startswith((b"ID3", b"APET")))


def _through_ffmpeg(path: Path) -> Iterator[Block]:
    seconds, compressed = 0.0, compression_fault(path)
    try:
        with path.open("rb") as file, _container(file) as container:
            if not container.streams.audio:
                raise not_audio(path, "it has no sound track")
            if compressed and container.streams.audio[0].codec_context is None:
                raise not_audio(path, compressed)
            is_mp3, claimed = container.format.name == "mp3", (container.duration or 0) / av.time_base
            if claimed > MOST_HOURS * 3600 and container.format.name.startswith("mov"):
                raise not_audio(path, TOO_LONG)
            packets = lost = 0
            for packets, packet in enumerate(container.demux(audio=0), 1):  # noqa: B007
                try:
                    frames = packet.decode()
                except av.InvalidDataError:  # Such as the tags or headers where two files were joined.
                    frames, lost = [], lost + 1
                for frame in frames:
                    assert isinstance(frame, av.AudioFrame)
                    seconds += frame.samples / frame.sample_rate
                    yield _as_floats(frame), frame.sample_rate
    except (av.FFmpegError, OSError) as error:
        joined = "; files that were joined may have to be encoded again as one" * (seconds > 0)
        raise not_audio(path, compressed or f"{error.strerror}{joined}") from error
    if compressed and (lost or not seconds):
        raise not_audio(path, compressed)
    if lost > 3 + packets // 20 or (lost and not seconds):
        raise not_audio(path, f"{lost:,} of its {packets:,} packets are corrupt")
    if is_mp3:  # FFmpeg's length may be a guess from the file's size.
        counted = re.search(rb"(?s)(?:(?:Xing|Info)\0\0\0[\x01\x03\x07\x0f]|VBRI\0\x01.{8})(.{4})", path.read_bytes())
        claimed = seconds / max(packets, 1) * int.from_bytes(counted[1], "big") if counted else 0
    if seconds < 0.98 * claimed - 0.1:
        raise not_audio(path, CUT_SHORT)


def _as_floats(frame: av.AudioFrame) -> np.ndarray:
    samples = frame.to_ndarray()
    samples = samples.T if frame.format.is_planar else samples.reshape(frame.samples, -1)
    if samples.dtype.kind == "f":
        return samples.astype(np.float32)
    half = 2 ** (8 * samples.itemsize - 1)
    return (samples / half - (samples.dtype.kind == "u")).astype(np.float32)
