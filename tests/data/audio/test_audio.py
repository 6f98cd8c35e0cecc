import shutil
import subprocess

import numpy as np
import pytest
import soundfile
import soxr
import torch
from scipy.io import wavfile

from batchlab.data import audio_folder
from batchlab.data.cache.decoding import decode_once
from batchlab.data.loader import Loader
from batchlab.data.modalities.audio.decoding import read_audio, read_segment

needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")
FORMS = [
    ("a.wav", 16000, 1, "PCM_16"),
    ("a.WAV", 8000, 1, "PCM_U8"),
    ("a.wav", 16000, 3, "PCM_24"),
    ("a.wav", 44100, 2, "FLOAT"),
    ("a.flac", 16000, 1, "PCM_16"),
    ("a.flac", 96000, 2, "PCM_24"),
    ("a.ogg", 22050, 2, "VORBIS"),
    ("a.opus", 16000, 1, "OPUS"),
    ("a.opus", 48000, 2, "OPUS"),
    ("a.mp3", 44100, 2, "MPEG_LAYER_III"),
]


def write_tone(path, rate=16000, channels=1, subtype=None, seconds=1.0, hertz=440):
    path.parent.mkdir(parents=True, exist_ok=True)
    tone = 0.5 * np.sin(2 * np.pi * hertz * np.arange(int(rate * seconds)) / rate)
    container = "OGG" if path.suffix == ".opus" else None
    soundfile.write(path, np.tile(tone[:, None], channels), rate, subtype, format=container)
    return path


def pitch(wave):
    return np.abs(np.fft.rfft(wave, 16000)).argmax()


def assert_is_the_tone(wave):
    assert wave.dtype == np.int16
    assert len(wave) == pytest.approx(16000, abs=800)
    assert pitch(wave) == 440
    assert wave[1000:15000].std() / 32768 == pytest.approx(0.5 / 2**0.5, rel=0.15)  # Opus is a speech codec.


