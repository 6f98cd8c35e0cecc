"""The evidence behind docs/choosing.md: every sampler raced on four datasets, under two losses.

    python scripts/race_samplers.py --data FOLDER --lfw FOLDER

After each race, the challengers meet the best of its `BASELINES` on further seeds and validation splits. The
results go to docs/choosing.json, and the page's tables are printed. Give the same command to resume.
"""

import contextlib
import csv
import json
import math
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from measuring import arguments
from scipy import stats

import batchlab

STORED = Path(__file__).parents[1] / "docs/choosing.json"
DATASETS = {
    "Omniglot": "dataset=omniglot dataset.root={data}/omniglot model=strided_net model.width=32 batch_size=64 "
    "trainer.steps=600",
    "speechocean762": "dataset=speechocean762 dataset.root={data} dataset.validation=0.25 dataset.crop_frames=50 "
    "dataset.speeds=[0.9,1,1.1] model=tdnn model.width=64 model.n_mels=40 model.normalize=level batch_size=64 "
    "trainer.steps=500 evaluation.crops=1 evaluation.crop_frames=150",
    "clinc150": "dataset=tensor dataset.path={data}/clinc150.npz trainer.steps=200",
    "LFW": "dataset=lfw dataset.root={lfw} dataset.validation=0.2 dataset.image_size=[40,32] model=timm model.stages=3 "
    "model.pool=flatten model.embedding_dim=256 optimizer.lr=0.006 optimizer.weight_decay=0.3 batch_size=64 "
    "trainer.steps=150",
}
COMMON = "trainer.eval_every=null trainer.checkpoint_every=null"
LOSSES = ("supcon", "default")
BASELINES = ("random", "balanced", "imbalanced", "m_per_class", "perfect", "meta", "hierarchical", "hard")
FURTHER_ROWS = ("sampler=hierarchical sampler.clusters=auto", "sampler=meta loss.memory=256")
CHALLENGERS = ("sampler=meta group_size=4 loss.memory=256", "sampler=meta group_size=2")
"""The settings that were chosen by validation scores alone, on seeds and splits from 100 on."""
FRESH_REPLICATES = range(50, 56)


class Contest(NamedTuple):
    dataset: str
    loss: str
    places: dict[str, Path]
    folder: Path
    max_runs: int

    def settings(self, places: dict[str, Any]) -> list[str]:
        return [word.format(**places) for word in f"{DATASETS[self.dataset]} {COMMON} loss={self.loss}".split()]


def hold_contest(contest: Contest) -> dict[str, Any]:
    contest.folder.mkdir(parents=True, exist_ok=True)
    with (contest.folder / "output.log").open("a", encoding="utf-8") as log, contextlib.redirect_stdout(log):
        settings = contest.settings(contest.places)
        race = contest.folder / "race"
        (verdict,) = batchlab.race(*settings, rows=FURTHER_ROWS, max_runs=contest.max_runs, folder=race)["comparisons"]
        with (race / "summary.csv").open(encoding="utf-8-sig") as file:
            rows = {line["label"]: _scores(line) for line in csv.DictReader(file) if line["status"] == "finished"}
        baseline = max(rows.keys() & BASELINES, key=lambda label: rows[label]["validation"])
        challenges = _challenges(settings, f"sampler={baseline}", contest.folder / "challenge")
    print(f"{contest.dataset}, {contest.loss}: {verdict['text']}\n", flush=True)
    return {
        "dataset": contest.dataset,
        "loss": contest.loss,
        "settings": " ".join(contest.settings({"data": "DATA", "lfw": "LFW"})),
        "verdict": verdict,
        "baseline": baseline,
        "rows": rows,
        "challenges": challenges,
    }


def _scores(line: dict[str, str]) -> dict[str, float]:
    validation, test = (round(float(line[key]), 4) for key in ("validation_adjusted", "test_mean"))
    return {"runs": int(line["seeds"]), "validation": validation, "test": test}


