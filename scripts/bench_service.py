"""Measure a model in service: the speed of a gallery, the strangers that it names, and what an audit finds.

    python scripts/bench_service.py [--orl orl.zip] [--lfw lfw --run RUN]

RUN is one of `experiment=lfw`, and peopleDevTrain.txt lies beside the folder of people. Exits with 1 if a target is
missed.
"""

import contextlib
import csv
import io
import shutil
import statistics
import sys
import warnings
from pathlib import Path

import numpy as np
from measuring import arguments, print_machine, scratch, seconds, verdict

import batchlab
from batchlab.data import in_memory

ITEMS, DIMENSIONS = 100_000, 512
ENROLLED, PLANTED, READ = 500, 20, 30


def trained(folder: Path, *overrides: str, **options):
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        batchlab.train(*overrides, folder=folder, **options)
    return batchlab.load(folder)


def gallery_speed(home: Path) -> list[bool]:
    """Made-up vectors, through a model that leaves them as they are."""
    rng, y = np.random.default_rng(0), np.arange(ITEMS) // 2
    x = rng.standard_normal((ITEMS // 2, DIMENSIONS), np.float32)[y] + rng.standard_normal((ITEMS, DIMENSIONS), "f4")
    model = trained(home / "plain", "model=adapter", "trainer.steps=0", data=in_memory(x[:2000], y[:2000]))
    np.savez(home / "people.npz", x=x, y=y)
    model.enroll(home / "people.npz", gallery := home / "people.gallery")
    first, *later = (seconds(lambda n=n: model.identify(x[n], gallery)) for n in range(12))
    right = model.identify(x[777], gallery)[0].name == str(y[777])
    adding = seconds(lambda: model.enroll(-x[0], gallery, name="new"))
    line = f"{ITEMS:,} items: an answer in {statistics.median(later):.3f} s (target 1 s), the first in {first:.1f} s"
    return [verdict(f"{line}, one more enrolled in {adding:.1f} s", right and statistics.median(later) < 1)]


def strangers(home: Path, lfw: Path, run: Path, seed: int) -> list[bool]:
    """Those whom the run never saw are enrolled by one photo, calibrated on, or strangers: nobody is two of these."""
    seen = {line.split()[0] for line in (lfw.parent / "peopleDevTrain.txt").read_text().splitlines()}
    people = [path for path in sorted(lfw.iterdir()) if path.is_dir() and path.name not in seen]
    people = np.random.default_rng(seed).permutation(np.array(people, object))
    enrolled, others, unknown = np.split(people, [ENROLLED, (ENROLLED + len(people)) // 2])

    def photos(person: Path) -> list[Path]:
        return sorted(person.iterdir())[:5]  # Or a few famous people would be most of the data.

    for photo in (photo for person in others for photo in photos(person)):
        (home / "others" / photo.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copy(photo, home / "others" / photo.parent.name)
    batchlab.load(run).calibrate("dataset=folder", f"dataset.test_root={home}/others", out=home / "calibrated")
    model, gallery = batchlab.load(home / "calibrated"), home / "staff.gallery"
    model.enroll({person.name: photos(person)[0] for person in enrolled}, gallery)
    asked, known = [photo for p in unknown for photo in photos(p)], [photo for p in enrolled for photo in photos(p)[1:]]
    results = []
    for far in (0.1, 0.05, 0.02):
        names = [answer.name for answer in model.identify([*asked, *known], gallery, far=far)]
        named = np.mean([name is not None for name in names[: len(asked)]])
        found = np.mean([name == photo.parent.name for name, photo in zip(names[len(asked) :], known, strict=True)])
        line = f"Draw {seed}, --far {far}: {named:.1%} of {len(asked):,} strangers' photos named, {found:.0%} of known"
        results.append(verdict(f"{line} found (target within 2x)", far / 2 <= named <= 2 * far))
    return results


def planted_labels(home: Path, orl: Path, seed: int) -> list[bool]:
    """The model is trained with the wrong labels, as a user's would be."""
    shutil.unpack_archive(orl, home / "orl")
    rng, photos, planted = np.random.default_rng(seed), sorted((home / "orl").rglob("s*/*.pgm")), set()
    folders = sorted({photo.parent for photo in photos})
    for number, place in enumerate(rng.permutation(len(photos))[:PLANTED], 11):
        others = [folder for folder in folders if folder != photos[place].parent]
        moved = photos[place].rename(others[rng.integers(len(others))] / f"{number}.pgm")
        planted.add(f"{moved.parent.name}/{moved.name}")
    model = trained(home / "run", "experiment=orl", f"dataset.root={home}/orl")
    likely = model.audit(out=home / "audit")["wrong_labels"]
    with (home / "audit/wrong_labels.csv").open() as file:
        rows = ["/".join(Path(row["item"]).parts[-2:]) for row in csv.DictReader(file)]
    found = len(planted.intersection(rows[:READ]))
    line = (
        f"Draw {seed}: {found} of {PLANTED} wrong labels in the first {READ} rows (target 18), {likely} called likely"
    )
    return [verdict(line, found >= 18)]


def main() -> int:
    parser = arguments(__doc__)
    for name in ("orl", "lfw", "run"):
        parser.add_argument(f"--{name}", type=Path)
    parser.add_argument("--draws", type=int, default=3)
    given, results = parser.parse_args(), []
    warnings.simplefilter("ignore")
    print_machine()
    with scratch() as home:
        results += gallery_speed(home)
        for seed in range(given.draws) if given.orl else ():
            results += planted_labels(home / f"orl{seed}", given.orl, seed)
        for seed in range(given.draws) if given.lfw else ():
            results += strangers(home / f"lfw{seed}", given.lfw, given.run, seed)
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
