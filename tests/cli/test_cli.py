"""The commands, as real processes."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.stored_data import write_pictures
from tests.support import FORMER_DEFAULTS, FORMER_TRAINING, REPOSITORY, losses, metrics, python

pytestmark = pytest.mark.slow
TRAIN = REPOSITORY / "train.py"


@pytest.mark.parametrize(
    "command", ["", "train", "resume", "inspect", "compare", "evaluate", "embed", "verify", "identify", "export"]
)
def test_help_appears_without_torch(command):
    done = python("-X", "importtime", "-m", "batchlab", *command.split(), "--help")
    assert done.returncode == 0
    assert "usage: batchlab" in done.stdout
    assert re.search(r"\| +batchlab\.cli$", done.stderr, re.MULTILINE)
    assert not re.search(r"\| +torch$", done.stderr, re.MULTILINE)


def test_a_run_in_a_pipe_prints_a_few_plain_lines_and_makes_a_dated_folder(vectors, tmp_path):
    done = python(TRAIN, *vectors, "trainer.steps=50", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert len(done.stdout.splitlines()) == 11
    assert not re.search("[\x1b\r]", done.stdout)
    (folder,) = tmp_path.glob("outputs/????-??-??/??-??-??")
    assert f"map_at_r {metrics(folder)['test']['map_at_r']:.4f}" in done.stdout


def test_a_terminal_gets_a_progress_bar(vectors, tmp_path):
    pty = pytest.importorskip("pty")
    screen, terminal = pty.openpty()
    command = [sys.executable, TRAIN, *vectors, "trainer.steps=9"]
    shown = ""
    with subprocess.Popen(command, cwd=tmp_path, stdout=terminal, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(terminal)
        with contextlib.suppress(OSError):  # Linux ends a terminal with an error, and macOS with no bytes.
            while more := os.read(screen, 4096):
                shown += more.decode(errors="replace")
    os.close(screen)
    assert process.returncode == 0
    assert "\x1b[" in shown
    assert "0/9" in shown


@pytest.mark.parametrize("mistake", ["trainer.stpes=1", "sampler=mta", "batch_size=big", "dataset.root=my data (é)"])
def test_a_mistake_exits_with_a_line_and_no_traceback(mistake, tmp_path):
    done = python(TRAIN, mistake, cwd=tmp_path)
    assert done.returncode == 2
    assert re.fullmatch(rf"(Error executing job.*\n)?error: .*{mistake.partition('=')[0]}.*\n", done.stderr)


def test_a_users_own_parts_need_one_module_and_a_file_each_and_sweepers_get_the_score(vectors, tmp_path):
    (tmp_path / "mine.py").write_text(
        """
import torch
from hydra.experimental.callback import Callback

class Evens(list):
    def __init__(self, labels, batch_size, step=1):
        super().__init__([list(range(0, len(labels), step))[:batch_size]])

class Linear(torch.nn.Linear):
    def __init__(self, input_shape):
        super().__init__(input_shape[0], 3)

class BatchSum(torch.nn.Module):
    def forward(self, embeddings, labels):
        return embeddings.sum() * 0 + 100 * len(labels) + embeddings.shape[1]

class Listener(Callback):
    def on_job_end(self, config, job_return, **_):
        print("returned", job_return.return_value)
"""
    )
    for group, text in {"sampler": "Evens\nstep: 2", "model": "Linear", "loss": "BatchSum"}.items():
        (tmp_path / "conf" / group).mkdir(parents=True)
        (tmp_path / "conf" / group / "mine.yaml").write_text(f"_target_: mine.{text}\n")
    settings = ["sampler=mine", "model=mine", "loss=mine", "batch_size=5", "trainer.steps=2", "hydra.run.dir=run"]
    listener = "+hydra.callbacks.listener._target_=mine.Listener"
    done = python(TRAIN, "--config-dir", "conf", *vectors, *settings, listener, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert losses(tmp_path / "run") == ["503.0"] * 2
    assert f"returned {metrics(tmp_path / 'run')['validation']['map_at_r']}" in done.stdout


def test_the_wheel_is_whole_and_runs_outside_the_checkout(tmp_path):
    built = python("-m", "build", "--no-isolation", "--outdir", tmp_path / "dist")  # By way of the sdist.
    assert built.returncode == 0, built.stderr
    shutil.unpack_archive(next(tmp_path.glob("dist/*.whl")), tmp_path / "site", "zip")
    for source, shipped, pattern in (("src/batchlab", "batchlab", "*.py"), ("conf", "batchlab/conf", "*.yaml")):
        here, there = REPOSITORY / source, tmp_path / "site" / shipped
        assert {p.relative_to(here) for p in here.rglob(pattern)} == {
            p.relative_to(there) for p in there.rglob(pattern)
        }

    plugins = sorted(path.name for path in tmp_path.glob("site/hydra_plugins/*"))
    assert plugins == ["batchlab_local.py", "batchlab_race.py"]  # A namespace package.

    (tmp_path / "empty").mkdir()
    options = {"cwd": tmp_path / "empty", "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}}
    write_pictures(tmp_path / "empty/pictures")
    stored = json.loads((REPOSITORY / "tests/stored/format1/curves.json").read_text())["images"]
    assert (
        python(
            "-m",
            "batchlab",
            "train",
            *FORMER_TRAINING,
            *stored["overrides"].split(),
            *FORMER_DEFAULTS,
            "hydra.run.dir=run",
            **options,
        ).returncode
        == 0
    )
    assert list(map(float, losses(tmp_path / "empty/run"))) == pytest.approx(stored["losses"], rel=2e-5)
    assert (
        str(tmp_path / "site/batchlab/conf")
        in python("-m", "batchlab", "train", "--info", "searchpath", **options).stdout
    )
