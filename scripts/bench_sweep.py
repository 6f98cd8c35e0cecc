"""Time two sweeps, from the command to the report, against the plain sweep of an earlier commit.

    python scripts/bench_sweep.py --vectors clinc150.npz [--against COMMIT] [--only vectors|glyphs]

Both sides start with their cache filled. Exits with 1 if a target is missed.
"""

import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

from measuring import arguments, print_machine, scratch, seconds, verdict

REPOSITORY = Path(__file__).parents[1]
FIRST_RELEASE = "415b04a1440f16677d410b8edc1698a67820336c"
SWEEPS = {
    "vectors": (
        "dataset=tensor dataset.path={vectors} trainer.steps=200 loss=supcon",
        "sampler=random,balanced,hierarchical,meta seed=0,1,2,3,4,5,6,7",
        3,
    ),
    "glyphs": ("trainer.steps=300", "sampler=random,meta seed=0,1,2", 1.5),
}


def train(checkout: Path, *words: str) -> float:
    environment = os.environ | {"PYTHONPATH": str(checkout / "src")}
    command = [sys.executable, checkout / "train.py", *words]
    return seconds(lambda: subprocess.run(command, env=environment, check=True, capture_output=True))


def main() -> int:
    parser = arguments(__doc__)
    parser.add_argument("--vectors", type=Path, required=True)
    parser.add_argument("--against", default=FIRST_RELEASE)
    parser.add_argument("--only", choices=SWEEPS)
    parser.add_argument("--repeats", type=int, default=3)
    given, results = parser.parse_args(), []
    print_machine()
    with scratch() as home:
        archive = subprocess.run(["git", "archive", given.against], cwd=REPOSITORY, check=True, capture_output=True)
        (earlier := home / "earlier").mkdir()
        subprocess.run(["tar", "-x", "-C", earlier], input=archive.stdout, check=True)
        sides = {"earlier": (earlier, []), "local": (REPOSITORY, ["hydra/launcher=local"])}
        for name in [given.only] if given.only else SWEEPS:
            settings, grid, target = SWEEPS[name]
            words, times = settings.format(vectors=given.vectors.absolute()).split(), {side: [] for side in sides}
            for side, (checkout, _) in sides.items():
                train(checkout, *words, "trainer.steps=1", f"hydra.run.dir={home}/{name}-{side}")
            for repeat in range(given.repeats):
                for side, (checkout, launcher) in sides.items():
                    folder = f"hydra.sweep.dir={home}/{name}-{side}-{repeat}"
                    times[side].append(train(checkout, "-m", *words, *grid.split(), *launcher, folder))
            then, now = (statistics.median(times[side]) for side in sides)
            runs = [json.loads(path.read_text()) for path in home.glob(f"{name}-local-0/*/metrics.json")]
            training = sum(run["train_seconds"] for run in runs)
            line = f"{name}: {now:.1f} s against {then:.1f} s, {then / now:.2f}x (target {target}x)"
            results.append(verdict(f"{line}. Its {len(runs)} jobs trained for {training:.0f} s", then / now >= target))
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
