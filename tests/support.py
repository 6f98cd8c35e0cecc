"""Small data and readers that many tests share."""

import csv
import json
import os
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
from PIL import Image

REPOSITORY = Path(__file__).parents[1]


def write_images(root, names):
    """Noisy 12x12 pictures that look alike within a folder."""
    for name in names:
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        look = np.random.default_rng(zlib.crc32(path.parent.name.encode())).uniform(40, 215, (12, 12))
        noise = np.random.default_rng(zlib.crc32(name.encode())).uniform(-40, 40, (12, 12))
        Image.fromarray((look + noise).astype(np.uint8)).save(path)
    return root


def torchrun(script, cwd):
    """Two ranks on the CPU, which find each other on loopback."""
    launcher = ["--nproc-per-node=2", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    environment = os.environ | {"GLOO_SOCKET_IFNAME": loopback, "CUDA_VISIBLE_DEVICES": "", "ACCELERATE_USE_CPU": "1"}
    done = python("-m", "torch.distributed.run", *launcher, script, cwd=cwd, env=environment)
    assert done.returncode == 0, done.stderr


def history(folder):
    with (folder / "history.csv").open() as file:
        return list(csv.DictReader(file))


def losses(folder):
    return [row["loss"] for row in history(folder)]


def metrics(folder):
    return json.loads((folder / "metrics.json").read_text())


def python(*arguments, cwd=REPOSITORY, **options):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=300, **options)
