"""Measure the error rates of `select_best` and `race` on made-up scores: python scripts/simulate_selection.py

Candidate 0 is always a best one, and every replicate moves all candidates together. Exits with 1 if a target is missed.
"""

import argparse
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import numpy as np

from batchlab.comparison.statistics import Differences
from batchlab.selection import select_best
from batchlab.selection.racing import Race

OMNIGLOT = (0.815, 0.811, 0.803, 0.803, 0.802, 0.800, 0.798, 0.784)
MOST_REPLICATES = 3000
Noise = Callable[[np.random.Generator, tuple[int, int]], np.ndarray]
NOISES: dict[str, Noise] = {  # Each has mean 0 and variance 1.
    "normal": lambda rng, shape: rng.normal(size=shape),
    "skewed": lambda rng, shape: (2 - rng.gamma(2, size=shape)) / np.sqrt(2),
    "collapsing": lambda rng, shape: (
        rng.normal(0, 0.3, shape) + (0.1 - (rng.random(shape) < 0.1)) * np.sqrt(0.91) / 0.3
    ),
}


class Case(NamedTuple):
    """A simulated sweep or race. `target` tests its figures. `step` rounds scores, as a metric over few items does.

    With `early`, the race stops losers early. A partial run then has that many times a whole one's noise.
    """

    name: str
    means: Sequence[float]
    spreads: float | Sequence[float] = 0.01
    replicates: int = 3
    noise: str = "normal"
    step: float = 0
    margin: float = 0.01
    early: float | None = None
    target: Callable[[dict[str, float]], bool] | None = None

    def table(self, rng: np.random.Generator, replicates: int) -> np.ndarray:
        noise = np.reshape(self.spreads, (-1, 1)) * NOISES[self.noise](rng, (len(self.means), replicates))
        scores = np.reshape(self.means, (-1, 1)) + noise + rng.normal(0, 0.02, replicates)
        return np.round(scores / self.step) * self.step if self.step else scores


def ahead(candidates: int, lead: float) -> list[float]:
    return [lead] + [0] * (candidates - 1)


def seldom_out(figures: dict[str, float]) -> bool:
    return figures["ruled out"] <= 0.055  # 5%, and the simulation's error.


def seldom_past(figures: dict[str, float]) -> bool:
    return figures["past the shortfall"] <= 0.05


def seldom_wrong(figures: dict[str, float]) -> bool:
    return figures["wrong pick"] <= 0.05


