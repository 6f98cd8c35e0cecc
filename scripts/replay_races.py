"""Replay races on the learning curves that record_curves.py recorded, against the race of an earlier checkout.

    git worktree add ../before 460833d
    python scripts/replay_races.py --before ../before

A replay draws replicates from the table, with replacement, and the table's means are the truth. The rungs were chosen
on the datasets in `TUNED`. Exits with 1 if the others, or all together, miss a target.
"""

import csv
import sys
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
from measuring import arguments, in_fresh_process, verdict

TABLE = Path(__file__).with_name("learning_curves.csv")
TUNED = ("Omniglot", "LFW", "speechocean762", "GoogleNews", "StackOverflow", "Abt-Buy", "Lions", "Spectra")
NO_LIST, LISTED = "auto and its rivals", "eight listed candidates"
UNLISTED = ("sampler=m_per_class", "sampler=random")
RUNS_PER_CANDIDATE = 30


class Curves(NamedTuple):
    """`scores` is [candidates, replicates, steps]: what each run would have ended with there. `auto` comes first."""

    scores: np.ndarray
    tests: np.ndarray
    steps: int
    margin: float

    def draws(self, seed: int) -> np.ndarray:
        """Return the replicates of a replay. The first two differ, since twins would seem to have no noise at all."""
        rng, (candidates, replicates, _) = np.random.default_rng(seed), self.scores.shape
        return np.r_[
            rng.permutation(replicates)[:2], rng.integers(replicates, size=RUNS_PER_CANDIDATE * candidates - 2)
        ]

    @property
    def regrets(self) -> np.ndarray:
        means = self.scores[:, :, -1].mean(axis=1)
        return means.max() - means


def read_curves(table: Path, field: str) -> dict[str, Curves]:
    rows = defaultdict(lambda: defaultdict(dict))
    for row in csv.DictReader(table.read_text().splitlines()):
        if row["curve"] and (field == LISTED or row["candidate"] not in UNLISTED):
            rows[row["dataset"]][row["candidate"]][row["seed"]] = row
    found = {}
    for name, runs in rows.items():
        seeds = sorted(set.intersection(*map(set, runs.values())))
        grid = [[runs[each][seed] for seed in seeds] for each in sorted(runs, key=lambda c: (c != "sampler=auto", c))]
        first = grid[0][0]
        sign, steps = -1 if first["metric"] == "eer" else 1, int(first["steps"])
        curves = sign * np.array([[run["curve"].split() for run in own] for own in grid], float)
        at = np.linspace(0, steps, curves.shape[2])
        # An ordinary run validates less often than these did, and keeps its best.
        kept = (at % int(first["eval_every"]) == 0) & ((at > 0) | (first["kept_start"] == "1"))
        scores = np.maximum(curves, np.maximum.accumulate(np.where(kept, curves, -np.inf), axis=2))
        tests = sign * np.array([[run["test"] or "nan" for run in own] for own in grid], float)
        found[name] = Curves(scores, tests, steps, float(first["margin"]))
    return found


def replay(curves: Curves, field: str, seed: int) -> dict[str, float]:
    from batchlab.selection.racing import Race

    draws, (count, _, points) = curves.draws(seed), curves.scores.shape
    race = Race(count, curves.margin, 0.95, len(draws), stops_early=True, kept=0 if field == NO_LIST else None)
    race.halving.untrained, reached = curves.scores[0, draws[0], 0], {}
    while tasks := race.next_round():
        for task in tasks:
            point = round(task.share * (points - 1))
            race.record(task, curves.scores[task.candidate, draws[task.replicate], point])
            reached[task[:2]] = point / (points - 1)
    found, regrets, tests = race.selection(), curves.regrets, curves.tests.mean(axis=1)
    return {
        "runs": sum(reached.values()),
        "wrong": regrets[found.pick] > curves.margin,
        "winner stopped": regrets[race.alive].min() > 0,
        "past the shortfall": regrets[found.pick] - regrets[race.alive].min() > found.shortfall,
        "undecided": not found.decided,
        "test regret": tests.max() - tests[found.pick],
    }


def replay_before(checkout: Path, table: Path, field: str, replays: int) -> dict[str, float]:
    """Return the mean runs of the earlier race on each dataset. It needs a process that has not imported batchlab."""
    sys.path.insert(0, str(checkout / "src"))
    from batchlab.selection import race

    def runs(curves: Curves, seed: int) -> int:
        table = curves.scores[:, curves.draws(seed), -1]
        return race(table.item, len(table), curves.margin, max_runs=table.shape[1]).runs

    found = read_curves(table, field).items()
    return {name: float(np.mean([runs(curves, seed) for seed in range(replays)])) for name, curves in found}


def explained_by_start(curves: Curves) -> float:
    """Return the share of the noise between candidates that a line through the untrained model's score would remove."""
    ends, start = curves.scores[:, :, -1], curves.scores[0, :, 0]
    noise, centred = ends - ends.mean(axis=0) - ends.mean(axis=1, keepdims=True) + ends.mean(), start - start.mean()
    left = noise - np.outer(noise @ centred / (centred @ centred), centred)
    return 1 - (left**2).sum() / (len(start) - 2) / ((noise**2).sum() / (len(start) - 1))


def report(field: str, checkout: Path, table: Path, replays: int) -> bool:
    datasets, before = read_curves(table, field), in_fresh_process(replay_before, checkout, table, field, replays)
    figures = {}
    print(f"\n{field}, {replays} replays each")
    for name, curves in datasets.items():
        trials = [replay(curves, field, seed) for seed in range(replays)]
        figures[name] = own = {key: float(np.mean([trial[key] for trial in trials])) for key in trials[0]}
        shares = "".join(f"  {key} {own[key]:5.1%}" for key in list(own)[1:-1])
        tested = "" if np.isnan(own["test regret"]) else f"  test regret {own['test regret']:.4f}"
        print(
            f"{name:17}{'*' if name in TUNED else ' '} runs {own['runs']:5.1f} of {before[name]:5.1f}{shares}{tested}"
        )
    met = []
    for part, names in (("tuned *", TUNED), ("others", datasets.keys() - TUNED), ("all", datasets)):
        steps = [[figures[name]["runs"], before[name]] * np.array(datasets[name].steps) for name in names]
        ratio = np.divide(*np.sum(steps, axis=0))
        mean = {key: np.mean([figures[name][key] for name in names]) for key in list(own)[1:-1]}
        line = f"{part:8} steps {ratio:.3f} of before" + "".join(f"  {key} {mean[key]:.1%}" for key in mean)
        met.append(verdict(line, ratio <= 1 / 3 and mean["wrong"] <= 0.05))
    explained = np.median([explained_by_start(curves) for curves in datasets.values()])
    print(f"The untrained model's score explains {explained:.0%} of the noise between candidates, as a median.")
    return all(met[1:])


def main() -> int:
    parser = arguments(__doc__)
    parser.add_argument("--before", type=Path, required=True, help="a checkout whose race trains every run to its end")
    parser.add_argument("--replays", type=int, default=500)
    parser.add_argument("--table", type=Path, default=TABLE)
    given = parser.parse_args()
    met = [report(field, given.before.absolute(), given.table, given.replays) for field in (NO_LIST, LISTED)]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
