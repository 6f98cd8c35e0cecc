"""Enrolled models, several test sets and error rates by group, in whole runs on audio."""

import csv
import shutil

import numpy as np
import pytest

import batchlab
from batchlab.data.formats.enrollment import enroll_models
from batchlab.data.formats.trials import read_trials
from batchlab.errors import UserError
from batchlab.evaluation import verification_metrics
from batchlab.evaluation.embedding import Embedder
from tests.support import write_voices

SMALL = ["dataset.crop_frames=20", "model=tdnn", "model.width=8", "trainer.steps=2", "dataset.validation=none"]
TESTED = [f"s{speaker:02}" for speaker in range(4, 8)]


@pytest.mark.parametrize(
    "text",
    [
        "7 a b\n8 c\n9 unused",
        "7,a\n8,c\n7,b\n7,a",
        "modelid\tsegmentid\tside\n7\ta\tA\n7\tb\tB\n8\tc\tA",
        "path;label\na;7\nb;7\nc;8",
        "a 7\nb 7\nc 8",
    ],
)
def test_each_form_of_list_gives_the_same_models_and_a_test_item_may_have_a_models_name(tmp_path, text):
    (tmp_path / "trials").write_text("7 x target\n8 x nontarget\n7 8 nontarget")
    (tmp_path / "models").write_text(text)
    trials, items = enroll_models(read_trials(tmp_path / "trials"), tmp_path / "models", None)
    members = ["".join(np.array(items)[trials.templates.items[trials.templates.templates == n]]) for n in range(4)]
    assert [(members[a], members[b]) for a, b in zip(trials.left, trials.right, strict=True)] == [
        ("ab", "x"),
        ("c", "x"),
        ("ab", "8"),
    ]
    left = trials.among(np.array([item not in "ac" for item in items]))
    assert ([names.tolist() for names in left.named_pairs], len(left.templates.items)) == ([["7", "7"], ["x", "8"]], 3)


def test_a_trial_of_an_item_that_its_model_is_enrolled_from_is_left_out(tmp_path):
    write_voices(tmp_path, [f"s0{speaker}/{n}.wav" for speaker in range(2) for n in range(3)])
    shutil.copy(tmp_path / "s00/1.wav", tmp_path / "s00/copy.wav")
    (tmp_path / "models").write_text("anna s00/0.wav s00/1.wav")
    tested = {"s00/0.wav": "target", "s00/copy.wav": "target", "s00/2.wav": "target", "s01/0.wav": "nontarget"}
    (tmp_path / "trials").write_text("".join(f"anna {item} {kind}\n" for item, kind in tested.items()))
    data = [
        f"dataset.test_root={tmp_path}",
        f"dataset.trials={tmp_path}/trials",
        f"dataset.enrollment={tmp_path}/models",
    ]
    result = batchlab.train("dataset=audio_folder", *data, *SMALL, "trainer.steps=0", folder=tmp_path / "run")
    with (tmp_path / "run/scores.csv").open() as file:
        assert [row["right"] for row in csv.DictReader(file)] == ["s00/2.wav", "s01/0.wav"]
    assert result["data"]["left_out"]["trials"] == 2
    assert "2 of the 4 test trials" in result["warnings"][0]


def test_a_row_whose_model_is_misspelt_is_not_lost_in_silence(tmp_path):
    (tmp_path / "trials").write_text("anna x target\nanna y nontarget")
    (tmp_path / "models").write_text("anna,a\nAnna,b\nben,c")
    with pytest.warns(UserWarning, match="no trial names their model.*\n.*: Anna"):
        enroll_models(read_trials(tmp_path / "trials"), tmp_path / "models", None)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("voices")
    write_voices(root / "wav", [f"s{speaker:02}/{clip}.wav" for speaker in range(10) for clip in range(5)])
    for name, speakers in (("trials", TESTED), ("dev", ["s08", "s09"])):
        lines = (f"{int(a == b)} {a} {b}/{clip}.wav\n" for a in speakers for b in speakers for clip in (3, 4))
        (root / name).write_text("".join(lines))
    (root / "spk2utt").write_text("".join(f"s0{n} s0{n}/0.wav s0{n}/1.wav s0{n}/2.wav\n" for n in range(4, 10)))
    (root / "pairs").write_text("1 s04/3.wav s04/0.wav\n0 s04/3.wav s05/4.wav\n")
    (root / "meta.csv").write_text("speaker,gender\ns04,f\ns05,f\ns06,m\ns07,m\n")
    return root


