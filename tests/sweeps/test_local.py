"""Sweeps side by side, as real processes."""

import multiprocessing.connection
import os
import signal
import sys

import pytest
import torch

import batchlab
from batchlab.cli import main
from batchlab.sweeps.local.capacity import Capacity
from tests.support import GPUS, REPOSITORY, history, metrics, outcome, processes_of, python, running, wait_for

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="It finds processes in /proc")]
LOCAL = ["-m", "hydra/launcher=local", "hydra.launcher.jobs=2", "hydra.sweep.dir=sweep"]
MODULE = """
import os, pathlib, signal, time, warnings
from batchlab.models import MLP

class Odd(MLP):
    def __init__(self, input_shape, embedding_dim, does: str):
        super().__init__(input_shape, embedding_dim)
        self.does, self.steps = does, 0
        warnings.warn("Every job says this")

    def forward(self, inputs):
        self.steps += self.training
        if self.does == "poison" or hasattr(os, "poisoned"):
            os.poisoned = True
            raise RuntimeError("CUDA error: device-side assert triggered")
        if self.training and self.steps >= 3 and not pathlib.Path("mended").exists():
            if self.does == "raise":
                raise KeyError("oops")
            if self.does == "wait":
                time.sleep(0.3)
            if self.does.startswith("SIG"):
                os.kill(os.getpid(), getattr(signal, self.does))
        return super().forward(inputs)
"""


@pytest.fixture
def small(vectors, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "odd.py").write_text(MODULE)
    return [*vectors, "trainer.steps=8", "trainer.checkpoint_every=2", "batch_size=32", "trainer.device=cpu"]


@pytest.fixture
def one_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def jobs(home):
    return sorted(path.parent for path in home.glob("sweep/*/metrics.json"))


def by_behaviour(home):
    words = {job: next(word for word in metrics(job)["overrides"] if "does=" in word) for job in jobs(home)}
    return {word.partition("=")[2]: metrics(job) for job, word in words.items()}


@pytest.mark.parametrize("data", ["vectors", "pictures"])
def test_each_job_is_the_run_that_it_would_be_alone(request, small, tmp_path, one_thread, plots, data):
    settings = [*request.getfixturevalue(data), *small[2:]]
    grid = "sampler=random,meta", "seed=0,1,1", "dataset.validation_seed=0,1"
    assert main(["train", *LOCAL, *settings, *grid]) == 0
    assert len(jobs(tmp_path)) == 8
    for number, job in enumerate(jobs(tmp_path)):
        alone = batchlab.train(*metrics(job)["overrides"], folder=(folder := tmp_path / f"alone{number}"))
        assert outcome(job) == outcome(folder)
        assert all(metrics(job).get(key) == alone.get(key) for key in ("initial_validation", "raw_validation"))
        assert {path.name for path in job.iterdir()} == {path.name for path in folder.iterdir()}
        assert (job / "curves.png").read_bytes() == (folder / "curves.png").read_bytes()
    assert (tmp_path / "sweep/report.html").exists()


def test_a_job_that_fails_crashes_or_is_killed_costs_no_other(small, tmp_path, capsys):
    assert main(["train", *LOCAL, *small, "model._target_=odd.Odd", "+model.does=SIGKILL,SIGABRT,raise,fine"]) == 2
    printed, found = capsys.readouterr(), by_behaviour(tmp_path)
    statuses = {does: stored["status"] for does, stored in found.items()}
    assert statuses == {"SIGKILL": "running", "SIGABRT": "failed", "raise": "failed", "fine": "finished"}
    assert found["SIGABRT"]["error"] == "Its process crashed, with Aborted."
    assert all(words in printed.err for words in ("was killed", "KeyError: 'oops'", "odd.py"))
    assert (printed.err.count("Every job says this"), "step 8/8" in printed.out) == (1, False)

    (tmp_path / "mended").touch()
    assert main(["resume", "sweep", "--trust"]) == 0
    assert len({repr(outcome(job)[:2]) for job in jobs(tmp_path)}) == 1


