"""Kill runs at random moments, resume them, and compare each with an undisturbed run, bit for bit.

The kills go round the samplers, with and without workers. A third are aimed at the writing of a checkpoint, and a third
at the writing of the cache. One counts only if it landed where it was aimed. Exits with 1 if any run differs.
"""

import argparse
import csv
import json
import multiprocessing
import os
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from batchlab.cli import main as batchlab
from batchlab.config.compose import config_groups
from batchlab.data.cache.store import RECORD

MOMENTS = ("at any moment", "during a checkpoint", "during a cache write")
CLASSES, ITEMS_A_CLASS, STEPS, CHECKPOINT_EVERY = 40, 8, 40, 5
SETTINGS = [
    *("dataset=folder", "dataset.class_depth=2", "dataset.image_size=16", "model=convnet", "model.width=16"),
    *("batch_size=16", f"trainer.steps={STEPS}", "trainer.eval_every=10", "trainer.device=cpu"),
    f"trainer.checkpoint_every={CHECKPOINT_EVERY}",
]
MOST_TRIES = 20
PROCESSES = multiprocessing.get_context("forkserver")


def draw_pictures(root: Path) -> None:
    rng = np.random.default_rng(0)
    for number in range(CLASSES):
        folder, look = root / f"family{number % 4}/class{number}", rng.uniform(40, 215, (4, 4, 3))
        folder.mkdir(parents=True)
        for item in range(ITEMS_A_CLASS):
            picture = (look + rng.uniform(-40, 40, look.shape)).repeat(16, axis=0).repeat(16, axis=1)
            Image.fromarray(picture.astype(np.uint8)).save(folder / f"{item}.png")


def command(arguments: list[str], cache: Path) -> None:
    os.environ["BATCHLAB_CACHE"] = str(cache)
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(batchlab(arguments))


def complete(arguments: list[str], cache: Path) -> float:
    """Run the command to its end, and return the seconds that it took."""
    process = PROCESSES.Process(target=command, args=(arguments, cache))
    process.start()
    began = time.monotonic()
    process.join()
    if process.exitcode != 0:
        sys.exit(f"batchlab {' '.join(arguments)} ended with status {process.exitcode}")
    return time.monotonic() - began


def kill(arguments: list[str], cache: Path, due: Callable[[float], bool]) -> bool:
    """Kill the command once `due(seconds)` is true. Return False if it had ended by then."""
    process = PROCESSES.Process(target=command, args=(arguments, cache))
    process.start()
    began = time.monotonic()
    while process.is_alive() and not due(time.monotonic() - began):
        time.sleep(0.0001)
    process.kill()
    process.join()
    return bool(process.exitcode)


def strike(moment: str, arguments: list[str], run: Path, cache: Path, seconds: float, rng: random.Random) -> bool:
    """Kill a run at this kind of moment. Return True if the files that it left show that the kill landed there."""
    share = rng.random()

    def saving() -> bool:
        return any(run.glob(".checkpoint.pt.*.part"))

    def cached(name: str) -> int:
        return sum(path.stat().st_size for path in cache.glob(f"decoded/*/{name}"))

    if moment == MOMENTS[1]:
        lines = 1 + share * STEPS
        return kill(arguments, cache, lambda _: saving() and len(read_history(run)) + 1 >= lines) and saving()
    if moment == MOMENTS[2]:
        files = CLASSES * ITEMS_A_CLASS
        killed = kill(arguments, cache, lambda _: cached("values") > 0.8 * share * files * 16 * 16 * 3)
        return killed and cached("values") > 0 and cached("index") < files * RECORD.itemsize
    return kill(arguments, cache, lambda elapsed: elapsed > share * seconds)


def read_history(run: Path) -> list[dict[str, Any]]:
    with (run / "history.csv").open() as file:
        return [row | {"seconds": None} for row in csv.DictReader(file)]


def outcome(run: Path) -> dict[str, Any]:
    import torch

    metrics, last = json.loads((run / "metrics.json").read_text()), torch.load(run / "checkpoint.pt", weights_only=True)
    return {
        "best weights": (run / "weights.safetensors").read_bytes(),
        "last weights": [tensor.numpy().tobytes() for part in ("model", "loss") for tensor in last[part].values()],
        "history": read_history(run),
        "metrics": [
            metrics[key] for key in ("status", "identity", "initial_weights", "best_step", "validation", "test")
        ],
        "files": sorted(path.name for path in run.iterdir()),
    }


def drill(kills: int, samplers: list[str], seed: int, home: Path) -> bool:
    draw_pictures(home / "pictures")
    rng, run, cache = random.Random(seed), home / "run", home / "cache"
    undisturbed: dict[str, tuple[float, dict[str, Any]]] = {}
    struck, differing = Counter[str](), Counter[str]()
    for number in range(kills):
        turn, place = divmod(number, len(samplers))
        sampler, moment, workers = samplers[place], MOMENTS[(turn + place) % 3], 2 * (turn % 2)
        train = ["train", *SETTINGS, f"dataset.root={home}/pictures", f"hydra.run.dir={run}", f"sampler={sampler}"]
        train += ["sampler.refresh_every=3"] * (sampler in ("hard", "graph"))
        if sampler not in undisturbed:
            shutil.rmtree(run, ignore_errors=True)
            undisturbed[sampler] = complete(train, home / "warm cache"), outcome(run)
        seconds, expected = undisturbed[sampler]

        train.append(f"loader.workers={workers}")
        for _ in range(MOST_TRIES):
            for folder in (run, cache):
                shutil.rmtree(folder, ignore_errors=True)
            if strike(moment, train, run, cache, seconds, rng):
                break
        else:
            sys.exit(f"In {MOST_TRIES} tries no kill landed {moment}.")
        steps = len(read_history(run)) if (run / "history.csv").exists() else 0
        by_folder = rng.random() < 0.5 and (run / "request.json").exists()
        complete(["resume", str(run)] if by_folder else train, cache)

        wrong = [name for name, found in outcome(run).items() if found != expected[name]]
        struck[moment] += 1
        differing[moment] += bool(wrong)
        verdict = f"DIFFERS in {', '.join(wrong)}" if wrong else "identical"
        print(f"{sampler:12} {workers} workers, killed {moment}, after {steps:2} steps: {verdict}", flush=True)
    for moment, count in struck.items():
        print(f"{count - differing[moment]} of {count} runs killed {moment} ended identical")
    return not differing.total()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=54)
    parser.add_argument("--samplers", nargs="+", default=config_groups()["sampler"])
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    # Each run is a process of its own, forked from one that has done the slow imports.
    PROCESSES.set_forkserver_preload(["batchlab.cli", "batchlab.experiment", "torch._dynamo"])
    with tempfile.TemporaryDirectory() as home:
        return 0 if drill(options.kills, options.samplers, options.seed, Path(home)) else 1


if __name__ == "__main__":
    sys.exit(main())
