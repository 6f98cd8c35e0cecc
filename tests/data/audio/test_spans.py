"""Spans and channels of recordings, against the same audio in files of its own."""

import json
import logging
import struct

import numpy as np
import pytest
import soundfile

import batchlab
from batchlab.cli import main
from batchlab.data import audio_folder, table
from batchlab.data.cache.decoding import decode_once
from batchlab.data.modalities.audio import spans
from batchlab.data.modalities.audio.decoding import read_audio, read_spans
from batchlab.data.modalities.audio.spans import Span
from batchlab.errors import UserError
from tests.support import losses

NOISE = np.random.default_rng(0).integers(-9000, 9000, (48000, 2)).astype(np.int16)
SMALL = ["dataset.crop_frames=20", "model=tdnn", "model.width=8", "model.n_mels=20", "trainer.steps=3", "batch_size=8"]


def decoded(corpus):
    items = corpus.items
    return [(items.classes[label], items.source.decode(row).tolist()) for row, label in enumerate(items.labels)]


@pytest.mark.parametrize(
    ("name", "rate", "options"),
    [
        ("a.wav", 16000, {}),
        ("a.flac", 44100, {}),
        ("a.sph", 8000, {"format": "NIST", "subtype": "ULAW"}),
        ("a.ogg", 22050, {}),
        ("a.mp3", 16000, {}),
    ],
)
def test_a_span_has_the_very_samples_of_a_file_that_was_cut_there(tmp_path, monkeypatch, name, rate, options):
    monkeypatch.setattr("batchlab.data.modalities.audio.containers.BLOCK", 5000)
    soundfile.write(tmp_path / name, NOISE, rate, **options)
    whole = np.concatenate([block for block, _ in spans.read_blocks(tmp_path / name)])
    wanted = {
        Span(0.5, 0.75): whole[rate // 2 : round(0.75 * rate)],
        Span(100, 12000, "samples", 1): whole[100:12000, 1],
        Span(1): whole[rate:],
        Span(0.1, len(whole) / rate + 0.3, channel=0): whole[rate // 10 :, 0],
    }
    for clip, samples in zip(read_spans(tmp_path / name, list(wanted)), wanted.values(), strict=True):
        soundfile.write(tmp_path / "cut.wav", samples, rate, "FLOAT")
        assert np.array_equal(clip, read_audio(tmp_path / "cut.wav"))
    faults = read_spans(tmp_path / name, [Span(7, 8), Span(0, 7), Span(0, 1, channel=2), Span(0, 1)])
    assert ["span_unit" in str(faults[0]), "span_unit" in str(faults[1]), "it has 2" in str(faults[2])] == [True] * 3
    assert len(faults[3]) == 16000


@pytest.fixture
def call(tmp_path):
    soundfile.write(tmp_path / "call.wav", NOISE[:, 0], 16000)
    return [("anna", NOISE[8000:16000, 0].tolist()), ("ben", NOISE[16000:48000, 0].tolist())]


def records(*rows):
    return "\n".join(json.dumps(row) for row in rows)


@pytest.mark.parametrize(
    ("name", "text", "unit"),
    [
        ("a.csv", "path,label,start,stop\ncall.wav,anna,0.5,1\ncall.wav,ben,1,3", "seconds"),
        ("a.csv", "path,label,Start (ms),End (ms)\ncall.wav,anna,500,1000\ncall.wav,ben,1000,", "milliseconds"),
        ("a.csv", "path;label;start;stop\ncall.wav;anna;0,5;1,0\ncall.wav;ben;1,000;3,000", "seconds"),
        ("a.csv", "path,label,onset,offset\ncall.wav,anna,0.5,1\ncall.wav,ben,1,-1", "seconds"),
        (
            "a.csv",
            "ID,duration,wav,start,stop,spk_id\na,3,call.wav,8000,16000,anna\nb,3,call.wav,16000,48000,ben",
            "samples",
        ),
        (
            "a.jsonl",
            records(
                {"audio_filepath": "call.wav", "offset": 0.5, "duration": 0.5, "label": "anna"},
                {"audio_filepath": "call.wav", "offset": 1, "duration": None, "label": "ben"},
            ),
            "seconds",
        ),
        (
            "a.json",
            records(
                {
                    "a": {"wav": {"file": "{data_root}/call.wav", "start": 8000, "stop": 16000}, "spk_id": "anna"},
                    "b": {"wav": {"file": "call.wav", "start": 16000, "stop": 48000}, "spk_id": "ben"},
                }
            ),
            "samples",
        ),
    ],
)
def test_each_form_of_table_gives_its_spans_and_says_their_unit(tmp_path, call, caplog, name, text, unit):
    (tmp_path / name).write_text(text)
    with caplog.at_level(logging.INFO):
        assert decoded(table(tmp_path / name)) == call
    assert f"are read as {unit}" in caplog.text


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("500,1000", "seconds, milliseconds or samples"),
        ("1.5,0.5", "stop after"),
        ("0:01,0:02", "plain number"),
        ('0,"1,500"', "plain number"),
    ],
)
def test_a_span_that_is_unclear_is_refused(tmp_path, call, row, message):
    (tmp_path / "a.csv").write_text(f"path,label,start,stop\ncall.wav,anna,{row}")
    with pytest.raises(UserError, match=message):
        table(tmp_path / "a.csv")
    (tmp_path / "a.csv").write_text("path,label,start,stop\ncall.wav,anna,500,1000")
    assert decoded(table(tmp_path / "a.csv", span_unit="milliseconds")) == call[:1]


