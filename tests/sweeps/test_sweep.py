"""Whole sweeps."""

import csv
import json
import re
import shutil

import pytest

import batchlab
from batchlab.cli import main
from tests.support import REPOSITORY, command_in_report, losses, metrics, python

pytestmark = pytest.mark.slow
TRAIN = REPOSITORY / "train.py"


def jobs_of(folder):
    return {path.parent.name.rpartition("-")[0]: path.parent for path in folder.glob("*/metrics.json")}


def test_compare_samplers_is_a_fair_sweep_that_ends_with_a_verdict_and_can_be_reproduced(
    vectors, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    settings = [*vectors, "trainer.steps=8", "batch_size=32", "model=mlp", "model.dropout=0.2"]
    assert main(["train", "experiment=compare_samplers", *settings]) == 0
    printed = capsys.readouterr().out
    (folder,) = tmp_path.glob("outputs/sweeps/*/*")
    jobs = jobs_of(folder)
    samplers = ("random", "balanced", "imbalanced", "perfect", "hierarchical", "meta")
    assert set(jobs) == {f"tensor-{sampler}-default-seed{seed}" for sampler in samplers for seed in range(3)}
    assert len({(metrics(job)["seed"], metrics(job)["initial_weights"]) for job in jobs.values()}) == 3
    assert len({metrics(job)["initial_weights"] for job in jobs.values()}) == 3
    assert "each seed, loss (default), learning rate (0.003), steps (8), batch size (32), group size (4, wh" in printed
    assert re.search(r"^Run 17 of 18, sampler=meta seed=1: validation 0\.\d+\. About \d+ s left", printed, re.MULTILINE)
    assert re.search("^Use ", printed, re.MULTILINE)
    assert "differ in" not in printed

    last = jobs["tensor-meta-default-seed2"]
    alone = batchlab.train(*settings, "sampler=meta", "seed=2", folder=tmp_path / "alone")
    assert (losses(tmp_path / "alone"), alone["test"]) == (losses(last), metrics(last)["test"])

    command = command_in_report(folder, vectors)
    command[command.index("seed=0,1,2")] = "seed=2"
    assert main([*command, "hydra.sweep.dir=again"]) == 0
    assert {name: losses(job) for name, job in jobs_of(tmp_path / "again").items()} == {
        name: losses(job) for name, job in jobs.items() if name.endswith("seed2")
    }


def test_a_users_copy_of_the_config_sweeps_with_a_line_for_each_job(vectors, tmp_path, capsys):
    shutil.copy(REPOSITORY / "conf/config.yaml", tmp_path / "mine.yaml")
    assert "batchlab.sweeps.SweepWatcher" in (tmp_path / "mine.yaml").read_text()
    words = [*vectors, "trainer.steps=1", "-m", "seed=0,1", f"hydra.sweep.dir={tmp_path}/sweep"]
    assert main(["train", "--config-dir", str(tmp_path), "--config-name", "mine", *words]) == 0
    assert re.findall(r"^Run (\d) of 2, seed=\d", capsys.readouterr().out, re.MULTILINE) == ["1", "2"]
    assert main(["train", "--config-dir", str(tmp_path / "missing"), *words]) == 2
    assert "is not a folder" in capsys.readouterr().err


def test_folds_are_replicates_of_one_comparison(vectors, tmp_path):
    swept = ["-m", "sampler=random,meta", "dataset.cv_folds=3", "dataset.cv_fold=0,1,2", f"hydra.sweep.dir={tmp_path}"]
    assert main(["train", *vectors, "trainer.steps=2", *swept]) == 0
    (found,) = batchlab.compare(tmp_path)["comparisons"]
    assert (found["runs"], sorted(found["candidates"] + found["ruled_out"])) == (6, ["meta", "random"])
    assert found["text"].endswith("over 3 validation splits.")


def test_failed_jobs_are_reported_cost_the_others_nothing_and_leave_nothing_in_memory(vectors, tmp_path):
    (tmp_path / "mine.py").write_text(
        """
import gc, torch
from batchlab.models import MLP
from hydra.experimental.callback import Callback

class Fragile(MLP):
    def forward(self, inputs):
        if self.training and self.layers[-1].out_features == 3:
            raise RuntimeError("out of memory")
        return super().forward(inputs)

class Counter(Callback):
    def on_job_start(self, config, **_):
        print("tensors alive:", sum(type(o) in (torch.Tensor, torch.nn.Parameter) for o in gc.get_objects()))
"""
    )
    settings = [
        *vectors,
        "trainer.steps=5",
        "loss=angleproto",
        "batch_size=32",
        "model=mlp",
        "model._target_=mine.Fragile",
    ]
    swept = ["-m", "sampler=balanced,meta", "model.embedding_dim=3,8", "seed=0,1", "hydra.sweep.dir=sweep"]
    done = python(TRAIN, *settings, *swept, "+hydra.callbacks.counter._target_=mine.Counter", cwd=tmp_path)
    assert done.returncode == 2
    assert "Traceback" not in done.stderr
    assert re.findall(r"tensors alive: (\d+)", done.stdout) == ["0"] * 8

    with (tmp_path / "sweep/summary.csv").open() as file:
        finished, *failed = csv.DictReader(file)
    assert (finished["sampler"], finished["seeds"]) == ("meta", "2")
    reasons = [line["reason"].split()[0] for line in failed]
    assert reasons == ["loss=angleproto"] * 4 + ["RuntimeError:"] * 2
    assert "RuntimeError: out of memory" in (tmp_path / "sweep/report.html").read_text()


@pytest.mark.slow
def test_a_comparison_of_0_1_resumes_without_the_samplers_that_it_had_left_out(vectors, tmp_path):
    arguments = ["experiment=compare_samplers", *vectors, "trainer.steps=1", "seed=0"]
    command = {"arguments": arguments, "working_folder": str(tmp_path)}
    (tmp_path / "sweep.json").write_text(json.dumps({"format": 1, "commands": [command]}))
    saved = {"sweeper": {"params": {"sampler": "random,meta"}}, "overrides": {"task": arguments}}
    (tmp_path / "multirun.yaml").write_text(json.dumps({"hydra": saved}))
    for _ in range(2):  # The first time replaces multirun.yaml.
        assert main(["resume", str(tmp_path)]) == 0
        assert set(jobs_of(tmp_path)) == {"tensor-random-default-seed0", "tensor-meta-default-seed0"}