SWEEPS = [
    Case("6 x 3, one 5 sd ahead", ahead(6, 0.05), target=lambda figures: figures["named alone"] >= 0.95),
    Case("8 x 5, one 3 sd ahead", ahead(8, 0.03), replicates=5, target=lambda figures: figures["named alone"] >= 0.8),
    Case("6 x 3, 5 sd ahead, a bad one 50 x as noisy", [0.05, 0, 0, 0, 0, -5], [0.01] * 5 + [0.5]),
    Case("2 x 3, all equal", [0] * 2, target=seldom_out),
    Case("3 x 3, all equal", [0] * 3, target=seldom_out),
    Case("6 x 3, all equal", [0] * 6, target=seldom_out),
    Case("8 x 5, all equal", [0] * 8, replicates=5, target=seldom_out),
    Case("6 x 3, equal, skewed", [0] * 6, noise="skewed"),
    Case("6 x 3, equal, 1 run in 10 collapses", [0] * 6, noise="collapsing"),
    Case("6 x 3, equal, in steps of 2 sd", [0] * 6, step=0.02),
    Case("6 x 3, equal, the best 3 x as noisy", [0] * 6, [0.03] + [0.01] * 5, target=seldom_out),
    Case("The same, with four far behind", [0, 0] + [-0.05] * 4, [0.03] + [0.01] * 5, target=seldom_out),
    Case("6 x 3, equal, the best 10 x as noisy", [0] * 6, [0.1] + [0.01] * 5),
]
RACES = [
    Case("Omniglot's means, sd 0.005", OMNIGLOT, 0.005, target=lambda figures: figures["runs"] <= 35),
    Case("The same at margin 0.005", OMNIGLOT, 0.005, margin=0.005),
    Case("8 equal candidates", [0] * 8),
    Case("2 candidates, one just over the margin", ahead(2, 0.0101), target=seldom_wrong),
    Case("8 candidates, one just over the margin", ahead(8, 0.0101), target=seldom_wrong),
    Case("The same, sd 0.005", ahead(8, 0.0101), 0.005, target=seldom_wrong),
    Case("3 candidates, sd 0.03", ahead(3, 0.0101), 0.03, target=seldom_wrong),
    Case("8 candidates, evenly spaced by 0.4 margins", np.arange(8) * -0.004, target=seldom_wrong),
    Case("8 candidates, the best 3 x as noisy", ahead(8, 0.0101), [0.015] + [0.005] * 7, target=seldom_wrong),
    Case("8 candidates, skewed", ahead(8, 0.0101), noise="skewed"),
    Case("8 candidates, 1 run in 10 collapses", ahead(8, 0.0101), noise="collapsing"),
    Case("8 candidates, in steps of 2 sd", ahead(8, 0.0101), step=0.02),
    Case("8 candidates, stopped early", ahead(8, 0.0101), early=1, target=seldom_past),
    Case("The same, partial runs twice as noisy", ahead(8, 0.0101), early=2, target=seldom_past),
    Case("The same, partial runs half as noisy", ahead(8, 0.0101), early=0.5),
    Case("8 evenly spaced, stopped early", np.arange(8) * -0.004, early=1, target=seldom_past),
]


def one_sweep(case: Case, rng: np.random.Generator) -> dict[str, float]:
    table = case.table(rng, case.replicates)
    result, pairs = select_best(table), Differences(table)
    by_holm = (pairs.significant & (pairs.mean > 0))[0, 1:].all()
    return {"named alone": result.candidates == [0], "by Holm": by_holm, "ruled out": 0 not in result.candidates}


def one_race(case: Case, rng: np.random.Generator) -> dict[str, float]:
    table, means = case.table(rng, MOST_REPLICATES), np.array(case.means)
    noise = table - means[:, None]
    partial = means[:, None] + (case.early or 0) * (0.7 * noise + 0.7 * np.roll(noise, 1000, axis=1))
    race = Race(len(table), case.margin, 0.95, MOST_REPLICATES, stops_early=case.early is not None)
    while tasks := race.next_round():
        for task in tasks:
            race.record(task, (table if task.share == 1 else partial)[task[:2]])
    found = race.selection()
    return {
        "wrong pick": means[0] - means[found.pick] > case.margin,
        "past the shortfall": means[race.alive].max() - means[found.pick] > found.shortfall,
        "runs": race.spent,
    }


def simulate(of_races: bool, number: int, count: int) -> dict[str, float]:
    case, once, rng = (SWEEPS, RACES)[of_races][number], (one_sweep, one_race)[of_races], np.random.default_rng(1)
    trials = [once(case, rng) for _ in range(count)]
    return {name: float(np.mean([trial[name] for trial in trials])) for name in trials[0]}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sweeps", type=int, default=10_000)
    parser.add_argument("--races", type=int, default=2_000)
    arguments, missed = parser.parse_args(), False
    tasks = [(False, number, arguments.sweeps) for number in range(len(SWEEPS))]
    tasks += [(True, number, arguments.races) for number in range(len(RACES))]
    with ProcessPoolExecutor() as pool:
        for case, figures in zip([*SWEEPS, *RACES], pool.map(simulate, *zip(*tasks, strict=True)), strict=True):
            shown = [f"{name} {value:{'6.1f' if name == 'runs' else '6.1%'}}" for name, value in figures.items()]
            misses = case.target is not None and not case.target(figures)
            print(f"{case.name:46}", *shown, "MISSED" * misses, sep="   ", flush=True)
            missed |= misses
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
