"""Commands and calls in odd places: other Hydra apps, odd folders, narrow consoles."""

import os
import subprocess
import sys
from types import SimpleNamespace

import hydra
import numpy as np
import pytest

import batchlab
from batchlab.cli import main
from tests.support import REPOSITORY, metrics, python


@pytest.mark.slow
def test_a_run_folder_is_found_by_either_name_and_below_the_home(vectors, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    batchlab.train(*vectors, "trainer.steps=1", folder="~/run")
    batchlab.train(*vectors, "trainer.steps=2", "hydra.run.dir='~/run'")
    assert main(["train", *vectors, "trainer.steps=3", "hydra.run.dir=~/run"]) == 0
    assert [each["steps"] for each in metrics(tmp_path / "home/run")["extended_from"]] == [1, 2]
    assert [path.relative_to(tmp_path).as_posix() for path in tmp_path.glob("*/*")] == ["home/run"]


@pytest.mark.slow
def test_calls_from_inside_another_hydra_app_leave_it_as_it_was(vectors, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "theirs.yaml").write_text("answer: 42")
    with hydra.initialize_config_dir(str(tmp_path), job_name="theirs", version_base="1.2"):
        batchlab.train(*vectors, "trainer.steps=1", folder="run")
        batchlab.load("run").evaluate()
        batchlab.race(*vectors, "trainer.steps=1", "sampler=random,meta", max_runs=2)
        config = hydra.compose("theirs", return_hydra_config=True)
    assert (config.answer, config.hydra.job.name, config.hydra.runtime.version_base) == (42, "theirs", "1.2")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["${a}", "it's ${b.c} too"])
def test_a_working_folder_is_no_interpolation(name, tmp_path, monkeypatch):
    (tmp_path / name / "conf").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / name)
    np.savez("data.npz", x=np.random.default_rng(0).normal(size=(120, 4)), y=np.arange(120) % 30)
    settings = ["dataset=tensor", "dataset.path=data.npz", "trainer.steps=1"]
    batchlab.train(*settings, folder="called")
    assert main(["train", "--config-dir", "conf", *settings, "hydra.run.dir=run"]) == 0
    assert main(["resume", "run", "trainer.steps=2", "dataset.path=data.npz"]) == main(["evaluate", "run"]) == 0
    assert main(["train", "-m", *settings, "seed=0", "hydra.sweep.dir=sweep"]) == main(["resume", "sweep"]) == 0
    assert len(list(tmp_path.rglob("metrics.json"))) == len(list((tmp_path / name).rglob("metrics.json"))) == 3


def test_a_working_folder_that_hydra_cannot_hold_is_named(tmp_path, monkeypatch):
    (tmp_path / "${ open").mkdir()
    monkeypatch.chdir(tmp_path / "${ open")
    with pytest.raises(batchlab.UserError, match="Rename that folder"):
        batchlab.train()


@pytest.mark.slow
def test_a_console_of_cp1252_gets_every_line(vectors, tmp_path):
    sweep = ["-m", *vectors, "trainer.steps=1", "seed=0,1", "hydra.sweep.dir='日本'"]
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONIOENCODING": "cp1252"}, "encoding": "cp1252"}
    done = python(REPOSITORY / "train.py", *sweep, **options)
    assert (done.returncode, "±" in done.stdout, r"\u65e5\u672c" in done.stdout) == (0, True, True)
    assert all("worse than none" in line for line in done.stderr.splitlines())


@pytest.mark.slow
def test_tab_completion():
    script = """
    eval "$(python train.py -sc install=bash)"
    complete -p python
    COMP_LINE="python train.py sampler=h" COMP_POINT=25 COMP_CWORD=2 hydra_bash_completion 2>/dev/null
    echo "${COMPREPLY[@]}"
    """
    path = os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]  # noqa: PTH120
    done = subprocess.run(["bash", "-c", script], cwd=REPOSITORY, env=os.environ | {"PATH": path}, capture_output=True)
    assert b"hydra_bash_completion python" in done.stdout
    assert done.stdout.splitlines()[-1] == b"sampler=hard sampler=hierarchical"


def test_a_run_prints_through_a_tee_that_has_no_encoding(vectors, tmp_path, monkeypatch):
    lines = []
    monkeypatch.setattr(sys, "stdout", SimpleNamespace(write=lines.append, flush=lambda: None, isatty=lambda: False))
    batchlab.train(*vectors, "trainer.steps=1", folder=tmp_path)
    assert f"Saved in {tmp_path}" in lines
