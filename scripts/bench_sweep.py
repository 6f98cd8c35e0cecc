"""Time two sweeps, from the command to the report, and a start on 100,000 files, against an earlier commit.

    python scripts/bench_sweep.py --vectors clinc150.npz [--against COMMIT] [--only vectors|glyphs|start]

Both sides start with their cache filled. Exits with 1 if a target is missed.
"""

import json
import os
import re
import statistics
import subprocess
import sys
from pathlib import Path

from bench_loading import write_files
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


START = """
import sys, time, torch, batchlab, batchlab.experiment

def note(module, inputs):
    if type(module).__name__ == "ConvNet" and len(inputs[0]) > 2:
        print(time.perf_counter() - start)
        sys.exit()

torch.nn.modules.module.register_module_forward_pre_hook(note)
start = time.perf_counter()
batchlab.train(*sys.argv[2:], folder=sys.argv[1])
"""
"""Prints the seconds from the imports to the model's first batch, which may be one of the validation data."""


def python(checkout: Path, *words: str | Path) -> str:
    environment = os.environ | {"PYTHONPATH": str(checkout / "src"), "PYTHONDONTWRITEBYTECODE": ""}
    return subprocess.run([sys.executable, *words], env=environment, check=True, capture_output=True, text=True).stdout


def train(checkout: Path, *words: str) -> float:
    return seconds(lambda: python(checkout, checkout / "train.py", *words))


def warm_start(home: Path, earlier: Path, repeats: int) -> bool:
    write_files(home / "files", 100_000)
    data = f"dataset=folder dataset.root={home}/files dataset.image_size=28 dataset.test=0.02 dataset.validation=0.02"
    times = [
        [
            float(re.findall(r"(?m)^\d+\.\d+$", python(side, "-c", START, home / f"{side.name}{n}", *data.split()))[0])
            for side in (earlier, REPOSITORY)
        ]
        for n in range(1 + repeats)
    ]
    then, now = map(statistics.median, zip(*times[1:], strict=True))
    return verdict(f"start: {now:.2f} s against {then:.2f} s, {then / now:.2f}x (target 2x)", then / now >= 2)


def main() -> int:
    parser = arguments(__doc__)
    parser.add_argument("--vectors", type=Path, required=True)
    parser.add_argument("--against", default=FIRST_RELEASE)
    parser.add_argument("--only", choices=[*SWEEPS, "start"])
    parser.add_argument("--repeats", type=int, default=3)
    given, results = parser.parse_args(), []
    print_machine()
    with scratch() as home:
        archive = subprocess.run(["git", "archive", given.against], cwd=REPOSITORY, check=True, capture_output=True)
        (earlier := home / "earlier").mkdir()
        subprocess.run(["tar", "-x", "-C", earlier], input=archive.stdout, check=True)
        sides = {"earlier": (earlier, []), "local": (REPOSITORY, ["hydra/launcher=local"])}
        if given.only in (None, "start"):
            results.append(warm_start(home, earlier, given.repeats))
        for name in (name for name in SWEEPS if given.only in (None, name)):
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