@pytest.mark.parametrize(("name", "rate", "channels", "subtype"), FORMS)
def test_every_form_becomes_mono_at_16_khz_and_seeking_changes_nothing(tmp_path, name, rate, channels, subtype):
    path = write_tone(tmp_path / name, rate, channels, subtype)
    whole = read_audio(path)
    assert_is_the_tone(whole)
    spare = len(whole) - 5000
    for where, start in ((0, 0), (0.5, (spare + 1) // 2), (1 - 1e-9, spare)):
        assert np.array_equal(read_segment(path, 5000, where), whole[start : start + 5000])
    assert np.array_equal(read_segment(path, 40000, 0.7), np.pad(whole, (0, 40000 - len(whole)), "wrap"))


def test_16_bits_pass_unchanged_channels_are_averaged_and_loud_floats_are_not_clipped(tmp_path):
    samples = np.array([-32768, -1, 0, 7, 32767], np.int16)
    wavfile.write(tmp_path / "a.wav", 16000, samples)
    assert read_audio(tmp_path / "a.wav").tolist() == samples.tolist()
    wavfile.write(tmp_path / "a.wav", 16000, np.array([[100, 0], [-40, 20]], np.int16))
    assert read_audio(tmp_path / "a.wav").tolist() == [50, -10]
    wavfile.write(tmp_path / "a.wav", 16000, np.array([-2000, 1000, 500], np.float32))
    assert read_audio(tmp_path / "a.wav").tolist() == [-32768, 16384, 8192]


def test_what_lies_above_8_khz_does_not_fold_down(tmp_path):
    assert np.abs(read_audio(write_tone(tmp_path / "a.wav", 48000, hertz=12000))[200:-200]).max() <= 2


@pytest.mark.parametrize("content", [b"", b"RIFF", b"notes", np.zeros(0, np.int16), np.array([np.nan], np.float32)])
def test_a_file_with_no_sound_in_it_is_named(tmp_path, content):
    path = tmp_path / "a.wav"
    path.write_bytes(content) if isinstance(content, bytes) else wavfile.write(path, 16000, content)
    with pytest.raises(ValueError, match=r"a\.wav can't be read as audio"):
        read_audio(path)


def test_real_wavs_of_every_kind(real_data):
    paths = sorted((real_data / "formats/wav").glob("*.wav"))
    too_wide = [path for path in paths if any(f"{bits}bit." in path.name for bits in (36, 45, 53, 64))]
    assert (len(paths), len(too_wide)) == (18, 4)
    for path in paths:
        if path in too_wide:
            with pytest.raises(ValueError, match="16-bit WAV"):
                read_audio(path)
        else:
            assert len(read_audio(path)) == pytest.approx(soundfile.info(path).duration * 16000, abs=1)


@needs_ffmpeg
def test_m4a_is_read_through_ffmpeg_and_a_playlist_in_disguise_is_not_followed(tmp_path):
    wav = write_tone(tmp_path / "a.wav", 44100, 2)
    subprocess.run(["ffmpeg", "-v", "error", "-i", wav, tmp_path / "a.m4a"], check=True)
    assert_is_the_tone(read_audio((tmp_path / "a.m4a").rename(tmp_path / "-odd: name.m4a")))
    subprocess.run(["ffmpeg", "-v", "error", "-i", wav, "-movflags", "faststart", tmp_path / "a.m4a"], check=True)
    (tmp_path / "a.m4a").write_bytes((tmp_path / "a.m4a").read_bytes()[:-4000])
    with pytest.raises(ValueError, match="cut short"):
        read_audio(tmp_path / "a.m4a")
    (tmp_path / "list.m4a").write_text("ffconcat version 1.0\nfile a.wav\n")
    with pytest.raises(ValueError, match="can't be read as audio"):
        read_audio(tmp_path / "list.m4a")


def test_an_m4a_that_was_converted_in_place_counts_once(tmp_path):
    write_tone(tmp_path / "anna/1.wav")
    (tmp_path / "anna/1.m4a").touch()
    assert len(audio_folder(tmp_path).items) == 1


def test_crops_lie_anywhere_in_a_clip_and_are_keyed_by_seed_step_and_position(tmp_path):
    (tmp_path / "anna").mkdir()
    wavfile.write(tmp_path / "anna/1.wav", 16000, np.arange(3440 + 4, dtype=np.int16))
    items = audio_folder(tmp_path, crop_frames=20).items

    def run(first_step=1, **options):
        return torch.stack([batch.inputs for batch in Loader(**options).training(items, [[0] * 50] * 2, first_step)])

    crops = run()
    assert crops.shape == (2, 50, 3440)
    assert (crops.diff() == 1).all()
    assert crops[:, :, 0].unique().tolist() == [0, 1, 2, 3, 4]
    assert torch.equal(crops, run(workers=2))
    assert torch.equal(crops[1], run(first_step=2)[0])
    assert not torch.equal(crops, run(seed=1))
    assert torch.equal(run(transform=torch.neg), -crops)


def test_each_speed_is_a_new_speaker_at_its_own_pitch(tmp_path):
    for name, hertz in (("anna", 1000), ("ben", 2000)):
        write_tone(tmp_path / name / "1.wav", hertz=hertz, seconds=3)
    items = audio_folder(tmp_path, crop_frames=100, speeds=[0.9, 1, 1.1]).items.with_variants()
    batch = next(Loader().training(items, [range(6)]))
    heard = {items.classes[label]: pitch(wave.numpy()) for label, wave in zip(batch.labels, batch.inputs, strict=True)}
    assert heard == {"anna@0.9": 900, "anna": 1000, "anna@1.1": 1100, "ben@0.9": 1800, "ben": 2000, "ben@1.1": 2200}


def test_the_cache_gives_the_very_samples_of_the_files(tmp_path):
    for number, (name, *form) in enumerate(FORMS):
        write_tone(tmp_path / f"speaker{number}" / name, *form, seconds=0.3 + 0.2 * number)
    items = audio_folder(tmp_path, crop_frames=80, speeds=[1, 1.1]).items
    cached = decode_once(items.source, items.indices, 1, 0)
    rows, draws = np.arange(20), np.linspace(0, 0.99, 20)
    expected = items.source.read(rows, draws), *items.source.read(items.indices)
    shutil.rmtree(tmp_path)
    torch.testing.assert_close((cached.read(rows, draws), *cached.read(items.indices)), expected, rtol=0, atol=0)


@pytest.mark.parametrize(("name", "rate", "channels", "subtype"), [*FORMS, ("a.aiff", 16000, 1, "PCM_16")])
def test_a_file_that_is_cut_short_is_refused(tmp_path, name, rate, channels, subtype):
    path = write_tone(tmp_path / name, rate, channels, subtype, seconds=4)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 9 // 10])
    with pytest.raises(ValueError, match="can't be read as audio"):
        read_audio(path)


@pytest.mark.parametrize(
    "size", [0xFFFFFFFF, 0xFFFFFFDB, 0x80000000, 0x7FFFFFFF, 0x7FFFF000, 0x3FFFFFFF, 2 * 10**9, None, 8000, 0]
)
@pytest.mark.parametrize("riff_too", [False, True])
@pytest.mark.parametrize(("channels", "subtype"), [(1, "PCM_16"), (1, "PCM_U8"), (2, "PCM_24"), (2, "FLOAT")])
def test_a_wav_whose_writer_did_not_know_its_size_is_read(tmp_path, size, riff_too, channels, subtype):
    path = write_tone(tmp_path / "a.wav", channels=channels, subtype=subtype)
    whole, content = read_audio(path), bytearray(path.read_bytes())
    for place in [content.index(b"data") + 4, *[4] * riff_too]:
        content[place : place + 4] = (len(content) if size is None else size).to_bytes(4, "little")
    path.write_bytes(content)
    assert len(found := read_audio(path)) == len(whole)
    assert np.array_equal(found, whole)
    assert np.array_equal(read_segment(path, 1000, 1 - 1e-9), whole[-1000:])


@pytest.mark.parametrize("tag", [b"LIST\xe8\3\0\0", b"id3 \xe8\3\0\0", b"ID3\3\0\0\0\0"])
def test_tags_after_the_samples_are_not_played(tmp_path, tag):
    path = write_tone(tmp_path / "a.wav")
    path.write_bytes(path.read_bytes() + tag + b"x" * 1000)
    assert len(read_audio(path)) == 16000


@pytest.mark.parametrize(("name", "rate", "channels", "subtype"), FORMS[6:])
def test_joined_files_are_read_to_the_end(tmp_path, name, rate, channels, subtype):
    first, second = (write_tone(tmp_path / f"{hertz}{name}", rate, channels, subtype, 2, hertz) for hertz in (440, 880))
    (tmp_path / name).write_bytes(first.read_bytes() + second.read_bytes())
    wave = read_audio(tmp_path / name)
    assert (len(wave), pitch(wave[4000:]), pitch(wave[-20000:])) == (pytest.approx(64000, abs=2000), 440, 880)


@pytest.mark.parametrize(("name", "subtype"), [("a.mp3", "MPEG_LAYER_III"), ("a.ogg", "VORBIS"), ("a.flac", "PCM_16")])
def test_joined_files_of_two_rates_are_read_rightly_or_refused(tmp_path, name, subtype):
    first, second = (write_tone(tmp_path / f"{rate}{name}", rate, 1, subtype, 2) for rate in (44100, 32000))
    (tmp_path / name).write_bytes(first.read_bytes() + second.read_bytes())
    try:
        wave = read_audio(tmp_path / name)
    except ValueError as error:  # Which formats FFmpeg follows through a change of rate depends on its version.
        assert name != "a.mp3" and "encoded again as one" in str(error)  # noqa: PT017, PT018
    else:
        assert (len(wave), pitch(wave[-20000:])) == (pytest.approx(64000, abs=2000), 440)


@pytest.mark.parametrize(
    ("name", "seconds"),
    {
        **dict.fromkeys(["streamed.flac", "vbr_piped.mp3", "length_0.wav", "length_too_short.wav"], 10),
        **dict.fromkeys(["joined_20s.mp3", "chained_20s.ogg"], 20),
    }.items(),
)
def test_real_files_whose_headers_mislead(real_data, name, seconds):
    assert len(read_audio(real_data / "cases" / name)) / 16000 == pytest.approx(seconds, abs=0.1)


def test_a_long_clip_is_resampled_in_pieces_as_it_would_be_whole(tmp_path):
    wave = np.random.default_rng(0).uniform(-0.5, 0.5, 2_500_000).astype(np.float32)
    wavfile.write(tmp_path / "a.wav", 44100, wave)
    assert np.array_equal(read_audio(tmp_path / "a.wav"), (soxr.resample(wave, 44100, 16000) * 32768).round())


@pytest.mark.parametrize("gain", [-1, -0.9])
def test_channels_that_cancel_are_not_mixed(tmp_path, gain):
    tone = read_audio(write_tone(tmp_path / "a.wav"))
    wavfile.write(tmp_path / "a.wav", 16000, np.c_[tone, gain * tone].astype(np.int16))
    with pytest.warns(UserWarning, match=r"out of phase.*\n.*a\.wav"):
        assert np.array_equal(read_segment(tmp_path / "a.wav", 16000, 0), tone)


def test_a_clip_beyond_the_limit_is_refused(tmp_path):
    wavfile.write(tmp_path / "a.wav", 1, np.zeros(4 * 3600 + 1, np.int16))
    with pytest.raises(ValueError, match="limit of 4 hours"):
        read_audio(tmp_path / "a.wav")
