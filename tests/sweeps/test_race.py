"""Races that really train."""

import json
import re
import signal
from dataclasses import asdict

import numpy as np
import pytest
from joblib.externals.loky import get_reusable_executor
from PIL import Image

import batchlab
from batchlab.cli import main
from batchlab.runs.race import RaceRecord
from batchlab.runs.request import Request
from batchlab.sweeps.folder import Command, add_command, read_commands
from tests.support import command_in_report, contents, metrics, outcome, running, wait_for, write_images

pytestmark = pytest.mark.slow
IN_PROCESS = "hydra/launcher=basic"


@pytest.fixture
def side_by_side(vectors, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return [*vectors, "trainer.steps=4", "batch_size=32", "trainer.precision=fp32", "hydra.sweeper.final=false"]


@pytest.fixture
def small(side_by_side):
    return [*side_by_side, IN_PROCESS]


def verdict(folder):
    (comparison,) = json.loads((folder / "verdict.json").read_text())["comparisons"]
    return comparison


def jobs(folder):
    return {path.parent: contents(path.parent) | {".lock": None} for path in folder.glob("*/metrics.json")}


def finished(folder):
    return [job for job in jobs(folder) if metrics(job)["status"] == "finished"]


def test_a_race_decides_trains_nothing_twice_and_takes_a_further_sampler(small, tmp_path, capsys):
    command = ["race", *small, "--margin", "0.2"]
    assert main([*command, "sampler=random,meta"]) == 0
    printed, (folder,) = capsys.readouterr().out, tmp_path.glob("outputs/sweeps/races/*")
    assert re.search(
        r"margin of 0\.2.*likely to take \d+ s.*Still in: \w+ and \w+\. About \d+ s left", printed, re.DOTALL
    )
    first, found = jobs(folder), verdict(folder)
    assert (found["decided"], found["runs"], found["splits_vary"]) == (True, len(first), True)
    records = [metrics(job) for job in first]
    splits = {(record["seed"], record["data"]["fingerprint"], record["initial_weights"]) for record in records}
    assert len(splits) == len({split for _, split, _ in splits}) == len(first) / 2
    assert len({json.loads((job / "test_detail.json").read_text())["bootstrap"]["resamples"] for job in first}) == 1

    again = command_in_report(folder, small)
    again.insert(1, IN_PROCESS)
    assert main(again) == main(["resume", str(folder)]) == main(["compare", str(folder)]) == 0
    assert (jobs(folder), verdict(folder)) == (first, found)

    assert main([*command, "sampler=random,meta,hard"]) == 0
    assert jobs(folder).items() > first.items()
    assert sorted(verdict(folder)["candidates"] + verdict(folder)["ruled_out"]) == ["hard", "meta", "random"]


def test_killed_it_ends_as_it_would_have_and_so_does_the_sweeper_under_joblib(side_by_side, tmp_path, capfd):
    words, goal = [*side_by_side, "model=mlp", "sampler=m_per_class,meta"], {"margin": 0.0001, "max_runs": 8}
    (whole,) = batchlab.race(*words, IN_PROCESS, **goal, folder="whole")["comparisons"]
    assert (whole["decided"], whole["runs"], "Still open" in whole["text"]) == (False, 8, True)

    sweeper = ["-m", "batchlab", "train", "-m", "hydra/sweeper=race", *words, "hydra.sweep.dir=cut"]
    sweeper += [f"hydra.sweeper.{key}={value}" for key, value in goal.items()]
    with running(*sweeper, cwd=tmp_path) as process:
        wait_for(lambda: len(list(tmp_path.glob("cut/*/history.csv"))) >= 3, process)
        process.send_signal(signal.SIGKILL)
    capfd.readouterr()
    try:
        assert main(["resume", "cut", "hydra/launcher=joblib", "hydra.launcher.n_jobs=2"]) == 0
    finally:
        get_reusable_executor().shutdown()  # joblib keeps its workers for the next call.
    assert capfd.readouterr().err.count("worse than none") == 1
    assert {job.name for job in finished(tmp_path / "cut")} == {job.name for job in finished(tmp_path / "whole")}
    cut = verdict(tmp_path / "cut")
    assert (cut["candidates"], cut["shortfall"]) == (whole["candidates"], pytest.approx(whole["shortfall"], abs=1e-3))


NESTING = """
import warnings, batchlab
from batchlab.models import MLP
from hydra.experimental.callback import Callback

class Loud(MLP):
    def forward(self, inputs):
        warnings.warn("Every job says this")
        return super().forward(inputs)

class Nest(Callback):
    inner = None

    def on_job_end(self, config, **_):
        if config.hydra.job.num == 0:
            self.inner()
"""


def test_races_in_one_process_do_not_touch_each_other(side_by_side, tmp_path, monkeypatch, capsys):
    """The inner race runs whole while the outer one has jobs in its workers. Only the outer one has --force."""
    (tmp_path / "nesting.py").write_text(NESTING)
    monkeypatch.syspath_prepend(tmp_path)
    settings = [*side_by_side, "model._target_=nesting.Loud", "hydra/launcher=local", "hydra.launcher.jobs=2"]
    samplers = {"outer": "random,meta", "inner": "hard,meta", "later": "random,meta"}

    def race(name):
        return batchlab.race(*settings, f"sampler={samplers[name]}", max_runs=2, folder=name)

    def inner():
        (tmp_path / "inner").mkdir()
        (tmp_path / "inner/report.md").write_text("mine")
        race("inner")

    monkeypatch.setattr("nesting.Nest.inner", staticmethod(inner))
    (tmp_path / "outer").mkdir()
    (tmp_path / "outer/report.md").write_text("mine")
    outer = ["hydra/sweeper=race", "hydra.sweeper.max_runs=4", "+hydra.callbacks.nest._target_=nesting.Nest"]
    assert main(["train", "-m", *settings, *outer, "sampler=random,meta", "hydra.sweep.dir=outer", "--force"]) == 0
    race("later")

    assert capsys.readouterr().err.count("Every job says this") == 3
    assert [(tmp_path / name / "report.md").read_text() == "mine" for name in ("outer", "inner")] == [False, True]
    for name, runs in {"outer": 4, "inner": 2, "later": 2}.items():
        found, (command,) = verdict(tmp_path / name), read_commands(tmp_path / name)
        assert len(finished(tmp_path / name)) == found["runs"]
        assert (found["runs"], {*found["candidates"], *found["ruled_out"]}) == (runs, set(samplers[name].split(",")))
        assert name in command.arguments[-1] + command.arguments[-2]
    assert all(outcome(job) == outcome(tmp_path / "outer" / job.name) for job in finished(tmp_path / "later"))


def test_a_candidate_that_diverges_is_dropped_and_is_not_tried_again(small, tmp_path, capsys):
    words = [*small, "sampler=meta", "optimizer=sgd", "optimizer.lr=0.01,0.1,1e30", "trainer.monitor=eer"]
    (found,) = batchlab.race(*words, margin=0.5, folder="race")["comparisons"]
    assert re.search("Dropped optimizer.lr=1e.?30: The loss is nan", capsys.readouterr().out)
    before = jobs(tmp_path / "race")
    scores = {rate: [] for rate in (0.01, 0.1, 1e30)}
    for job in before:
        scores[Request.read(job / "request.json").config["optimizer"]["lr"]].append(metrics(job).get("validation"))
    assert (scores.pop(1e30), len(found["dropped"])) == ([None], 1)
    assert found["pick"] == f"optimizer.lr={min(scores, key=lambda rate: np.mean([s['eer'] for s in scores[rate]]))}"
    batchlab.race(*words, margin=0.5, folder="race")
    assert jobs(tmp_path / "race") == before


def test_with_no_list_it_races_auto_against_the_rivals_that_suit_and_that_change_nothing_typed(small, capsys):
    np.savez("flat.npz", x=np.random.default_rng(0).normal(size=(400, 4)), y=np.arange(400) % 100)
    settings = [*small, "dataset.path=flat.npz", "loss=angleproto", "batch_size=256"]
    (found,) = batchlab.race(*settings, margin=9, folder="race")["comparisons"]
    reasons = dict(re.findall(r"Left out (.*?): (.*)", capsys.readouterr().out))
    assert reasons.keys() == {"hard group_size=2"}
    assert sorted(found["candidates"] + found["ruled_out"]) == ["auto", "graph", "group_size=2"]


def test_the_only_candidate_of_a_sampler_is_called_by_its_own_options_too(small):
    row = "sampler=meta sampler.max_per_class=8"
    (found,) = batchlab.race(*small, "sampler=random", rows=[row], margin=9, folder="race")["comparisons"]
    assert {*found["candidates"], *found["ruled_out"]} == {"random", "meta sampler.max_per_class=8"}


def test_a_candidate_beside_the_grid_is_called_by_its_own_settings_alone(small, tmp_path, capsys):
    rows = ["sampler=meta loss.memory=64", "group_size=2  optimizer.betas=[0.8, 0.9]", "sampler=meta"]
    (found,) = batchlab.race(*small, "sampler=hard,meta", rows=rows, margin=9, folder="race")["comparisons"]
    own = [f"{name} group_size=2 optimizer.betas=[0.8,0.9]" for name in ("hard", "meta")]
    labels = [" ".join(sorted(label.split(), key=lambda word: ("=" in word, word))) for label in found["candidates"]]
    assert sorted(labels) == sorted(["hard", "meta", "meta loss.memory=64", *own])
    assert "Racing 5 candidates" in capsys.readouterr().out

    before = jobs(tmp_path / "race")
    assert main(["race", "hydra.sweep.dir=race", IN_PROCESS, *command_in_report(tmp_path / "race", small)[1:]]) == 0
    assert main(["resume", "race"]) == 0
    assert (jobs(tmp_path / "race"), verdict(tmp_path / "race")) == (before, found)


def test_a_race_of_an_earlier_release_resumes_in_todays_words(small, tmp_path):
    batchlab.race(*small, "sampler=random,meta", max_runs=2, folder="race")
    before, path = jobs(tmp_path / "race"), tmp_path / "race/sweep.json"
    stored = json.loads(path.read_text())
    del stored["commands"][0]["version"]
    stored["commands"][0]["arguments"].append("trainer.tensorboard=false")
    path.write_text(json.dumps(stored))
    assert main(["resume", "race"]) == 0
    assert jobs(tmp_path / "race") == before


def test_a_stored_recipe_is_renamed_once_and_only_if_an_earlier_release_stored_it(tmp_path):
    old = {"arguments": ["-m", "experiment=lfw_aligned"], "working_folder": "."}
    (tmp_path / "sweep.json").write_text(json.dumps({"format": 1, "commands": [old]}))
    add_command(tmp_path, Command(["-m", "experiment=lfw", "seed=1"], "."))
    assert [command.upgrade().arguments[1] for command in read_commands(tmp_path)] == ["experiment=lfw"] * 2

    record = RaceRecord(["experiment=lfw"], "eer", 0.01, 0.95, 9, None, {}, ["experiment=lfw_aligned seed=1"])
    record.write(tmp_path)
    assert RaceRecord.read(tmp_path) == record
    (tmp_path / "race.json").write_text(json.dumps({"format": 1, **asdict(record)}))
    upgraded = RaceRecord.read(tmp_path)
    assert (upgraded.overrides, upgraded.rows) == (["experiment=retired/lfw"], ["experiment=lfw seed=1"])


def test_it_goes_through_the_folds_and_then_cuts_new_ones(small, tmp_path):
    batchlab.race(*small, "sampler=random,meta", "dataset.cv_folds=2", "seed=7", margin=1e-6, max_runs=6, folder="race")
    configs = [Request.read(job / "request.json").config for job in jobs(tmp_path / "race")]
    drawn = {(each["seed"], each["dataset"]["validation_seed"], each["dataset"]["cv_fold"]) for each in configs}
    assert drawn == {(7, 0, 0), (8, 0, 1), (9, 1, 0)}


def test_on_a_given_validation_set_only_the_seed_varies_and_changed_data_stops_it(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for folder, names in (("train", range(20)), ("held", range(20, 24))):
        write_images(tmp_path / folder, [f"{name}/{n}.png" for name in names for n in range(4)])
    command = ["race", "dataset=folder", "dataset.root=train", "dataset.validation=held", "dataset.image_size=12"]
    command += ["trainer.steps=1", "sampler=random,meta", IN_PROCESS, "hydra.sweep.dir=race", "--margin", "9"]
    assert main(command) == 0
    assert "conditional on the one validation set that was given" in verdict(tmp_path / "race")["text"]
    write_images(tmp_path / "train", ["0/new.png"])
    assert main(command) == 2
    assert "holds another run" in capsys.readouterr().err


def test_framings_that_find_other_near_copies_are_not_raced_on_other_pairs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for label in range(24):
        pictures = np.random.default_rng(label).integers(256, size=(3, 8, 8), dtype=np.uint8)
        pictures[1, 2:6, 2:6] = pictures[0, 2:6, 5:1:-1]  # Only their middles are mirror images.
        (tmp_path / f"photos/{label}").mkdir(parents=True)
        for number, pixels in enumerate(pictures):
            Image.fromarray(pixels.repeat(4, 0).repeat(4, 1)).save(f"photos/{label}/{number}.png")
    command = ["race", "dataset=folder", "dataset.root=photos", "dataset.image_size=16", "dataset.zoom=1,2"]
    command += ["trainer.steps=1", "sampler=meta", IN_PROCESS, "hydra.sweep.dir=race", "--margin", "9"]
    assert main(command) == 2
    assert "dataset.keep_together=[recordings]" in capsys.readouterr().err
    assert main([*command[:-2], "dataset.keep_together=[recordings]", *command[-2:]]) == 0
    assert verdict(tmp_path / "race")["decided"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("sampler=meta", "two things to compare"),
        ("sampler=meta,meta", "two things to compare"),
        ("sampler=meta,mta", "Did you mean sampler=meta"),
        ("sampler=meta,hard seed=0,1", "adds replicates itself"),
        ("sampler=meta,hard dataset.validation=none", "needs validation data"),
        ("sampler=meta dataset.split_seed=0,1", "different data"),
        ("sampler=meta trainer.monitor=eer,map_at_r", "different ways"),
        ("sampler=meta,hard --best-over optimizer.lr", "optimizer.lr=A,B,C"),
        ("sampler=meta,hard trainer.pause_at=0.5", "pauses its runs itself"),
        ("sampler=meta,hard --minutes 0", "hydra.sweeper.minutes=10"),
        ("sampler=meta,hard --max-runs 1", "hydra.sweeper.max_runs=2"),
        ("sampler=meta,hard --confidence 95", "hydra.sweeper.confidence=0.95"),
        ("sampler=meta optimizer.lr=interval(0,1)", "List some"),
        ("sampler=meta --row seed=3", "no seed or split"),
        ("sampler=meta --row loss.memry=8", "loss.memory"),
        ("sampler=meta --row hard", "hard"),
        ("sampler=meta --row dataset.split_seed=1", "different data"),
        ("dataset.path=nowhere.npz", "nowhere.npz"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(small, tmp_path, capsys, words, message):
    assert main(["race", *small, *words.split()]) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