def test_a_worker_is_replaced_after_a_job_has_failed_on_its_gpu(small, tmp_path, monkeypatch):
    monkeypatch.setattr(Capacity, "_allowed_gpus", lambda *_: [0])
    words = [*LOCAL, "hydra.launcher.jobs=1", *small, "model._target_=odd.Odd", "+model.does=poison,fine"]
    with pytest.raises(RuntimeError, match="device-side assert"):
        main(["train", *words])
    assert {does: run["status"] for does, run in by_behaviour(tmp_path).items()} == {
        "poison": "failed",
        "fine": "finished",
    }


def test_no_wait_takes_a_handle_for_each_worker(small, monkeypatch):
    """Windows waits for at most 63 at once."""
    counts, wait = [], multiprocessing.connection.wait
    monkeypatch.setattr(multiprocessing.connection, "wait", lambda on, *rest: counts.append(len(on)) or wait(on, *rest))
    assert main(["train", *LOCAL, "hydra.launcher.jobs=4", *small, "seed=0,1,2,3"]) == 0
    assert max(counts) == 3  # An executor's results, its wake-up call and its one process.


def test_a_race_takes_the_launchers_keys_and_drops_a_candidate_that_crashes(small, tmp_path):
    rows = "sampler=meta", "model._target_=odd.Odd", "+model.does=SIGABRT,fine,also_fine"
    rows += ("hydra.launcher.threads=2",)
    (verdict,) = batchlab.race(*small, *rows, margin=1, final=False, folder="sweep")["comparisons"]
    assert len(verdict["candidates"]) == 2
    assert {metrics(job)["hardware"]["threads"] for job in jobs(tmp_path)} == {2}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_however_the_launcher_ends_its_jobs_save_and_no_process_is_left(small, tmp_path, number):
    words = *small, "trainer.steps=500", "trainer.checkpoint_every=500", "seed=0,1,2", "loader.workers=1"
    with running(
        REPOSITORY / "train.py", *LOCAL, *words, "model._target_=odd.Odd", "+model.does=wait", cwd=tmp_path
    ) as run:
        wait_for(
            lambda: sum(len(path.read_text().splitlines()) > 3 for path in tmp_path.glob("sweep/*/his*")) == 2, run
        )
        (os.killpg if number == signal.SIGINT else os.kill)(run.pid, number)
        errors = run.communicate(timeout=60)[1]
        wait_for(lambda: not processes_of(run))
    assert "Traceback" not in errors, errors
    assert number == signal.SIGKILL or (run.returncode, errors.count("batchlab resume")) == (128 + number, 1)
    assert [metrics(job)["status"] for job in jobs(tmp_path)] == ["interrupted"] * 2
    for job in jobs(tmp_path):
        assert torch.load(job / "checkpoint.pt", weights_only=True)["step"] == len(history(job))


def test_a_script_needs_no_guard_its_classes_race_and_its_folder_is_not_imported_from(small, tmp_path):
    (tmp_path / "scripts").mkdir()
    (tmp_path / "threadpoolctl.py").write_text("raise SystemExit('imported')")
    (tmp_path / "scripts/mine.py").write_text(
        f"""
import batchlab, batchlab.models
class Mine(batchlab.models.MLP): ...
print("begun")
for name, target in enumerate(["batchlab.models.MLP", "__main__.Mine"]):
    batchlab.race(*{small}, "sampler=random,meta", f"model._target_={{target}}", max_runs=4, folder=str(name))
"""
    )
    done = python("scripts/mine.py", cwd=tmp_path)
    assert (done.returncode, done.stdout.count("begun"), done.stdout.count("Up to ")) == (0, 1, 1), done.stderr
    assert [len(list(tmp_path.glob(f"{name}/*/model.json"))) for name in "01"] == [5, 5]


def test_the_fork_server_leaves_cuda_alone():
    """A process that is forked after CUDA was touched can't use it."""
    trap = "import torch, os; torch._C._cuda_getDeviceCount = torch._C._cuda_init = lambda: os._exit(7)"
    assert python("-c", f"{trap}; import batchlab.sweeps.local.preload").returncode == 0


@pytest.mark.parametrize("device", GPUS)
def test_jobs_share_the_gpus(small, tmp_path, device):
    assert main(["train", *LOCAL[:2], LOCAL[3], *small, "trainer.device=auto", "seed=0,1,2,3,4,5"]) == 0
    assert [metrics(job)["hardware"]["device"] for job in jobs(tmp_path)] == [device] * 6
