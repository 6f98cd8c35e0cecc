"""Small data and readers that many tests share."""

import csv
import json
import os
import re
import shlex
import signal
import subprocess
import sys
import time
import zlib
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.io import wavfile

from batchlab.builders.data import build_splits
from batchlab.config.compose import compose, config_groups, plain_values, read_choices
from batchlab.config.validate import Config
from batchlab.data.corpus import Corpus
from batchlab.evaluation.settings import EvaluationSettings

REPOSITORY = Path(__file__).parents[1]
GPUS = [
    pytest.param(
        name,
        marks=[
            pytest.mark.gpu,
            pytest.mark.skipif(not getattr(torch, name).is_available(), reason=f"no {name} device"),
        ],
    )
    for name in ("cuda", "mps")
]
FORMER_DEFAULTS = [
    "dataset.split_version=1",
    "evaluation.balance_classes=false",
    "evaluation.across_recordings=false",
    "evaluation.min_false_accepts=0",
]
"""What the changelog gives for the splits and scores of batchlab 0.1."""
FORMER_TRAINING = [
    "sampler=m_per_class",
    "sampler.across_recordings=false",
    "loss=default",
    "model.backbone_lr_factor=1",
    "optimizer.lr=0.003",
    "trainer.steps=600",
    "trainer.eval_every=200",
]
"""What it gives for that release's training, to be typed before a run's own settings."""
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo", "CUDA_VISIBLE_DEVICES": ""}


def choices_for_classes(group):
    return [name for name in config_groups()[group] if name not in ("neighbors", "no_duplicates", "cosent")]


def write_images(root, names):
    """Noisy 12x12 pictures that look alike within a folder."""
    for name in names:
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        look = np.random.default_rng(zlib.crc32(path.parent.name.encode())).uniform(40, 215, (12, 12))
        noise = np.random.default_rng(zlib.crc32(name.encode())).uniform(-40, 40, (12, 12))
        Image.fromarray((look + noise).astype(np.uint8)).save(path)
    return root


def write_voices(root, names):
    """A speaker is a buzz of one pitch that swells and fades, in noise. The first folder is the speaker."""
    for number, name in enumerate(names):
        rng = np.random.default_rng(number)
        time, hertz = np.arange(rng.integers(3000, 6000)) / 16000, 100 * 1.1 ** int(name.split("/")[0][-2:])
        wave = (hertz * time % 1 - 0.5) * np.sin(40 * time + rng.normal()) + 0.02 * rng.normal(size=len(time))
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        wavfile.write(root / name, 16000, (5000 * wave).astype(np.int16))
    return names


def evaluation_settings(**changes):
    return EvaluationSettings(**changes)


def torchrun(script, cwd):
    """Two ranks on the CPU, which find each other on loopback."""
    launcher = ["--nproc-per-node=2", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    environment = os.environ | LOOPBACK | {"ACCELERATE_USE_CPU": "1"}
    done = python("-m", "torch.distributed.run", *launcher, script, cwd=cwd, env=environment)
    assert done.returncode == 0, done.stderr


def history(folder):
    with (folder / "history.csv").open() as file:
        return list(csv.DictReader(file))


def losses(folder):
    return [row["loss"] for row in history(folder)]


def metrics(folder):
    return json.loads((folder / "metrics.json").read_text())


def contents(folder):
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.iterdir()}


def outcome(folder):
    """All of a finished run but its timing."""
    scores = [
        metrics(folder)[key] for key in ("status", "identity", "initial_weights", "best_step", "validation", "test")
    ]
    return (folder / "weights.safetensors").read_bytes(), [row | {"seconds": 0} for row in history(folder)], scores


@contextmanager
def running(*arguments, cwd=REPOSITORY, env=os.environ):
    """Python in a process group of its own, with a mark that all it starts inherits. None outlives the block."""
    mark = os.urandom(8).hex()
    with subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env={**env, "BATCHLAB_TEST_MARK": mark},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.mark = mark
        try:
            yield process
        finally:
            for pid in processes_of(process):
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)


def processes_of(process):
    found = []
    for path in Path("/proc").glob("[0-9]*/environ"):
        with suppress(OSError):
            found += [int(path.parent.name)] * (process.mark.encode() in path.read_bytes())
    return found


def wait_for(condition, process=None):
    deadline = time.monotonic() + 120
    while not condition():
        assert process is None or process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.05)


def python(*arguments, cwd=REPOSITORY, **options):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=300, **options)


def uncalibrated(scores):
    """The metrics that need no validation data."""
    return {name: value for name, value in scores.items() if name not in ("cllr", "act_dcf")}


def command_in_report(folder, vectors):
    """The words after `batchlab`, with the data's whole path, which a report leaves out."""
    command = re.search("^batchlab (.*)", (folder / "report.md").read_text(), re.MULTILINE)[1]
    return shlex.split(command.replace("dataset.path=.../vectors.npz", vectors[1]))


def splits_of(*overrides, data=None):
    """Those that a run with these settings gets."""
    words = [*(["dataset=tensor"] if isinstance(data, Corpus) else []), *overrides]
    return build_splits(Config(plain_values(config := compose(words)), read_choices(config.hydra), words), data)
