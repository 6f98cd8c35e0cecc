"""Time two sweeps, from the command to the report, under batchlab's launcher and under Hydra's basic and joblib ones.

    python scripts/bench_sweep.py --vectors clinc150.npz [--only vectors|glyphs|start]

Every launcher has all the cores and a filled cache. Exits with 1 if batchlab's is not the fastest.
`start` times a warm start on 100,000 files beside torchvision's ImageFolder, which only lists them.
"""

import json
import re
import statistics
import subprocess
import sys
from functools import partial
from pathlib import Path

from bench_loading import write_files
from measuring import arguments, print_machine, scratch, seconds, verdict

from batchlab.system.limits import usable_cores

TRAIN = Path(__file__).parents[1] / "train.py"
SWEEPS = {
    "vectors": (
        "dataset=tensor dataset.path={vectors} model=mlp trainer.steps=200 loss=supcon",
        "sampler=random,balanced,hierarchical,meta seed=0,1,2,3,4,5,6,7",
    ),
    "glyphs": ("trainer.steps=300", "sampler=random,meta seed=0,1,2"),
}
LAUNCHERS = {"local": [], "basic": [], "joblib": [f"hydra.launcher.n_jobs={usable_cores()}"]}

BATCHLAB_START = """
import sys, time, torch, batchlab, batchlab.experiment

def note(module, inputs):
    if type(module).__name__ == "ConvNet" and len(inputs[0]) > 2:
        print(time.perf_counter() - start)
        sys.exit()

torch.nn.modules.module.register_module_forward_pre_hook(note)
start = time.perf_counter()
data = "dataset=folder dataset.image_size=28 dataset.test=0.02 dataset.validation=0.02".split()
batchlab.train(*data, f"dataset.root={sys.argv[1]}", folder=sys.argv[2])
"""
"""A script that prints the seconds from the imports to the model's first batch, which may be of validation data."""
TORCHVISION_START = """
import sys, time, torch
from torchvision import datasets, transforms

start = time.perf_counter()
images = datasets.ImageFolder(sys.argv[1], transforms.Compose([transforms.Resize((28, 28)), transforms.ToTensor()]))
next(iter(torch.utils.data.DataLoader(images, batch_size=128, shuffle=True)))
print(time.perf_counter() - start)
"""


def python(*words: str | Path) -> str:
    return subprocess.run([sys.executable, *words], check=True, capture_output=True, text=True).stdout


def time_start(home: Path, files: int, repeats: int) -> None:
    write_files(home / "files", files)

    def time_script(script: str, repeat: int) -> float:
        return float(re.findall(r"(?m)^\d+\.\d+$", python("-c", script, home / "files", home / f"start{repeat}"))[0])

    times = [[time_script(script, n) for script in (BATCHLAB_START, TORCHVISION_START)] for n in range(1 + repeats)]
    ours, theirs = map(statistics.median, zip(*times[1:], strict=True))  # The first round fills the caches.
    print(f"start: {ours:.2f} s, and {theirs:.2f} s for ImageFolder", flush=True)


def time_sweep(home: Path, settings: list[str], grid: list[str], repeats: int) -> bool:
    python(TRAIN, *settings, "trainer.steps=1", f"hydra.run.dir={home}/first")  # Fills the cache.
    times: dict[str, list[float]] = {launcher: [] for launcher in LAUNCHERS}
    for repeat in range(repeats):
        for launcher, options in LAUNCHERS.items():
            words = f"hydra/launcher={launcher}", *options, f"hydra.sweep.dir={home}/{launcher}-{repeat}"
            times[launcher].append(seconds(partial(python, TRAIN, "-m", *settings, *grid, *words)))
    peers = {launcher: statistics.median(own) for launcher, own in times.items()}
    local = peers.pop("local")
    against = ", ".join(f"{launcher} {took:.1f} s ({took / local:.2f}x)" for launcher, took in peers.items())
    runs = [json.loads(path.read_text()) for path in home.glob("local-0/*/metrics.json")]
    training = sum(run["train_seconds"] for run in runs)
    line = f"{home.name}: local {local:.1f} s, {against}. Its {len(runs)} jobs trained for {training:.0f} s"
    return verdict(line, local <= min(peers.values()))


def main() -> int:
    parser = arguments(__doc__)
    parser.add_argument("--vectors", type=Path, required=True)
    parser.add_argument("--only", choices=[*SWEEPS, "start"])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--files", type=int, default=100_000, help="the number of files for `start`")
    given, results = parser.parse_args(), []
    print_machine()
    with scratch() as home:
        if given.only in (None, "start"):
            time_start(home, given.files, given.repeats)
        for name, (settings, grid) in SWEEPS.items():
            if given.only in (None, name):
                words = [word.format(vectors=given.vectors.absolute()) for word in settings.split()]
                results.append(time_sweep(home / name, words, grid.split(), given.repeats))
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
