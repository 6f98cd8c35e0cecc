"""Sweeps through Hydra's joblib and submitit launchers, as real processes."""

import os
import signal
import sys
from pathlib import Path

import pytest
import torch

import batchlab
from batchlab.cli import main
from tests.support import REPOSITORY, history, losses, metrics, processes_of, running, wait_for

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="It finds processes in /proc")]
TRAIN = REPOSITORY / "train.py"
GATED = """
import pathlib, time
from batchlab.models import MLP

class Gated(MLP):
    def forward(self, inputs):
        if self.training and not pathlib.Path("open").exists():
            time.sleep(0.5)
        return super().forward(inputs)
"""


@pytest.fixture
def sweep(vectors, tmp_path):
    """The command of a sweep whose steps are slow until there is a file called `open`."""
    (tmp_path / "gated.py").write_text(GATED)
    settings = [*vectors, "trainer.steps=60", "trainer.checkpoint_every=1000", "batch_size=16", "model=mlp"]
    batchlab.train(*settings, folder=tmp_path / "alone")
    return [TRAIN, "-m", *settings, "model._target_=gated.Gated", "loader.workers=1", "hydra.sweep.dir=sweep"]


def training(home):
    return [path.parent for path in sorted(home.glob("sweep/*/history.csv")) if history(path.parent)]


def assert_ended_as_alone(home):
    (job,) = home.glob("sweep/*seed0*")
    assert "Resuming after step" in (job / "train.log").read_text()
    assert list(map(float, losses(job)[:30])) == pytest.approx(list(map(float, losses(home / "alone")[:30])), abs=1e-4)
    assert (metrics(job)["status"], len(history(job))) == ("finished", 60)
    assert (home / "sweep/report.html").exists()


def test_jobs_side_by_side_all_save_when_the_sweep_is_stopped_and_resume(sweep, tmp_path, monkeypatch):
    pytest.importorskip("hydra_plugins.hydra_joblib_launcher")
    with running(*sweep, "seed=0,1,2", "hydra/launcher=joblib", "hydra.launcher.n_jobs=2", cwd=tmp_path) as process:
        wait_for(lambda: len(training(tmp_path)) == 2, process)
        process.terminate()
        errors = process.communicate(timeout=60)[1]
        assert (process.returncode, "Traceback" in errors) == (143, False), errors
        wait_for(lambda: not processes_of(process))
    assert len(training(tmp_path)) == 2
    for job in training(tmp_path):
        assert metrics(job)["status"] == "interrupted"
        assert torch.load(job / "checkpoint.pt", weights_only=True)["step"] == len(history(job))

    (tmp_path / "open").touch()
    monkeypatch.syspath_prepend(tmp_path)
    assert main(["resume", str(tmp_path / "sweep"), "hydra.launcher.n_jobs=1", "--trust"]) == 0
    assert [metrics(job)["status"] for job in training(tmp_path)] == ["finished"] * 3
    assert_ended_as_alone(tmp_path)


def test_a_job_that_submitit_requeues_resumes(sweep, tmp_path):
    pytest.importorskip("hydra_plugins.hydra_submitit_launcher")
    launcher = ["hydra/launcher=submitit_local", "hydra.launcher.timeout_min=60"]
    with running(*sweep, "seed=0", *launcher, cwd=tmp_path) as process:
        wait_for(lambda: training(tmp_path), process)
        commands = {pid: Path(f"/proc/{pid}/cmdline").read_bytes() for pid in processes_of(process)}
        for pid in (pid for pid, command in commands.items() if b"submitit.core._submit" in command):
            os.kill(pid, signal.SIGUSR2)  # As Slurm does, to the job and its workers.
        wait_for((training(tmp_path)[0] / "checkpoint.pt").exists, process)
        (tmp_path / "open").touch()
        errors = process.communicate(timeout=200)[1]
    assert process.returncode == 0, errors
    assert_ended_as_alone(tmp_path)


def test_a_sweep_under_torchrun_is_refused(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert (main(["train", "-m", "seed=0,1"]), list(tmp_path.iterdir())) == (2, [])
    assert "not a sweep" in capsys.readouterr().err
