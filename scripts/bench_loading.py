"""Time the loader alone against the usual one, and start-up and steps at two sizes of dataset.

    python scripts/bench_loading.py [--faces FOLDER] [--scale]

The faces are JPEGs with a folder for each person, such as LFW. "Cold" is batchlab's cache; the files themselves are
in the system's memory for both sides. Exits with 1 if a target is missed.
"""

import io
import statistics
import sys
import time
from pathlib import Path

import numpy as np
import torch
from measuring import arguments, in_fresh_process, print_machine, scratch, seconds, train_quietly, verdict
from PIL import Image
from torch.utils.data import DataLoader
from usual_loader import Pictures

from batchlab.compute.devices import Compute
from batchlab.config.compose import compose, plain_values
from batchlab.config.validate import Config
from batchlab.data import ImageAugment, NoAugment, image_folder
from batchlab.data.augment import as_float
from batchlab.data.cache.checking import check_files
from batchlab.data.cache.decoding import decode_once
from batchlab.data.corpus import Items
from batchlab.data.loader import Loader
from batchlab.samplers import RandomSampler
from batchlab.system.limits import usable_cores

SIDE, BATCH, ROUNDS = 112, 64, 3
STEPS = 150


def usual_epoch(root: Path, augment: ImageAugment | None, workers: int) -> float:
    items = image_folder(root).items
    pictures = Pictures(
        [items.source.path(row) for row in items.indices], items.labels.tolist(), (3, SIDE, SIDE), augment
    )
    loader = DataLoader(pictures, BATCH, shuffle=True, num_workers=workers)
    return len(items) / seconds(lambda: sum(1 for _ in loader))


def batchlab_epoch(root: Path, augment: ImageAugment | None) -> float:
    """Items a second, to float batches. The time covers checking every file, and decoding those that are new."""
    found, change = image_folder(root, image_size=SIDE).items, augment or NoAugment()

    def epoch() -> None:
        source = decode_once(found.source, found.indices, 20, usable_cores())
        items = Items(
            check_files(source, found.indices, usable_cores()).source, found.indices, found.labels, found.classes
        )
        for step, batch in enumerate(Loader().training(items, RandomSampler(items.labels, BATCH, drop_last=False))):
            change(as_float(batch.inputs), step)

    with Compute.choose("cpu").tune():
        return len(found) / seconds(epoch)


def loaders(root: Path) -> list[bool]:
    photo = Config(plain_values(compose(["augment=photo"])), {}, []).component("augment").build()
    trials = {
        workers: in_fresh_process(usual_epoch, root, None, workers)
        for workers in {0, usable_cores(), 2 * usable_cores()}
    }
    workers = max(trials, key=trials.__getitem__)
    print(
        f"\nJPEGs to {SIDE} px. The usual loader by workers: " + ", ".join(f"{n}: {v:.0f}/s" for n, v in trials.items())
    )
    results = []
    for name, augment in (("augment=none", None), ("augment=photo", photo)):
        rounds = []
        for _ in range(ROUNDS):
            with scratch():
                ours = [in_fresh_process(batchlab_epoch, root, augment) for _ in ("cold", "warm")]
            rounds.append([in_fresh_process(usual_epoch, root, augment, workers), *ours])
        usual, cold, warm = map(statistics.median, zip(*rounds, strict=True))
        for state, speed, target in (("cold", cold, 1), ("warm", warm, 10)):
            line = f"{name:14}{state} {speed:6.0f}/s against {usual:5.0f}/s {speed / usual:5.1f}x"
            if augment is None:
                results.append(verdict(f"{line} (target {target}x)", speed / usual >= target))
            else:  # No longer the loader alone: batchlab augments on the training device.
                print(line)
    return results


def write_files(root: Path, count: int) -> None:
    """Small JPEGs of noise, 20 to a class."""
    rng = np.random.default_rng(0)
    for number in range(count):
        if number % 20 == 0:
            (folder := root / f"class{number // 20}").mkdir(parents=True)
        Image.fromarray(rng.integers(256, size=(32, 32, 3), dtype=np.uint8)).save(content := io.BytesIO(), "JPEG")
        (folder / f"{number}.jpg").write_bytes(content.getvalue())


def start_and_step(root: Path) -> tuple[float, float]:
    """Seconds from the call to the first step, with the imports already done, and the median seconds a step."""
    import batchlab.experiment  # noqa: F401
    from batchlab.models import ConvNet

    times = []

    def note(module: torch.nn.Module, _: object) -> None:
        if isinstance(module, ConvNet) and module.training:
            times.append(time.perf_counter())

    torch.nn.modules.module.register_module_forward_pre_hook(note)
    start = time.perf_counter()
    data = [
        "dataset=folder",
        f"dataset.root='{root}'",
        "dataset.image_size=28",
        "dataset.test=0.02",
        "dataset.validation=0.02",
    ]
    train_quietly(*data, "trainer.device=cpu", "sampler=m_per_class", "loss=supcon", f"trainer.steps={STEPS}")
    return times[0] - start, float(np.median(np.diff(times)))


def at_scale() -> list[bool]:
    print("\n10,000 files against 100,000. The loss is supcon, since a classifier's cost grows with the classes.")
    with scratch() as folder:
        roots = [folder / "small", folder / "large"]
        for root, count in zip(roots, (10_000, 100_000), strict=True):
            write_files(root, count)
        # [cold then twice warm, size, start-up or step]
        times = np.array([[in_fresh_process(start_and_step, root) for root in roots] for _ in range(3)])
    rows = [
        ("start-up, cold", times[0, :, 0], 12),
        ("start-up, warm", times[1:, :, 0].mean(axis=0), 12),
        ("a step", np.median(times[:, :, 1], axis=0), 1.05),  # The same, within the noise of timing.
    ]
    return [
        verdict(
            f"{name:15}{small:7.3f} s ->{large:7.3f} s {large / small:5.2f}x (target {most}x)", large / small <= most
        )
        for name, (small, large), most in rows
    ]


def main() -> int:
    parser = arguments(__doc__)
    parser.add_argument("--faces", type=Path, metavar="FOLDER")
    parser.add_argument("--scale", action="store_true", help="writes 110,000 small files to a temporary folder")
    given = parser.parse_args()
    if not (given.faces or given.scale):
        parser.error("give --faces, --scale or both")
    print_machine()
    return int(not all([*(loaders(given.faces) if given.faces else []), *(at_scale() if given.scale else [])]))


if __name__ == "__main__":
    sys.exit(main())