def _challenges(settings: list[str], baseline: str, folder: Path) -> dict[str, Any]:
    """Return each challenger's lead over the baseline, and half the width of its paired 95% interval."""

    def runs(row: str) -> list[dict[str, Any]]:
        words = [*settings, *row.split()]
        return [
            batchlab.train(*words, f"seed={n}", f"dataset.validation_seed={n}", folder=folder / f"{row} {n}")
            for n in FRESH_REPLICATES
        ]

    def lead(own: list[dict[str, Any]], part: str) -> dict[str, float]:
        leads = [a[part]["map_at_r"] - b[part]["map_at_r"] for a, b in zip(own, theirs, strict=True)]
        half = stats.sem(leads) * stats.t.ppf(0.975, len(leads) - 1)
        return {"lead": round(fmean(leads), 4), "interval": round(float(half), 4)}

    theirs, found = runs(baseline), {row: runs(row) for row in CHALLENGERS}
    return {row: {part: lead(own, part) for part in ("validation", "test")} for row, own in found.items()}


def store(result: dict[str, Any]) -> list[dict[str, Any]]:
    """Put a contest's result in the place of the stored one, and return them all."""
    earlier = json.loads(STORED.read_text()) if STORED.exists() else []
    by_contest = {(each["dataset"], each["loss"]): each for each in [*earlier, result]}
    STORED.write_text(json.dumps(list(by_contest.values()), indent=1) + "\n")
    return list(by_contest.values())


def tables(contests: list[dict[str, Any]]) -> list[str]:
    def table(lines: dict[str, list[str]]) -> str:
        lines = {
            "": [f"{each['dataset']}, `{each['loss']}`" for each in contests],
            "---": ["--:"] * len(contests),
        } | lines
        return "\n".join(f"| {' | '.join([name, *cells])} |" for name, cells in lines.items())

    def against_baseline(contest: dict[str, Any], label: str) -> str:
        rows, verdict = contest["rows"], contest["verdict"]
        if label not in rows:
            return ""
        lead = rows[label]["validation"] - rows[contest["baseline"]]["validation"]
        text = "0" if label == contest["baseline"] else _points(lead)
        return f"**{text}**" if label == verdict["pick"] else f"~~{text}~~" if label in verdict["ruled_out"] else text

    labels = [*BASELINES, "graph", "priority", *(row.removeprefix("sampler=") for row in FURTHER_ROWS)]
    races = {
        "Baseline's MAP@R": [f"{100 * each['rows'][each['baseline']]['validation']:.1f}" for each in contests],
        **{f"`{label}`": [against_baseline(each, label) for each in contests] for label in labels},
        "Margin": [f"{100 * each['verdict']['margin']:.1f}" for each in contests],
        "Most lost by the pick": [f"{math.ceil(1000 * each['verdict']['shortfall']) / 10:.1f}" for each in contests],
    }
    challenges = {
        f"`{row.removeprefix('sampler=')}`, {part}": [
            f"{_points(found['lead'])} ± {100 * found['interval']:.1f}"
            for found in (each["challenges"][row][part] for each in contests)
        ]
        for row in CHALLENGERS
        for part in ("validation", "test")
    }
    return [table(races), table(challenges)]


def _points(difference: float) -> str:
    return f"{round(100 * difference, 1) + 0:+.1f}"


def main() -> int:
    parser = arguments(__doc__)
    parser.add_argument("--data", type=Path, required=True, help="with omniglot/, speechocean762 and clinc150.npz")
    parser.add_argument("--lfw", type=Path, required=True, help="with lfw/ and its two lists for development")
    parser.add_argument("--out", type=Path, default=Path("outputs/choosing"), help="where the runs go")
    parser.add_argument("--max-runs", type=int, default=60, help="of each race")
    parser.add_argument("--only", nargs="+", choices=DATASETS, default=DATASETS, help="keep the others' results")
    options = parser.parse_args()
    places = {"data": options.data.absolute(), "lfw": options.lfw.absolute()}
    contests = [
        Contest(dataset, loss, places, options.out.absolute() / f"{dataset}-{loss}", options.max_runs)
        for dataset in options.only
        for loss in LOSSES
    ]
    os.environ["OMP_NUM_THREADS"] = "1"  # A contest for each core, with results that don't depend on their number.
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        for result in pool.map(hold_contest, contests):
            stored = store(result)
    print("\n\n".join(tables(stored)))
    return 0


if __name__ == "__main__":
    sys.exit(main())
