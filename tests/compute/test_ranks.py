"""Runs on several ranks, as real processes on loopback, against the same runs in one."""

import os
import signal
import sys

import pytest
import torch

import batchlab
from tests.support import LOOPBACK, REPOSITORY, history, losses, metrics, running, wait_for
from tests.system.warm_start import free_port, rank_environment, run_on_two_ranks, running_warm

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="It finds processes in /proc")]
COMMON = "trainer.steps=20 trainer.eval_every=10 trainer.precision=fp32 trainer.device=cpu evaluation.batch_size=25"
CASES = {
    "default": "{vectors}",
    "mining": "{vectors} sampler=hard sampler.refresh_every=3 batch_size=32 loss=triplet",
    "memory": "{vectors} sampler=graph sampler.refresh_every=3 batch_size=32 loss.memory=50 loss.memory_warmup=3",
    "parts": "{vectors} loss=angleproto optimizer=sgd trainer.micro_batch_size=20",
    "uneven": "{vectors} sampler=random sampler.drop_last=false batch_size=491 optimizer=sgd",  # Then 1 item is left.
    "images": "{pictures} model=mlp dataset.crop_size=10 dataset.flips=true loader.workers=1 "
    "dataset.train_transform={{_target_:torchvision.transforms.RandomInvert}}",
    "averaged": "{vectors} trainer.ema=0.9",
    "adapter": "{pictures} model=adapter model.backbone={{_target_:torch.nn.Flatten}} optimizer=sgd",
    "adaptive": "{vectors} sampler=hard sampler.refresh_every=3 batch_size=32 schedule=constant loss.memory=50",
    "divided": "{vectors} loss=arcface loss.scale=16 optimizer=sgd trainer.clip_grad_norm=5 schedule=constant",
    "sampled": "{vectors} loss=adaface loss.scale=16 loss.sample_rate=0.1 batch_size=4 group_size=2 schedule=constant "
    "trainer.micro_batch_size=1",
}
CHANGING_RANKS = ("adaptive", "divided", "sampled")


@pytest.fixture(scope="module")
def settings(vectors, pictures):
    data = {"vectors": " ".join(vectors), "pictures": " ".join(pictures)}
    return {name: f"{COMMON} {case.format(**data)}".split() for name, case in CASES.items()}


@pytest.fixture(scope="module")
def on_two(settings, pictures, tmp_path_factory):
    """The folder of all the cases' runs on two ranks. Those of `CHANGING_RANKS` were begun by a single process."""
    home = tmp_path_factory.mktemp("ranks")
    for case in CHANGING_RANKS:
        batchlab.train(*settings[case], "trainer.steps=10", folder=home / case)
    runs = settings | {
        **{f"begun_{case}": [*settings[case], "trainer.steps=10"] for case in CHANGING_RANKS},
        "batch_norm": [*COMMON.split(), *pictures, "trainer.steps=4", "evaluation.batch_size=5", "trainer.ema=0.5"],
    }
    (home / "runs.py").write_text(
        f"""
import json, os, batchlab
from batchlab.stages import scoring
scoring.write_run_plots, scoring.mistakes_picture = lambda *_: None, lambda *_: b""  # They take longer than the runs.
results = {{name: batchlab.train(*words, folder=name) for name, words in {runs!r}.items()}}
json.dump(results, open(f"results{{os.environ['RANK']}}.json", "w"))
"""
    )
    run_on_two_ranks("runs.py", home)
    return home


def assert_alike(run, alone, tolerance=1e-4):
    assert list(map(float, losses(run))) == pytest.approx(list(map(float, losses(alone))), abs=tolerance)
    found, expected = metrics(run), metrics(alone)
    assert all(found[key] == expected[key] for key in ("status", "identity", "best_step", "protocol"))
    for part in ("validation", "test"):
        assert found[part] == pytest.approx(expected[part], abs=1e-4)


