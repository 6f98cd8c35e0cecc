"""Time a race against the race of an earlier checkout, and against a fixed sweep of three seeds.

    git worktree add ../before 460833d
    python scripts/bench_decision.py --before ../before --margin 0.01 sampler=random,meta,hard KEY=VALUE...

Each runs in a process of its own, on all cores, and its time includes the report but not the imports or filling the
cache. The race's last run is timed apart, as the others train no such model. The sweep has the races' candidates on
other seeds, so its test scores also judge their picks. Exits with 1 if a target is missed.
"""

import contextlib
import io
import json
import os
import sys
import time
from pathlib import Path
from statistics import fmean
from typing import Any

from measuring import arguments, in_fresh_process, print_machine, scratch, verdict

SWEEP = ["-m", "hydra/launcher=local"]
FRESH_SEEDS = "seed=1000,1001,1002"
Timed = list[tuple[float, dict[str, Any]]]


def launch_each(checkout: Path, home: Path, words: list[str], commands: list[list[str]]) -> Timed:
    """Return the seconds and the verdict of each `batchlab train` command, with the code of a checkout."""
    sys.path.insert(0, source := str(checkout / "src"))
    os.environ["PYTHONPATH"] = source
    import batchlab.sweeps.racing  # noqa: F401
    from batchlab.sweeps.launching import launch

    found = []
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        launch([*SWEEP, *words, "sampler=random", "trainer.steps=1", f"hydra.sweep.dir={home}/first"])
        for command in commands:
            start = time.perf_counter()
            (comparison,) = launch([*command[:2], *words, *command[2:]])["comparisons"]
            found.append((time.perf_counter() - start, comparison))
    return found


def mean_test_scores(folder: Path, metric: str) -> dict[str, float]:
    from batchlab.comparison.runs import read_runs

    runs = read_runs([folder])[0]
    samplers = {run.settings["sampler"] for run in runs}
    return {s: fmean(run.scores["test"][metric] for run in runs if run.settings["sampler"] == s) for s in samplers}


def main() -> int:
    parser = arguments(__doc__)
    parser.add_argument("words", nargs="+", metavar="KEY=VALUE", help="with a list of samplers, and no other list")
    parser.add_argument("--before", type=Path, required=True, help="a checkout whose race trains every run to its end")
    parser.add_argument("--margin", type=float, required=True)
    parser.add_argument("--races", type=int, default=1, help="each with seeds and validation splits of its own")
    given, here = parser.parse_args(), Path(__file__).parents[1]
    print_machine()

    with scratch() as home:

        def race(name: str, number: int, *more: str) -> list[str]:
            first = [f"seed={100 * number}", f"dataset.validation_seed={100 * number}"]
            goal = [f"hydra.sweeper.margin={given.margin}", f"hydra.sweep.dir={home}/{name}{number}"]
            return ["-m", "hydra/sweeper=race", *first, *goal, *more]

        def measure(name: str, checkout: Path, commands: list[list[str]]) -> Timed:
            timed = in_fresh_process(launch_each, checkout.absolute(), home / name, given.words, commands)
            for took, found in timed:
                outcome = "decided" if found["decided"] else "undecided"
                print(f"{name}: {took:.0f} s, {found['runs']} whole runs, {outcome}, {found['pick']}", flush=True)
            return timed

        numbers = range(given.races)
        now = measure("race", here, [race("race", number, "hydra.sweeper.final=false") for number in numbers])
        measure("resumed for its last run", here, [race("race", 0)])
        before = measure("earlier race", given.before, [race("before", number) for number in numbers])
        shared = json.loads((home / "race0/race.json").read_text())["shared"]  # Or its samplers get other sizes.
        ((swept, fixed),) = measure("sweep", here, [[*SWEEP, *shared, FRESH_SEEDS, f"hydra.sweep.dir={home}/fixed"]])
        tests = mean_test_scores(home / "fixed", fixed["metric"])

    print(f"test {fixed['metric']}:", ", ".join(f"{name} {score:.4f}" for name, score in sorted(tests.items())))
    best = (min if fixed["metric"] == "eer" else max)(tests.values())
    took, earlier = (fmean(seconds for seconds, _ in timed) for timed in (now, before))
    lost, lost_before = (max(abs(best - tests[found["pick"]]) for _, found in timed) for timed in (now, before))
    met = [
        verdict(f"{earlier / took:.2f} times as fast as the earlier race, target 2.5", earlier >= 2.5 * took),
        verdict(f"{swept / took:.2f} times as fast as the sweep, target 1", swept > took),
        verdict(f"the pick loses {lost:.4f} on the test data, and before {lost_before:.4f}", lost <= given.margin),
    ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