@pytest.mark.slow
def test_a_model_is_the_mean_of_its_clips_and_each_file_is_embedded_once(data, tmp_path, monkeypatch):
    embedded, embed = [], Embedder.__call__

    def counting(self, items, *others, **options):
        embedded.extend(map(items.source.name, items.indices))
        return embed(self, items, *others, **options)

    monkeypatch.setattr(Embedder, "__call__", counting)
    keys = ["dataset=audio_folder", f"dataset.root={data}/wav", f"dataset.trials={data}/trials", *SMALL]
    sets = f"dataset.test_sets={{pairs:{data}/pairs,again:{{trials:{data}/trials,enrollment:{data}/spk2utt}}}}"
    groups = ["evaluation.groups=[gender,duration]", f"dataset.metadata={data}/meta.csv"]
    run = batchlab.train(*keys, f"dataset.enrollment={data}/spk2utt", sets, *groups, folder=tmp_path)
    assert sorted(embedded) == [f"{speaker}/{clip}.wav" for speaker in TESTED for clip in range(5)]
    assert run["test_sets"]["again"] == run["test"]

    model, rows = batchlab.load(tmp_path), list(csv.DictReader((tmp_path / "scores.csv").read_text().splitlines()))
    for row in rows[::5]:
        mean = model.embed([data / f"wav/{row['left']}/{clip}.wav" for clip in range(3)]).mean(axis=0)
        cosine = mean @ model.embed(data / "wav" / row["right"])[0] / np.linalg.norm(mean)
        assert float(row["score"]) == pytest.approx(cosine, abs=1e-5)
    women = [row for row in rows if max(row["left"], row["right"]) < "s06"]
    expected = verification_metrics([float(row["score"]) for row in women], [int(row["target"]) for row in women])
    assert run["test"]["groups"]["gender"]["f"]["eer"] == pytest.approx(expected["eer"])
    assert sum(group["target_pairs"] for group in run["test"]["groups"]["duration"].values()) == 8
    assert "gender f: 4 + 4 pairs" in (tmp_path / "train.log").read_text()
    assert model.evaluate()["test"]["eer"] == run["test"]["eer"]


@pytest.mark.slow
def test_enrolled_validation_trials_calibrate_the_test_and_single_clips_calibrate_verify(data, tmp_path):
    keys = ["dataset=audio_folder", f"dataset.root={data}/wav", f"dataset.trials={data}/trials", *SMALL[:-1]]
    lists = [f"dataset.enrollment={data}/spk2utt", f"dataset.validation={data}/dev"]
    assert "act_dcf" in batchlab.train(*keys, *lists, folder=tmp_path / "run")["test"]
    assert "pessimistic" not in (tmp_path / "run/train.log").read_text()
    model = batchlab.load(tmp_path / "run")
    single = [
        model.verify(data / f"wav/{s}/0.wav", data / f"wav/{s}/{n}.wav").score for s in ("s08", "s09") for n in (3, 4)
    ]
    assert model._card.calibration.targets == pytest.approx(sorted(single), abs=1e-5)

    with pytest.raises(UserError, match=r"names age.*dataset\.metadata"):
        batchlab.train(*keys, *lists, "evaluation.groups=[age]", folder=tmp_path / "no column")
    with pytest.raises(UserError, match="No trial names a model"):
        batchlab.train(*keys[:2], f"dataset.trials={data}/pairs", lists[0], folder=tmp_path / "no model")
