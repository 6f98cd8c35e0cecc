"""Time `batchlab compare` on 200 runs: python scripts/bench_compare.py

One real run of 1,000 steps is copied as 40 settings x 5 seeds, with made-up noise on its score.
Exits with 1 if the command takes over 5 seconds or imports torch.
"""

import itertools
import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import yaml

import batchlab
from batchlab.data import in_memory

SAMPLERS = ("random", "balanced", "imbalanced", "perfect", "m_per_class", "hierarchical", "meta", "hard")
RATES = (0.0001, 0.0003, 0.001, 0.003, 0.01)
SEEDS = range(5)
TARGET_SECONDS = 5


def make_runs(folder: Path) -> Path:
    rng, labels = np.random.default_rng(0), np.arange(2000) % 100
    vectors = rng.normal(size=(100, 16))[labels] + rng.normal(size=(2000, 16))
    metrics = batchlab.train("model=mlp", "trainer.steps=1000", data=in_memory(vectors, labels), folder=folder / "real")
    config = yaml.safe_load((folder / "real/config.yaml").read_text())
    for sampler, rate, seed in itertools.product(SAMPLERS, RATES, SEEDS):
        run = folder / "sweep" / f"{sampler}-{rate}-{seed}"
        shutil.copytree(folder / "real", run, ignore=shutil.ignore_patterns("*.pt", "*.safetensors"))
        config["seed"], config["optimizer"]["lr"] = seed, rate
        metrics["validation"]["map_at_r"] = rng.normal(0.5, 0.01)
        (run / "config.yaml").write_text(yaml.safe_dump(config))
        (run / "metrics.json").write_text(json.dumps(metrics | {"sampler": sampler, "seed": seed}))
    return folder / "sweep"


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        sweep = make_runs(Path(folder))
        command = [sys.executable, "-X", "importtime", "-m", "batchlab", "compare", str(sweep)]
        start = time.perf_counter()
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        seconds = time.perf_counter() - start
        candidates = len((sweep / "summary.csv").read_text().splitlines()) - 1
    torch = re.search(r"\| +torch$", done.stderr, re.MULTILINE) is not None
    print(f"\n200 runs of {candidates} candidates: {seconds:.1f} s (target {TARGET_SECONDS} s); imports torch: {torch}")
    return int(torch or seconds > TARGET_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
