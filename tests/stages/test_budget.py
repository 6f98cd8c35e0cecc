"""`trainer.minutes`, on a clock that only steps and validations move."""

from types import SimpleNamespace

import pytest
import yaml

import batchlab
from batchlab.cli import main
from batchlab.models import ConvNet
from batchlab.training.trainer import Trainer
from batchlab.training.validation import Validation
from tests.support import command_in_report, metrics, outcome

pytestmark = pytest.mark.slow
IN_PROCESS = "hydra/launcher=basic"


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    clock = SimpleNamespace(now=0, a_step=1, a_validation=5, perf_counter=lambda: clock.now)

    def taking(cost, method):
        def timed(*arguments):
            clock.now += getattr(clock, cost)
            return method(*arguments)

        return timed

    monkeypatch.setattr("batchlab.stages.budget.time", clock)
    monkeypatch.setattr(Trainer, "step", taking("a_step", Trainer.step))
    monkeypatch.setattr(Validation, "score", taking("a_validation", Validation.score))
    return clock


@pytest.mark.parametrize("settings", ["", "model=mlp model.dropout=0.5 sampler=hard sampler.refresh_every=2"])
def test_the_steps_fill_the_minutes_and_repeat_the_run(vectors, tmp_path, settings):
    words = [*vectors, "trainer.eval_every=20", *settings.split()]
    result = batchlab.train(*words, "trainer.minutes=1", folder=tmp_path / "timed")
    assert (result["steps"], result["minutes"]) == (45, 1)  # And three validations of 5 seconds.
    assert yaml.safe_load((tmp_path / "timed/config.yaml").read_text())["trainer"]["steps"] == 45
    batchlab.train(*words, "trainer.steps=45", folder=tmp_path / "counted")
    assert outcome(tmp_path / "timed") == outcome(tmp_path / "counted")


def test_a_stopped_run_keeps_its_steps_on_a_faster_machine_and_can_be_extended(vectors, tmp_path, clock, monkeypatch):
    words, step = [*vectors, "trainer.minutes=0.5", "trainer.checkpoint_every=10"], Trainer.step
    batchlab.train(*words, folder=tmp_path / "whole")
    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "step", lambda self, batch: step(self, batch) if self.state.step < 15 else 1 / 0)
        with pytest.raises(ZeroDivisionError):
            batchlab.train(*words, folder=tmp_path / "stopped")
    clock.a_step = 0.1
    assert batchlab.train(*words, folder=tmp_path / "stopped")["steps"] == 25
    assert outcome(tmp_path / "stopped") == outcome(tmp_path / "whole")
    assert main(["resume", f"{tmp_path}/stopped", "trainer.minutes=2"]) == 2
    assert main(["resume", f"{tmp_path}/stopped", "trainer.steps=30"]) == main(["resume", f"{tmp_path}/stopped"]) == 0
    assert metrics(tmp_path / "stopped")["steps"] == 30


def test_minutes_replace_the_steps_of_a_recipe_and_give_one_step_at_least(vectors, tmp_path):
    assert batchlab.train(*vectors, "experiment=smoke", "trainer.minutes=0.001", folder=tmp_path)["steps"] == 1


def test_a_frozen_backbone_sees_the_training_items_once(pictures, tmp_path, monkeypatch):
    seen, forward = [], ConvNet.forward
    monkeypatch.setattr(ConvNet, "forward", lambda self, x: seen.append(len(x)) or forward(self, x))
    backbone = "model.backbone={_target_:batchlab.models.ConvNet,width:4}"
    batchlab.train(*pictures, "model=adapter", backbone, "trainer.minutes=0.1", folder=tmp_path)
    assert 192 <= sum(seen) < 192 + 48


def test_the_seeds_of_a_timed_sweep_are_one_candidate(vectors, tmp_path, clock):
    for seed, clock.a_step in enumerate([1, 2]):
        batchlab.train(*vectors, "trainer.minutes=0.25", f"seed={seed}", folder=tmp_path / f"{seed}")
    assert [metrics(tmp_path / seed)["steps"] for seed in "01"] == [10, 5]
    (comparison,) = batchlab.compare(tmp_path)["comparisons"]
    assert (comparison["candidates"], comparison["runs"]) == (["distinct"], 2)


def test_a_report_repeats_a_timed_run_by_its_steps(vectors, tmp_path):
    batchlab.train(*vectors, "trainer.minutes=0.25", folder=tmp_path / "run")
    batchlab.compare(tmp_path / "run", out=tmp_path / "report")
    assert [word for word in command_in_report(tmp_path / "report", vectors) if "trainer" in word] == [
        "trainer.steps=10"
    ]


def test_a_race_times_once_for_all_its_runs(vectors, tmp_path, clock):
    words = [*vectors, IN_PROCESS, "sampler=random,meta", "trainer.minutes=0.25"]
    for max_runs, clock.a_step in [(2, 1), (4, 2)]:
        batchlab.race(*words, margin=1e-6, max_runs=max_runs, folder=tmp_path)
    assert [metrics(job)["steps"] for job in tmp_path.glob("tensor-*")] == [10] * 4
