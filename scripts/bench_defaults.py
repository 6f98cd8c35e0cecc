"""The regret of `auto` on sixteen real datasets: the evidence behind docs/choosing.md.

    python scripts/bench_defaults.py --data FOLDER --more FOLDER

Fixed settings are ranked on validation data. The best one then meets `auto` on the test data, with fresh seeds and
validation splits. Give the same command to resume. The scores go to docs/choosing.json, and the page's tables are
written from that file. With no --data, only the tables are written.
"""

import contextlib
import io
import json
import multiprocessing
import os
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import yaml
from default_datasets import DATASETS, prepare
from measuring import arguments, verdict
from regret import AUTO, FORMER, RATES, RIVALS, SAMPLERS, WEIGHTS, Results, chosen_without, leads, regrets, tables

import batchlab
from batchlab.compute.devices import Compute
from batchlab.runs.identity import flatten

DOCS = Path(__file__).parents[1] / "docs"
SELECTION, FRESH, FINALISTS = range(10, 14), range(20, 25), 4
"""Every setting runs on the first replicate of `SELECTION`, and the finalists run on the rest."""
BUDGET = ("trainer.steps", "trainer.eval_every")
FIXED = ("trainer.checkpoint_every=null", "dataset.validation_like_test=false")
"""Every dataset validates on classes that are drawn one by one, and by the same metric."""
ON_VECTORS = {"raw": "trainer.steps=0", "mlp": f"{FORMER} model=mlp trainer.steps=600 trainer.eval_every=200"}


class Runs:
    """The runs on one dataset. They have the model and the budget of `auto`, unless a setting names others."""

    def __init__(self, name: str, overrides: list[str], folder: Path) -> None:
        self.name, self._overrides, self._folder = name, overrides, folder / name
        self.metrics = self._train([], SELECTION[0], "auto")
        config = flatten(yaml.safe_load((self._folder / f"auto {SELECTION[0]}/config.yaml").read_text()))
        self.auto = config | self.metrics["choices"]

    def simplify(self, setting: str) -> str:
        """Return `AUTO` for a setting that only names what `auto` picks."""
        pairs = (word.split("=") for word in setting.split() if word != AUTO)
        return AUTO if all(yaml.safe_load(value) == self.auto.get(key) for key, value in pairs) else setting

    def scores(self, setting: str, replicates: range, part: str) -> list[float]:
        """Return the monitored metric of each replicate in points, or nothing if the setting doesn't suit the data."""
        setting = self.simplify(setting)
        words = [f"{key}={json.dumps(self.auto[key])}" for key in BUDGET] + setting.split() * (setting != AUTO)
        try:
            runs = [self._train(words, replicate, setting) for replicate in replicates]
        except batchlab.UserError as error:
            print(f"{self.name}, {setting}: {error}", file=sys.stderr)
            return []
        scores = [round(100 * run[part][self.metrics["monitor"]], 2) for run in runs]
        print(f"{self.name}, {setting}: {part} {scores}", flush=True)
        return scores

    def _train(self, words: list[str], replicate: int, name: str) -> dict[str, Any]:
        folder = self._folder / f"{name} {replicate}"
        with contextlib.suppress(FileNotFoundError):
            if (metrics := json.loads((folder / "metrics.json").read_text()))["status"] == "finished":
                return metrics
        words = [*self._overrides, *words, f"seed={replicate}", f"dataset.validation_seed={replicate}"]
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            return dict(batchlab.train(*words, *FIXED, folder=folder))


def select(name: str, data: Path, more: Path, out: Path) -> tuple[Runs, dict[str, Any]]:
    """Score every setting on validation data."""
    runs = Runs(name, prepare(name, data, more, out / "vectors"), out)
    rates = [rate for rate in RATES if 0.25 < float(rate.partition("=")[2]) / runs.auto["optimizer.lr"] < 4]
    settings = [*RIVALS, "sampler.across_recordings=false", *SAMPLERS, *WEIGHTS, *rates]
    same = [setting for setting in settings if runs.simplify(setting) == AUTO]
    first = {each: runs.scores(each, SELECTION[:1], "validation") for each in [*settings, AUTO] if each not in same}
    scores = {setting: found for setting, found in first.items() if found}
    for setting in sorted(scores, key=lambda setting: -scores[setting][0])[:FINALISTS]:
        scores[setting] = runs.scores(setting, SELECTION, "validation") or scores[setting]
    about = DATASETS[name]
    return runs, {
        "kind": about.kind,
        "shape": about.shape,
        "overrides": about.overrides,
        "train": runs.metrics["data"]["sizes"]["train"],
        "metric": runs.metrics["monitor"],
        "auto": {key: runs.auto[key] for key in [*runs.metrics["auto"], *BUDGET]},
        "same_as_auto": same,
        "validation": scores,
    }


def measure(runs: Runs, results: Results) -> dict[str, Any]:
    """Score `auto` and the settings that it is compared with on the test data."""
    ranking = leads(results[runs.name])
    finalists = [setting for setting, scores in results[runs.name]["validation"].items() if len(scores) > 1]
    settings = {"auto": AUTO, "best": max(finalists, key=ranking.__getitem__), "former": FORMER}
    settings["left_out"] = runs.simplify(chosen_without(runs.name, results))
    settings |= ON_VECTORS if results[runs.name]["kind"] == "vectors" else {}
    return {role: {"setting": each, "scores": runs.scores(each, FRESH, "test")} for role, each in settings.items()}


def benchmark(data: Path, more: Path, out: Path) -> dict[str, Any]:
    os.environ["OMP_NUM_THREADS"] = "1"  # A dataset for each core, with results that don't depend on their number.
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        selected = [task.result() for task in [pool.submit(select, name, data, more, out) for name in DATASETS]]
        results = {runs.name: result for runs, result in selected}
        tasks = {runs.name: pool.submit(measure, runs, results) for runs, _ in selected}
        tested = {name: results[name] | {"test": task.result()} for name, task in tasks.items()}
    compute = Compute.choose("cpu")
    return {"hardware": f"{compute.describe()['name']}, {compute.precision}", "datasets": tested}


def main() -> int:
    parser = arguments(__doc__)
    parser.add_argument("--data", type=Path, help="with omniglot/, orl.zip, speechocean762.zip and clinc150.npz")
    parser.add_argument("--more", type=Path, help="with the other public data that docs/choosing.md lists")
    parser.add_argument("--out", type=Path, default=Path("outputs/choosing"), help="where the runs go")
    options, stored, page = parser.parse_args(), DOCS / "choosing.json", DOCS / "choosing.md"
    if (options.data is None) != (options.more is None):
        parser.error("Give both --data and --more, or neither.")
    if options.data is not None:
        found = benchmark(options.data.absolute(), options.more.absolute(), options.out.absolute())
        stored.write_text(re.sub(r"(?<=[\[\d]),\s+(?=[\d\]])", ", ", json.dumps(found, indent=1)) + "\n")
    results, text = json.loads(stored.read_text())["datasets"], page.read_text()
    for name, table in tables(results).items():
        text = re.sub(rf"(?<=<!-- {name} -->\n\n)(\|.*\n)+", f"{table}\n", text)
    page.write_text(text)
    found = [float(each.mean()) for each in regrets(results, "auto").values()]
    mean, worst = sum(found) / len(found), max(found)
    met = [verdict(f"mean regret {mean:.2f}, target 1", mean <= 1), verdict(f"worst {worst:.2f}, target 3", worst <= 3)]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
