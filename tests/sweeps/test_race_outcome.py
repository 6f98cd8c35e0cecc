"""A race's early stops, its time limit and its model."""

import json
import re
import shlex
import signal
from types import SimpleNamespace

import numpy as np
import pytest

import batchlab
from batchlab.cli import main
from batchlab.sweeps.pace import Pace
from batchlab.training.trainer import Trainer
from tests.support import contents, history, metrics, outcome, running, wait_for

pytestmark = pytest.mark.slow
IN_PROCESS = "hydra/launcher=basic"


@pytest.fixture
def words(vectors, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("batchlab.report.document.Picture.png", b"")
    return [*vectors, "batch_size=32", "trainer.precision=fp32"]


def runs(folder, status):
    return [path.parent for path in folder.glob("tensor-*/metrics.json") if metrics(path.parent)["status"] == status]


def test_with_no_list_it_ends_with_the_model_that_its_command_reproduces(words, tmp_path, capsys):
    race = tmp_path / "race"
    (found,) = batchlab.race(*words, "trainer.steps=12", IN_PROCESS, margin=0.2, folder=race)["comparisons"]
    printed = capsys.readouterr().out
    rivals = ["hard group_size=2", "group_size=4", "supcon", "sampler=graph loss=supcon", "loss.class_weight=2"]
    assert sorted(found["candidates"] + found["ruled_out"]) == sorted(["auto", *rivals])
    assert len(found["stopped_early"]) == len(runs(race, "paused")) == 4
    assert "Ruled out on partial runs, which the confidence does not cover" in found["text"]
    assert {len(history(run)) for run in runs(race, "paused")} == {
        round(12 * found["stopped_early"].popitem()[1]["share"])
    }

    def scores(overrides):
        own = [metrics(run) for run in runs(race, "finished")]
        return [run["validation"]["map_at_r"] for run in own if run["overrides"][5:-2] == overrides]

    assert found["gain"] == pytest.approx(np.mean(scores(found["overrides"])) - np.mean(scores([])))
    command = shlex.split(re.search("^batchlab (train .*)", printed, re.MULTILINE)[1])
    assert main([*command, "hydra.run.dir=again"]) == 0
    assert (found["model"], outcome(tmp_path / "again")) == ("best", outcome(race / "best"))

    vectors = np.random.default_rng(0).normal(size=(3, 24))
    assert (batchlab.load(race).embed(vectors) == batchlab.load("again").embed(vectors)).all()
    assert main(["evaluate", "race"]) == 0
    tuned = batchlab.train(*words, "model.weights=race", "trainer.steps=0", folder="tuned")
    assert tuned["test"]["map_at_r"] == metrics(race / "best")["test"]["map_at_r"]
    (compared,) = batchlab.compare(race)["comparisons"]
    assert (compared["text"], compared["runs"]) == (found["text"], found["runs"])


def test_stopped_runs_go_on_when_they_are_wanted_and_another_pick_replaces_no_model(words, tmp_path):
    words, race = [*words, "trainer.steps=6", IN_PROCESS], tmp_path / "race"
    batchlab.race(*words, "sampler=random,meta,hard", margin=9, final=False, folder=race)
    (stopped,) = runs(race, "paused")
    with pytest.raises(batchlab.UserError, match="no model yet"):
        batchlab.load(race)
    first_step = history(stopped)[0]
    (found,) = batchlab.race(*words, "sampler=random,meta,hard", margin=9, early_stop=False, folder=race)["comparisons"]
    assert (found["stopped_early"], found["runs"], metrics(stopped)["status"]) == ({}, 6, "finished")
    assert history(stopped)[0] == first_step  # With its seconds.

    before = contents(race / "best") | {".lock": None}
    batchlab.race(*words, "sampler=balanced,m_per_class", margin=9, folder=race)
    assert contents(race / "best-1") | {".lock": None} == before
    assert metrics(race / "best")["sampler"] in ("balanced", "m_per_class")


def test_candidates_that_differ_in_their_schedule_run_to_the_end(words, tmp_path):
    rates = ["trainer.steps=3", "optimizer.lr=0.001,0.01,0.1", IN_PROCESS]
    (found,) = batchlab.race(*words, *rates, margin=9, final=False, folder="race")["comparisons"]
    assert (found["runs"], runs(tmp_path / "race", "paused")) == (6, [])


def test_killed_among_partial_runs_it_ends_as_it_would_have(words, tmp_path):
    words = [*words, "trainer.steps=30", "sampler=random,meta,hard,balanced", "--margin", "0.02", "--max-runs", "8"]
    assert main(["race", "hydra.sweep.dir=whole", IN_PROCESS, *words]) == 0
    with running("-m", "batchlab", "race", "hydra.sweep.dir=cut", *words, cwd=tmp_path) as process:
        wait_for(lambda: len(list(tmp_path.glob("cut/*/checkpoint.pt"))) >= 5, process)
        process.send_signal(signal.SIGKILL)
    assert main(["resume", "cut", IN_PROCESS]) == 0
    whole, cut = (json.loads((tmp_path / name / "verdict.json").read_text()) for name in ("whole", "cut"))
    assert cut["comparisons"][0]["text"] == whole["comparisons"][0]["text"]


@pytest.fixture
def clock(monkeypatch):
    """A clock on which a step takes a second, and nothing else takes any time."""
    clock, step = SimpleNamespace(now=0.0), Trainer.step
    clock.time = clock.perf_counter = lambda: clock.now

    def timed(*arguments):
        clock.now += 1
        return step(*arguments)

    for module in ("sweeps.racing", "sweeps.timekeeping", "sweeps.watcher", "training.loop"):
        monkeypatch.setattr(f"batchlab.{module}.time", clock)
    monkeypatch.setattr(Trainer, "step", timed)
    return clock


@pytest.mark.parametrize("minutes", [2, 4])
def test_it_ends_within_its_minutes_with_an_honest_shortfall_and_stays_ended(words, tmp_path, clock, minutes):
    words = [*words, "trainer.steps=24", "sampler=random,meta,hard,balanced", IN_PROCESS]
    (found,) = batchlab.race(*words, margin=1e-6, minutes=minutes, folder="race")["comparisons"]
    assert 60 * minutes - 2 * 24 - 10 < clock.now <= 60 * minutes
    assert (found["decided"], found["model"], found["shortfall"] is None) == (False, "best", found["runs"] == 2)
    assert f"The {minutes} minutes ran out" in found["text"]
    taken = clock.now
    assert batchlab.race(*words, margin=1e-6, minutes=minutes, folder="race")["comparisons"] == [found]
    assert clock.now == taken


def test_steps_that_are_left_to_auto_are_cut_to_fit_and_given_ones_are_refused(words, tmp_path, clock):
    words = [*words, "sampler=random,meta", IN_PROCESS]
    batchlab.race(*words, margin=9, minutes=4, folder="race")
    (steps,) = {metrics(run)["steps"] for run in runs(tmp_path / "race", "finished")}
    assert (steps < metrics(tmp_path / "race/best")["steps"] <= 120, clock.now <= 240) == (True, True)
    with pytest.raises(batchlab.UserError, match="Use --minutes 31 or more"):
        batchlab.race(*words, "trainer.steps=600", minutes=4, folder="long")


def test_a_round_takes_as_long_as_its_longest_job_or_its_share_of_the_cores():
    pace = Pace(steps=100, a_step=1, a_validation=0, validations=1, a_test=0, slots=4)
    assert [pace.of_jobs([(0.5, 1)] * count) for count in (1, 8)] == pytest.approx([50, 100], abs=1)
