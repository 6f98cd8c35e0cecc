"""SPHERE files that are compressed, as the LDC ships them."""

import numpy as np
import pytest

from batchlab import UserError
from batchlab.data.modalities.audio.decoding import read_audio

SAMPLES = np.random.default_rng(0).integers(-3000, 3000, 256 * 40)


def shorten(samples):
    """Version 2, in blocks of 256 samples that are each coded as they are, with Rice's code."""

    def rice(value, bits):
        return "0" * (value >> bits) + format(1 << bits | value % (1 << bits), "b")

    signed_little_endian, channels, block, lpc_order, means, skipped, energy, quit = 5, 1, 256, 0, 0, 0, 10, 4
    header = signed_little_endian, channels, block, lpc_order, means, skipped
    bits = "".join(rice(value.bit_length(), 2) + rice(value, value.bit_length()) for value in header)
    for values in samples.reshape(-1, block).tolist():
        bits += rice(0, 2) + rice(energy, 3) + "".join(rice(2 * v if v >= 0 else ~(2 * v), energy + 1) for v in values)
    bits += rice(quit, 2)
    bits += "0" * (-len(bits) % 32)
    return b"ajkg\2" + int(bits, 2).to_bytes(len(bits) // 8, "big")


def write(path, body, coding="pcm,embedded-shorten-v2.00"):
    fields = f"channel_count -i 1\nsample_count -i {len(SAMPLES)}\nsample_rate -i 16000\nsample_n_bytes -i 2\n"
    header = f"NIST_1A\n   1024\n{fields}sample_byte_format -s2 01\nsample_coding -s{len(coding)} {coding}\nend_head\n"
    path.write_bytes(header.encode().ljust(1024) + body)
    return path


@pytest.mark.parametrize("name", ["a.sph", "a.WAV", "a.wv1"])
def test_shorten_is_read_whatever_the_suffix(tmp_path, name):
    assert read_audio(write(tmp_path / name, shorten(SAMPLES))).tolist() == SAMPLES.tolist()


@pytest.mark.parametrize("body", [b"", b"ajkg\2" + bytes(200), SAMPLES.tobytes()], ids=["none", "corrupt", "other"])
@pytest.mark.parametrize(
    ("coding", "message"),
    [
        ("pcm,embedded-shorten-v2.00", "shorten.*sph2pipe"),
        ("ulaw,embedded-shorten-v2.00", "shorten.*sph2pipe"),
        ("mu-law,embedded-shorten-v1.09", "shorten.*sph2pipe"),
        ("pcm,embedded-wavpack-1.0", "wavpack.*w_decode"),
    ],
)
def test_what_cannot_be_decoded_names_its_compression_and_a_converter(tmp_path, body, coding, message):
    with pytest.raises(UserError, match=message):
        read_audio(write(tmp_path / "a.sph", body, coding))


def test_a_header_need_not_be_utf_8(tmp_path):
    path = write(tmp_path / "a.sph", shorten(SAMPLES))
    content = path.read_bytes()
    path.write_bytes(content[:1024].replace(b"end_head", b"speaker -s3 Zo\xeb\nend_head")[:1024] + content[1024:])
    assert read_audio(path).tolist() == SAMPLES.tolist()


def test_half_a_file_is_refused(tmp_path):
    with pytest.raises(UserError, match=r"cut short|sph2pipe"):
        read_audio(write(tmp_path / "a.sph", shorten(SAMPLES)[:9000]))
