"""Record the learning curves on which replay_races.py replays races: candidates x replicates, on sixteen datasets.

    python scripts/record_curves.py --data FOLDER --more FOLDER

The folders are those of bench_defaults.py. Each run adds a row to learning_curves.csv, and the same command resumes.
"""

import csv
import json
import logging
import multiprocessing
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from typing import Any

import yaml
from default_datasets import DATASETS, prepare
from measuring import arguments

from batchlab import UserError
from batchlab.comparison.options import default_margin
from batchlab.config.compose import compose, make_request
from batchlab.experiment import run
from batchlab.system.cache import SweepCache

TABLE = Path(__file__).with_name("learning_curves.csv")
COLUMNS = ("dataset", "candidate", "seed", "metric", "margin", "steps", "eval_every", "kept_start", "test", "curve")
"""`eval_every` is the interval of an ordinary run. `curve` has evenly spaced validation scores, from step 0 on."""
FIRST_SEED = 100
CANDIDATES = (
    "sampler=auto",
    "sampler=hard group_size=2",
    "group_size=4",
    "loss=supcon",
    "sampler=graph loss=supcon",
    "loss.class_weight={weight}",
    "sampler=m_per_class",
    "sampler=random",
)
TESTED = ("Omniglot",)
_cache = SweepCache()


def train(words: list[str]) -> tuple[dict[str, Any], dict[str, Any], list[dict[str, str]]]:
    """Return a run's metrics, its config and its history."""
    composed = compose([*words, "trainer.checkpoint_every=null"])
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        metrics = run(make_request(composed, composed.hydra), folder, cache=_cache, terminal=logging.NullHandler())
        history = list(csv.DictReader((folder / "history.csv").read_text().splitlines()))
        return metrics, yaml.safe_load((folder / "config.yaml").read_text()), history


def describe(overrides: list[str]) -> dict[str, Any]:
    """Return what `auto` decides on a dataset, and the default margin of a race on it."""
    metrics, config, _ = train([*overrides, "trainer.pause_at=0.001"])
    steps = config["trainer"]["steps"]
    return {
        "metric": metrics["monitor"],
        "margin": default_margin(metrics["monitor"], metrics["data"]),
        "steps": steps,
        "eval_every": config["trainer"]["eval_every"] or steps,
        "kept_start": int(config["model"].get("pretrained") is True or config["model"]["_target_"].endswith("Adapter")),
        "weight": 0.5 if config["loss"]["class_weight"] == 2 else 2,
    }


def record(name: str, overrides: list[str], about: dict[str, Any], candidate: str, seed: int) -> dict[str, Any]:
    steps, metric = about["steps"], about["metric"]
    interval = next(each for each in (50, 25, 10, 5) if steps >= 6 * each and steps % each == 0)
    words = [f"trainer.steps={steps}", f"trainer.eval_every={interval}", f"seed={seed}"]
    words += [f"dataset.validation_seed={seed}", *["trainer.pause_at=1"] * (name not in TESTED)]
    words += ["evaluation.max_pairs=1000"] * (metric != "eer")
    row = about | {"dataset": name, "candidate": candidate, "seed": seed}
    try:
        metrics, _, history = train([*overrides, *candidate.split(), *words])
    except UserError as error:
        print(f"{name}, {candidate}: {error}", flush=True)
        return row
    curve = [metrics["initial_validation"][metric], *filter(None, (step[f"val_{metric}"] for step in history))]
    test = f"{metrics['test'][metric]:.4f}" if name in TESTED else ""
    return row | {"test": test, "curve": " ".join(f"{float(score):.4f}" for score in curve)}


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--more", type=Path, required=True)
    parser.add_argument("--vectors", type=Path, default=Path("outputs/choosing/vectors"), help="where they are made")
    parser.add_argument("--datasets", type=json.loads, default=list(DATASETS), help="a JSON list of names")
    parser.add_argument("--replicates", type=int, default=6)
    parser.add_argument("--table", type=Path, default=TABLE)
    options = parser.parse_args()
    if not options.table.exists():
        options.table.write_text(",".join(COLUMNS) + "\n")
    done = {tuple(row[:3]) for row in csv.reader(options.table.read_text().splitlines())}
    folders = options.data.absolute(), options.more.absolute(), options.vectors.absolute()
    overrides = {name: prepare(name, *folders) for name in options.datasets}
    os.environ["OMP_NUM_THREADS"], os.environ["BATCHLAB_JOBS"] = "1", str(os.cpu_count())
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        about = dict(zip(overrides, pool.map(describe, overrides.values()), strict=True))
        tasks = [
            pool.submit(record, name, overrides[name], about[name], candidate, seed)
            for seed in range(FIRST_SEED, FIRST_SEED + options.replicates)
            for name in overrides
            for candidate in (each.format(**about[name]) for each in CANDIDATES)
            if (name, candidate, str(seed)) not in done
        ]
        with options.table.open("a", buffering=1) as file:
            writer = csv.DictWriter(file, COLUMNS, extrasaction="ignore", lineterminator="\n")
            writer.writerows(task.result() for task in as_completed(tasks))


if __name__ == "__main__":
    main()
