"""Time a race, and the smallest sweep of fixed size that decides at the same margin. Both run side by side.

    python scripts/bench_decision.py --margin 0.01 sampler=random,meta,hard KEY=VALUE...

The sweep gives every candidate the race's seeds and validation splits, and grows until it is decided. So its size is
chosen in hindsight, which a user could not do. Neither time includes the imports or filling the cache.
"""

import contextlib
import io
import time

from measuring import arguments, print_machine, scratch, seconds

import batchlab
from batchlab.sweeps.command_line import LOCAL, CommandLine
from batchlab.sweeps.sweep import Sweep


def launch(words: list[str]) -> None:
    """Run a sweep without writing its report."""
    Sweep(CommandLine(words)).run()


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("words", nargs="+", metavar="KEY=VALUE")
    parser.add_argument("--margin", type=float, required=True)
    parser.add_argument("--most", type=int, default=30, help="replicates of a candidate")
    given = parser.parse_args()
    candidates = len(next(word for word in given.words if word.startswith("sampler=")).split(","))
    print_machine()

    def describe(name: str, took: float, verdict: dict) -> str:
        outcome = "decided" if verdict["decided"] else "undecided"
        return (
            f"{name}: {took:.0f} s, {verdict['runs']} runs, {outcome}, {verdict['pick']} ({verdict['shortfall']:.4f})"
        )

    with scratch() as home:
        sweep = ["-m", LOCAL, *given.words, f"hydra.sweep.dir={home}/sweep"]
        with contextlib.redirect_stdout(io.StringIO()):
            launch([*sweep, "trainer.steps=1", "sampler=random", f"hydra.sweep.dir={home}/first"])
            start = time.perf_counter()
            report = batchlab.race(
                *given.words, margin=given.margin, max_runs=candidates * given.most, folder=home / "race"
            )
        print(describe("race", time.perf_counter() - start, report["comparisons"][0]), flush=True)
        took = 0.0
        for replicate in range(given.most):
            with contextlib.redirect_stdout(io.StringIO()):
                took += seconds(lambda n=replicate: launch([*sweep, f"seed={n}", f"dataset.validation_seed={n}"]))
                (verdict,) = batchlab.compare(home / "sweep", margin=given.margin)["comparisons"]
            if verdict["decided"]:
                break
        print(describe("sweep", took, verdict))


if __name__ == "__main__":
    main()