@pytest.mark.parametrize(("duration", "name"), [(3, "call.wav"), (2, "call.wav#0-2s")])
def test_a_span_from_the_start_is_the_file_only_if_it_reaches_the_end(tmp_path, call, duration, name):
    (tmp_path / "a.csv").write_text(f"path,label,offset,duration\ncall.wav,anna,0,{duration}")
    source = table(tmp_path / "a.csv").items.source
    assert (source.name(0), len(source.decode(0))) == (name, duration * 16000)


def test_channels_come_from_sph2pipe_segments_or_a_column(tmp_path):
    soundfile.write(tmp_path / "call.sph", NOISE, 16000, format="NIST")
    both = [("anna", NOISE[:8000, 0].tolist()), ("ben", NOISE[:8000, 1].tolist())]
    (tmp_path / "utt2spk").write_text("a anna\nb ben\n")
    (tmp_path / "wav.scp").write_text("A /opt/sph2pipe -f wav -p -c 1 call.sph |\nB call.sph\n")
    (tmp_path / "segments").write_text("b B 0 0.5 1\na A 0 0.5\n")
    assert decoded(table(tmp_path)) == both
    assert table(tmp_path, recordings="segments").items.recordings.tolist() == [0, 1]
    (tmp_path / "a.csv").write_text("path,label,side,start,stop\ncall.sph,anna,A,0,0.5\ncall.sph,ben,1,0,0.5")
    assert decoded(table(tmp_path / "a.csv", channel_column="side")) == both


def test_sphere_files_are_found_whatever_their_suffix_and_refused_when_cut_short(tmp_path):
    (tmp_path / "anna").mkdir()
    for name in ("1.sph", "2.WAV", "3.sph", "3.wav"):
        soundfile.write(tmp_path / "anna" / name, NOISE[:, 0], 16000, format="NIST", endian="BIG")
    assert decoded(audio_folder(tmp_path)) == [("anna", NOISE[:, 0].tolist())] * 3
    (tmp_path / "short.sph").write_bytes((tmp_path / "anna/1.sph").read_bytes()[:50_000])
    with pytest.raises(UserError, match="cut short"):
        read_audio(tmp_path / "short.sph")


