"""What the second release stored that the first had no form of. Its names and keys are in test_released.py."""

import dataclasses
import json
import shutil

import numpy as np
import pytest
import safetensors.numpy

import batchlab
from batchlab.cli import main
from tests.stored_data import write_all, write_messy_table
from tests.support import REPOSITORY, contents, history, losses, metrics, splits_of

pytestmark = pytest.mark.slow

STORED = REPOSITORY / "tests/stored/release2"
ANSWERS, MATCHES, UNSTOPPED = (
    json.loads((STORED / f"{name}.json").read_text()) for name in ("answers", "matches", "unstopped")
)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    write_all(tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.filterwarnings("ignore:The thresholds were fitted on this very data")
@pytest.mark.parametrize("run", ANSWERS)
def test_a_run_gives_its_answers_and_its_scores(run, home):
    model, items = batchlab.load(run), ANSWERS[run]["items"]
    found = dataclasses.asdict(model.verify(*(item if isinstance(item, str) else np.array(item) for item in items)))
    assert {name: found[name] for name in ANSWERS[run]["answer"]} == pytest.approx(ANSWERS[run]["answer"], abs=1e-3)
    stored, again = metrics(home / run)["test"], model.evaluate()["test"]
    assert [again["map_at_r"], again["eer"]] == pytest.approx([stored["map_at_r"], stored["eer"]], abs=0.01)


@pytest.mark.parametrize("run", ["aligned", "adapter", "adapted_run", "speakers"])
def test_a_finished_run_is_known_by_its_own_command_and_is_reported(run, home):
    before = history(home / run), metrics(home / run)
    batchlab.train(*json.loads((home / run / "request.json").read_text())["overrides"], folder=run)
    assert (history(home / run), metrics(home / run)) == before
    assert main(["compare", run]) == 0


def test_a_run_still_notices_that_a_file_it_was_made_from_has_changed(home, capsys):
    detector = home / "detector.onnx"
    detector.write_bytes(detector.read_bytes().replace(np.float32(0.4375).tobytes(), np.float32(0.5).tobytes()))
    assert main(["resume", "aligned", "trainer.steps=9"]) == 2
    assert "detector" in capsys.readouterr().err


@pytest.mark.parametrize("run", ["aligned", "adapter", "adapted_run"])
def test_a_finished_run_is_extended(run, home):
    before = history(home / run)
    assert main(["resume", run, "trainer.steps=9"]) == 0
    assert (losses(home / run)[:6], metrics(home / run)["steps"]) == ([row["loss"] for row in before], 9)


@pytest.mark.parametrize("run", UNSTOPPED)
def test_an_unfinished_run_ends_as_it_would_have(run, home):
    assert main(["resume", run]) == 0
    assert "after step 3" in (home / run / "train.log").read_text()
    assert list(map(float, losses(home / run))) == pytest.approx(UNSTOPPED[run]["losses"], rel=2e-5)
    weights = safetensors.numpy.load_file(home / run / "weights.safetensors")
    norms = {name: np.linalg.norm(values) for name, values in weights.items()}
    assert norms == pytest.approx(UNSTOPPED[run]["weight_norms"], rel=2e-5)


@pytest.mark.filterwarnings("ignore:In this gallery")
@pytest.mark.parametrize("run", ["aligned", "calibrated"])
def test_a_gallery_gives_its_matches_and_takes_another_name(run):
    model = batchlab.load(run)
    enrolled = model.enroll("pictures/kind3/12.pgm", "people.gallery", name="kind3")
    assert enrolled.names == {"kind0": 2, "kind1": 2, "kind2": 2, "kind3": 1}
    (found,) = model.identify("pictures/kind1/7.pgm", "people.gallery", threshold=0.5)
    scores = {match.name: match.score for match in found.matches if match.name != "kind3"}
    assert scores == pytest.approx(MATCHES, abs=1e-5)


@pytest.mark.parametrize("model", ["auto", "adapter"])
def test_an_adapter_gives_its_weights_to_a_new_run(model, home):
    words = [word for word in metrics(home / "adapter")["overrides"] if word.startswith("dataset")]
    batchlab.train(
        *words,
        f"model={model}",
        "model.weights=adapter",
        "dataset.shared_names=different",
        "trainer.steps=0",
        folder="new",
    )
    assert (home / "new/weights.safetensors").read_bytes() == (home / "adapter/weights.safetensors").read_bytes()


def test_a_race_gives_its_verdict(home):
    (stored,) = json.loads((home / "race/verdict.json").read_text())["comparisons"]
    (now,) = batchlab.compare("race")["comparisons"]
    expected = stored | {"shortfall": pytest.approx(stored["shortfall"], rel=1e-3), "text": now["text"]}
    assert {name: now[name] for name in stored} == expected


def test_a_race_goes_on_and_trains_none_of_its_runs_again(home):
    before = {job: contents(job) for job in home.glob("race/tensor-*")}
    overrides = json.loads((home / "race/race.json").read_text())["overrides"]
    batchlab.race(*overrides, "hydra/launcher=basic", margin=0.001, max_runs=6, folder="race")
    assert (len(before), len(list(home.glob("race/tensor-*")))) == (4, 6)
    assert all(contents(job).items() >= files.items() for job, files in before.items())


def test_a_race_of_all_samplers_keeps_the_candidates_and_the_defaults_of_its_release(home, monkeypatch):
    monkeypatch.setattr("batchlab.report.document.Picture.png", b"")
    words = [word for word in json.loads((home / "race/race.json").read_text())["overrides"] if "sampler" not in word]
    batchlab.race(*words, "hydra/launcher=basic", margin=9, max_runs=10, folder="race")
    runs = [metrics(job) for job in home.glob("race/tensor-*")]
    assert {"priority", "distinct"} & {run["sampler"] for run in runs} == {"priority"}
    assert {run["choices"]["model"] for run in runs} == {"mlp"}
    assert list(home.glob("race/tensor-priority-default-*"))


@pytest.mark.parametrize("run", ["messy_by_classes", "messy_by_items", "messy_by_folds"])
def test_a_run_on_data_that_is_now_split_otherwise_keeps_its_split_and_its_scores(run, home):
    write_messy_table(home / "messy.csv")
    stored, again = metrics(home / run), batchlab.load(run).evaluate()
    assert again["protocol"] == stored["protocol"]["test"]
    numbers = {name: value for name, value in stored["test"].items() if isinstance(value, float)}
    assert {name: again["test"][name] for name in numbers} == pytest.approx(numbers, abs=0.01)

    overrides = [*json.loads((home / run / "request.json").read_text())["overrides"], "trainer.steps=8"]
    assert main(["resume", run, "trainer.steps=7"]) == 0
    extended = batchlab.train(*overrides, folder=run)
    assert (extended["steps"], extended["data"]["fingerprint"]) == (8, stored["data"]["fingerprint"])
    assert any("as batchlab 0.1 split it" in text for text in batchlab.compare(run)["comparisons"][0]["warnings"])
    with pytest.raises(batchlab.UserError, match="ambiguous_labels"):
        batchlab.train(*overrides, folder="new")


def test_the_classes_of_a_run_and_of_its_first_weights_are_known_as_trained_on(home):
    seen = set(json.loads((home / "aligned/model.json").read_text())["classes"])
    (home / "adapted_run/model.json").write_text(
        json.dumps(json.loads((home / "adapted_run/model.json").read_text()) | {"classes": []})
    )
    words = "dataset=folder", "dataset.root=pictures", "dataset.split_seed=7", "dataset.shared_names=same"
    for run in ("aligned", "adapted_run"):
        splits = splits_of(*words, f"model.weights={run}")
        assert seen.isdisjoint([*splits.validation.classes, *splits.test.classes])