@pytest.mark.parametrize("case", CASES)
def test_two_ranks_make_the_experiment_of_one(on_two, settings, tmp_path, case):
    batchlab.train(*settings[case], folder=tmp_path)
    assert metrics(on_two / case)["hardware"]["ranks"] == 2
    assert_alike(on_two / case, tmp_path, 1e-5 if case == "divided" else 1e-4)


@pytest.mark.parametrize("case", CHANGING_RANKS)
def test_a_run_saved_on_two_ranks_resumes_on_one(on_two, settings, case):
    assert (on_two / "results0.json").read_text() == (on_two / "results1.json").read_text()
    batchlab.train(*settings[case], folder=on_two / f"begun_{case}")
    assert "Resuming after step 10" in (on_two / f"begun_{case}/train.log").read_text()
    assert_alike(on_two / f"begun_{case}", on_two / case)


def test_with_batch_norm_the_scores_are_those_of_the_saved_weights(on_two, pictures, tmp_path):
    weights = f"model.weights={on_two}/batch_norm/weights.safetensors"
    scored = batchlab.train(*pictures, weights, "trainer.steps=0", folder=tmp_path)
    assert scored["test"] == pytest.approx(metrics(on_two / "batch_norm")["test"])


@pytest.fixture
def nodes(tmp_path):
    """A function that starts one of two nodes, which share no folder. A `bare` one has no launcher to stop it."""
    port = free_port()

    def node(rank, *settings, bare=False):
        (home := tmp_path / f"node{rank}").mkdir(exist_ok=True)
        command = [REPOSITORY / "train.py", *settings]
        if bare:
            return running_warm(*command, cwd=home, env=rank_environment(rank, port, per_node=1))
        meeting = ["--nnodes=2", "--master-addr=127.0.0.1", f"--master-port={port}", f"--node-rank={rank}"]
        return running("-m", "torch.distributed.run", *meeting, *command, cwd=home, env=os.environ | LOOPBACK)

    return node


def test_two_nodes_make_one_run_folder(nodes, settings, on_two, tmp_path):
    with nodes(0, *settings["default"]) as first, nodes(1, *settings["default"]) as second:
        outputs = [node.communicate(timeout=200) for node in (first, second)]
    assert (first.returncode, second.returncode, outputs[1][0]) == (0, 0, ""), outputs
    (run,) = tmp_path.glob("node*/outputs/*/*")
    assert losses(run) == losses(on_two / "default")


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_when_a_rank_dies_or_is_stopped_the_other_node_exits(nodes, vectors, tmp_path, number):
    endless = [*vectors, "trainer.steps=10000000", "trainer.checkpoint_every=30", "hydra.run.dir=run"]
    run = tmp_path / "node0/run"
    with nodes(0, *endless, bare=True) as first, nodes(1, *endless, bare=True) as second:
        wait_for((run / "checkpoint.pt").exists, first)
        second.send_signal(number)
        errors = first.communicate(timeout=60)[1]
        assert first.returncode != 0
    saved = torch.load(run / "checkpoint.pt", weights_only=True)["step"]
    if number == signal.SIGKILL:
        assert "error: Another rank has stopped" in errors
        assert (metrics(run)["status"], saved % 30) == ("failed", 0)
    else:
        assert (metrics(run)["status"], saved) == ("interrupted", len(history(run)))


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc")
def test_no_thread_of_gloo_outlives_a_rank(vectors, tmp_path):
    (tmp_path / "rank.py").write_text(
        "import atexit, pathlib, sys\n"
        "tasks = pathlib.Path('/proc/self/task')\n"
        "atexit.register(lambda: print('threads', *map(pathlib.Path.read_text, tasks.glob('*/comm'))))\n"
        "from batchlab.cli import main\n"
        "sys.exit(main(sys.argv[1:]))\n"
    )
    launch = "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2", "rank.py"
    with running(*launch, "train", *vectors, "trainer.steps=2", cwd=tmp_path, env=os.environ | LOOPBACK) as ranks:
        printed = ranks.communicate(timeout=200)[0]
    assert (ranks.returncode, printed.count("threads"), "gloo" in printed.replace(str(tmp_path), "")) == (0, 2, False)
