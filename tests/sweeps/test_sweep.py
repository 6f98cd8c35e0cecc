"""Whole sweeps."""

import csv
import re
import shlex

import pytest

import batchlab
from batchlab.cli import main
from tests.support import REPOSITORY, losses, metrics, python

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
    assert "initial weights for each seed, loss (default), steps (8), batch size (32), group size (4, wh" in printed
    assert "with 3 seeds" in printed
    assert "differ in" not in printed

    last = jobs["tensor-meta-default-seed2"]
    alone = batchlab.train(*settings, "sampler=meta", "seed=2", folder=tmp_path / "alone")
    assert (losses(tmp_path / "alone"), alone["test"]) == (losses(last), metrics(last)["test"])

    command = shlex.split(re.search("^batchlab train .*", (folder / "report.md").read_text(), re.MULTILINE)[0])
    command[command.index("seed=0,1,2")] = "seed=2"
    assert main([*command[1:], "hydra.sweep.dir=again"]) == 0
    assert {name: losses(job) for name, job in jobs_of(tmp_path / "again").items()} == {
        name: losses(job) for name, job in jobs.items() if name.endswith("seed2")
    }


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
