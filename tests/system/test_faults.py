"""Signals, dead workers and full disks, with real processes."""

import os
import re
import resource
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
import torch

import batchlab
from tests.support import REPOSITORY, contents, history, losses, metrics, python, wait_for
from tests.system.warm_start import running_warm

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="It finds processes in /proc")]
TRAIN = REPOSITORY / "train.py"


@pytest.fixture
def endless(vectors, tmp_path):
    return [
        *vectors,
        "trainer.steps=10000000",
        "trainer.checkpoint_every=20",
        "loader.workers=2",
        f"hydra.run.dir={tmp_path}",
    ]


def saved_step(folder):
    return torch.load(folder / "checkpoint.pt", weights_only=True)["step"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_to_every_process_saves_and_leaves_none_and_until_then_the_folder_is_locked(endless, tmp_path, number):
    with running_warm(TRAIN, *endless, cwd=REPOSITORY) as process:
        wait_for((tmp_path / "checkpoint.pt").exists, process)
        with pytest.raises(batchlab.UserError, match="Another run is training"):
            batchlab.train(*endless, folder=tmp_path)
        assert (metrics(tmp_path)["status"], len(process.family()) >= 3) == ("running", True)
        os.killpg(process.pid, number)
        output, errors = process.communicate(timeout=20)
        assert (process.returncode, errors, process.family()) == (128 + number, "Interrupted.\n", [])
    assert f"batchlab resume {tmp_path}" in output
    assert (metrics(tmp_path)["status"], saved_step(tmp_path)) == ("interrupted", len(history(tmp_path)))


def test_a_dead_worker_is_named(endless, tmp_path):
    with running_warm(TRAIN, *endless, cwd=REPOSITORY) as process:
        wait_for((tmp_path / "checkpoint.pt").exists, process)
        os.kill(max(process.family()), signal.SIGKILL)
        errors = process.communicate(timeout=30)[1]
        assert (process.returncode, process.family()) == (2, []), errors
    assert "error: A loader worker" in errors
    assert "Traceback" not in errors
    assert (metrics(tmp_path)["status"], saved_step(tmp_path) % 20) == ("failed", 0)


def test_a_full_disk_is_named_and_corrupts_no_checkpoint(vectors, tmp_path):
    batchlab.train(*vectors, "trainer.steps=2", "trainer.checkpoint_every=1", folder=tmp_path)
    before, limits = contents(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, ((tmp_path / "checkpoint.pt").stat().st_size // 2, limits[1]))
    try:
        with pytest.raises(batchlab.UserError, match=r"can't be written .* Make room.*batchlab resume"):
            batchlab.train(*vectors, "trainer.steps=4", folder=tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    after = contents(tmp_path)
    assert after.keys() == before.keys()
    assert all(after[name] == before[name] for name in ("checkpoint.pt", "checkpoint.previous.pt"))
    assert batchlab.train(*vectors, "trainer.steps=4", folder=tmp_path)["status"] == "finished"
    assert [row["step"] for row in history(tmp_path)] == list("1234")


def test_the_fault_drill_in_short():
    done = python("scripts/fault_drill.py", "--kills=3", "--samplers", "hard")
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("1 of 1 runs") == 3


def test_full_shared_memory_slows_a_run_and_changes_nothing(tmp_path):
    private, mount = ["unshare", "--mount", "--map-root-user"], ["mount", "-t", "tmpfs", "none", "/dev/shm"]
    if not shutil.which("unshare") or subprocess.run([*private, *mount], capture_output=True).returncode:
        pytest.skip("It needs a mount namespace of its own")
    x = np.random.default_rng(0).normal(size=(300, 4000)).astype(np.float32)
    np.savez(tmp_path / "wide.npz", x=x, y=np.arange(300) % 50)
    settings = ["dataset=tensor", f"dataset.path={tmp_path}/wide.npz", "trainer.steps=4", "batch_size=128"]
    warnings = {"4k": "so the loader has no workers", "1200k": "has no room for a batch"}
    script = f"""
import subprocess
from batchlab.cli import main
for size in {list(warnings)}:
    subprocess.run([*{mount}, "-o", f"size={{size}}"], check=True)
    assert main(["train", *{settings}, "loader.workers=2", f"hydra.run.dir={tmp_path}/{{size}}"]) == 0
"""
    done = subprocess.run([*private, sys.executable, "-c", script], capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    batchlab.train(*settings, folder=tmp_path / "usual")
    for size, warning in warnings.items():
        assert re.search(f"{warning}.*--shm-size", done.stderr), done.stderr
        assert losses(tmp_path / size) == losses(tmp_path / "usual")
