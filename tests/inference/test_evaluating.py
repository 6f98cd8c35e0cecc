import shutil

import numpy as np
import pytest

import batchlab
from batchlab.data import in_memory
from batchlab.evaluation import retrieval_metrics
from tests.support import contents, metrics, write_images

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("kind", ["faces", "drawings", "cropped voices"])
def test_with_no_keys_it_gives_the_runs_own_scores_and_changes_nothing(run_of, tmp_path, kind):
    run = run_of(kind)
    before, found = contents(run), batchlab.load(run).evaluate(scores=tmp_path / "scores.csv")
    assert (found["test"], found["protocol"]) == (metrics(run)["test"], metrics(run)["protocol"]["test"])
    assert (tmp_path / "scores.csv").read_text() == (run / "scores.csv").read_text()
    assert (found["own_test_data"], contents(run)) == (True, before)


@pytest.mark.parametrize("words", ["dataset.test_root=others", "dataset.root=others", "dataset.path=others/list.csv"])
def test_other_data_is_scored_whole_with_the_runs_preprocessing(faces, tmp_path, monkeypatch, words):
    monkeypatch.chdir(tmp_path)
    write_images(tmp_path / "others", [f"q{p}/{n}.jpg" for p in range(8) for n in range(4)])
    (tmp_path / "others/list.csv").write_text("".join(f"q{p}/{n}.jpg,{p}\n" for p in range(8) for n in range(4)))
    found, expected = faces.evaluate(words), retrieval_metrics(faces.embed("others"), np.arange(32) // 4)
    assert (found["own_test_data"], found["protocol"]["items"]) == (False, 32)
    assert found["test"] | expected == pytest.approx(found["test"])


def test_trials_without_labels_all_get_a_score(faces, files, tmp_path):
    (tmp_path / "trials").write_text("".join(f"p{n}/0.jpg p{n + 1}/0.jpg\n" for n in range(3, 23)))
    faces.evaluate(f"dataset.trials={tmp_path}/trials", scores=tmp_path / "out/scores.csv")
    score = float((tmp_path / "out/scores.csv").read_text().splitlines()[1].split(",")[0])
    assert score == pytest.approx(faces.verify(files / "p3/0.jpg", files / "p4/0.jpg").score, abs=1e-5)


def test_moved_data_keeps_its_split_changed_data_is_refused_and_known_classes_are_classified(tmp_path):
    y = np.arange(90) % 3
    x = np.random.default_rng(0).normal(size=(90, 4)) + 9 * np.eye(4)[y]
    np.savez(tmp_path / "a.npz", x=x, y=y)
    run = batchlab.train("dataset=tensor", f"dataset.path={tmp_path}/a.npz", "trainer.steps=3", folder=tmp_path / "run")
    model, moved = batchlab.load(tmp_path / "run"), (tmp_path / "a.npz").rename(tmp_path / "b.npz")
    assert model.evaluate(f"dataset.path={moved}")["test"] == run["test"]
    np.savez(tmp_path / "a.npz", x=x + 1, y=y)
    with pytest.raises(ValueError, match="no longer that of"):
        model.evaluate()
    found = model.evaluate(data=in_memory(np.r_[x[:30] + 0.1, x], np.r_[np.where(y == 0, 1, y)[:30], y]))
    trained_on = run["data"]["sizes"]["train"]["items"]
    assert (found["left_out"]["trained_on"], found["protocol"]["items"]) == (trained_on, 120 - trained_on)
    assert found["test"]["accuracy"] == 1 - 10 / (120 - trained_on)
    with pytest.raises(ValueError, match="trained on arrays"):
        model.evaluate(f"dataset.test_root={tmp_path}")


def test_a_moved_folder_keeps_the_runs_trial_list(faces, run_of, files, tmp_path):
    found = faces.evaluate(f"dataset.root={shutil.copytree(files, tmp_path / 'moved')}")
    assert (found["own_test_data"], found["test"]) == (True, metrics(run_of("faces"))["test"])


def test_a_runs_pattern_does_not_pick_among_other_files(files, tmp_path):
    words = "dataset=folder", f"dataset.root={files}", "dataset.pattern='[012].jpg'", "dataset.image_size=8"
    batchlab.train(*words, "model=mlp", "trainer.steps=0", folder=tmp_path / "run")
    write_images(tmp_path / "others", [f"{name}/{n}.jpg" for name in "abc" for n in range(5)])
    assert batchlab.load(tmp_path / "run").evaluate(f"dataset.root={tmp_path}/others")["protocol"]["items"] == 15


def test_a_table_is_found_from_any_folder_and_a_root_alone_is_a_folder(tmp_path, monkeypatch):
    names = [f"c{c}/{n}.png" for c in range(25) for n in range(3)]
    monkeypatch.chdir(write_images(tmp_path / "set", names))
    (tmp_path / "list.csv").write_text("".join(f"{name},{name[:-6]}\n" for name in names))
    words = "dataset=table", "dataset.path=../list.csv", "dataset.image_size=8", "model=mlp", "trainer.steps=0"
    run = batchlab.train(*words, folder=tmp_path / "run")
    monkeypatch.chdir(write_images(tmp_path / "else/where", [f"{name}/{n}.png" for name in "ab" for n in range(2)]))
    model = batchlab.load(tmp_path / "run")
    assert model.evaluate()["test"] == run["test"]
    assert model.evaluate("dataset.root=.")["protocol"]["items"] == 4
    with pytest.raises(ValueError, match="one of the inputs"):
        model.evaluate(scores=tmp_path / "list.csv")


def test_other_views_take_their_mean_from_the_training_part_of_other_data(faces, tmp_path):
    write_images(tmp_path, [f"{part}/{part}{c}/{n}.png" for part in ("train", "test") for c in range(3) for n in "ab"])
    found = faces.evaluate(f"dataset.root={tmp_path}", "evaluation.flip=false")["protocol"]
    assert (found["items"], found["subtract_mean"], "flip" in found) == (6, True, False)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("dataset.image_size=32", "the run's own"),
        ("dataset.split_seed=1", "the run's own"),
        ("dataset.trials=null", "with these keys, is no longer"),
        ("sampler=meta", "the run's own"),
        ("evaluation.wayz=[2]", "Did you mean evaluation.ways"),
        ("dataset=audio_folder dataset.root={}", "takes files of images"),
        ("dataset.test_root={} evaluation.flip=false", "come from the training data"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*name of a training class")
def test_mistakes_are_named(faces, files, words, message):
    with pytest.raises(batchlab.UserError, match=message):
        faces.evaluate(*words.format(files).split())