def test_a_compressed_recording_is_decoded_once_for_all_its_spans(tmp_path, monkeypatch):
    rows = [f"{name}.ogg,s{n % 7},{n / 100},{n / 100 + 0.5}" for n in range(100) for name in "ab"]
    for name in "ab":
        soundfile.write(tmp_path / f"{name}.ogg", NOISE[:, 0], 16000)
    (tmp_path / "a.csv").write_text("\n".join(["path,label,start,stop", *rows]))
    source, opened, read_blocks = table(tmp_path / "a.csv").items.source, [], spans.read_blocks
    monkeypatch.setattr(spans, "read_blocks", lambda path: opened.append(path.name) or read_blocks(path))
    cached = decode_once(source, np.arange(200), 1, workers=0)
    assert opened == ["a.ogg", "b.ogg"]
    assert np.array_equal(cached.cached_bytes(150).view(np.int16), source.decode(150))


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Eight speakers in the second channel of two recordings, as a Kaldi folder, and cut into a file each."""
    root, rng, lines = tmp_path_factory.mktemp("corpus"), np.random.default_rng(0), {"segments": [], "utt2spk": []}
    for recording in "AB":
        waves = rng.integers(-9000, 9000, (24 * 7000, 2)).astype(np.int16)
        soundfile.write(root / f"{recording}.flac", waves, 22050)
        for turn in range(24):
            speaker, start, stop = f"s{turn * 3 % 8}", 7000 * turn, 7000 * turn + int(rng.integers(4000, 7000))
            (root / "cut" / speaker).mkdir(parents=True, exist_ok=True)
            utterance = f"{speaker}-{recording}{turn}"
            soundfile.write(root / f"cut/{speaker}/{utterance}.wav", waves[start:stop, 1], 22050)
            lines["segments"].append(f"{utterance} {recording} {start / 22050:.6f} {stop / 22050:.6f}")
            lines["utt2spk"].append(f"{utterance} {speaker}")
    (root / "kaldi").mkdir()
    for name, own in (lines | {"wav.scp": ["A A.flac", "B B.flac"]}).items():
        (root / "kaldi" / name).write_text("\n".join(own))
    (root / "trials").write_text("s0-A0 s0-B8 target\ns0-A0 s3-A1 nontarget\ns3-B9 s3-A1 target\ns3-B9 s0-B8 nontarget")
    return root


@pytest.mark.slow
def test_spans_train_score_and_embed_as_the_same_clips_in_files(corpus, tmp_path):
    shared = [*SMALL, "dataset.speeds=[1,1.1]", f"dataset.trials={corpus}/trials", "dataset.validation=none"]
    files = batchlab.train("dataset=audio_folder", f"dataset.root={corpus}/cut", *shared, folder=tmp_path / "files")
    shared += ["dataset=table", f"dataset.path={corpus}/kaldi", "dataset.channel=1", "dataset.keep_together=[]"]
    for cache in ("true", "false"):
        named = [f"dataset.test_sets={{again:{corpus}/trials}}"] * (cache == "false")
        run = batchlab.train(*shared, f"loader.cache={cache}", *named, folder=tmp_path / cache)
        assert losses(tmp_path / cache) == losses(tmp_path / "files")
        assert (run["validation"], run["test"]) == (files["validation"], files["test"])
        assert (tmp_path / cache / "scores.csv").read_text() == (tmp_path / "files/scores.csv").read_text()
    assert run["test_sets"]["again"] == run["test"]
    assert batchlab.load(tmp_path / "true").evaluate()["test"] == pytest.approx(files["test"], abs=1e-4)

    main(["embed", str(tmp_path / "true"), str(corpus / "kaldi"), "--channel=1", f"--out={tmp_path}/xvector.ark"])
    ark, model = (tmp_path / "xvector.ark").read_bytes(), batchlab.load(tmp_path / "files")
    lines = [line.split() for line in (tmp_path / "xvector.scp").read_text().splitlines()]
    assert [key for key, _ in lines] == (corpus / "kaldi/utt2spk").read_text().split()[::2]
    for key, place in lines[::9]:
        mark, size, length, *vector = struct.unpack_from("<5sbi128f", ark, offset := int(place.rpartition(":")[2]))
        assert (ark[:offset].endswith(f"{key} ".encode()), mark, size, length) == (True, b"\0BFV ", 4, 128)
        assert vector == pytest.approx(model.embed(corpus / f"cut/{key[:2]}/{key}.wav")[0], abs=1e-5)

    for form, labels in (("kaldi", [[]] * 4), ("wespeaker", [["target"], ["nontarget"]] * 2)):
        model.evaluate(scores=tmp_path / "trials.score", scores_format=form)
        written = [line.split() for line in (tmp_path / "trials.score").read_text().splitlines()]
        expected = [line.split(",") for line in (tmp_path / "files/scores.csv").read_text().splitlines()[1:]]
        assert written == [[a, b, score, *label] for (score, a, b, _), label in zip(expected, labels, strict=True)]
