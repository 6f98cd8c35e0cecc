"""Time Partial FC against the whole classifier, and a large RecordIO file against insightface's way of reading it.

    python scripts/bench_faces.py [--only centres|records] [--records N] [--keep FOLDER]

The records are made up, and take 3 GB with their cache. The centres need 13 GB of memory.
Exits with 1 if a target is missed.
"""

import copy
import io
import os
import statistics
import struct
import sys
import time
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from measuring import (
    arguments,
    in_fresh_process,
    peak_gigabytes,
    print_machine,
    scratch,
    seconds,
    train_quietly,
    verdict,
)
from PIL import Image
from torch.utils.data import DataLoader, Dataset

from batchlab.compute.devices import Compute
from batchlab.data import recordio
from batchlab.data.augment import as_float
from batchlab.data.cache.decoding import decode_once
from batchlab.data.corpus import Items
from batchlab.data.formats.recordio import FRAME, HEAD, MARKER
from batchlab.data.loader import Loader
from batchlab.losses import ArcFaceLoss
from batchlab.samplers import RandomSampler
from batchlab.system.limits import usable_cores

CLASSES, DIMENSIONS, BATCH = 1_000_000, 512, 128
SIDE, RECORDS_A_CLASS, BATCHES, ROUNDS = 16, 20, 100, 3


def centres_step(sample_rate: float) -> float:
    """The median seconds of the loss, its gradients and SGD's step on the centres."""
    loss = ArcFaceLoss(DIMENSIONS, CLASSES, sample_rate=sample_rate)
    loss.sparse = True
    optimizer = torch.optim.SGD(loss.parameters(), 0.1, momentum=0.9, weight_decay=5e-4)

    def step() -> None:
        optimizer.zero_grad()
        loss(torch.randn(BATCH, DIMENSIONS, requires_grad=True), torch.randint(CLASSES, (BATCH,))).backward()
        with loss.around_optimizer_step(optimizer):
            optimizer.step()

    with Compute.choose("cpu").tune():
        return statistics.median([seconds(step) for _ in range(5)][2:])


def centres() -> list[bool]:
    whole, sampled = (in_fresh_process(centres_step, rate) for rate in (1, 0.1))
    line = (
        f"{CLASSES:,} classes: {sampled:.2f} s a step at 0.1, against {whole:.2f} s, {whole / sampled:.1f}x (target 4x)"
    )
    return [verdict(line, whole / sampled >= 4)]


def write_records(root: Path, count: int) -> None:
    """JPEGs of noise. None repeats, or it would be left out as a copy."""
    rng = np.random.default_rng(0)
    with (root / "train.rec").open("wb") as records, (root / "train.idx").open("w") as listing:
        for key in range(count):
            Image.fromarray(rng.integers(256, size=(SIDE, SIDE, 3), dtype=np.uint8)).save(image := io.BytesIO(), "JPEG")
            payload = HEAD.pack(0, key // RECORDS_A_CLASS) + image.getvalue()
            listing.write(f"{key}\t{records.tell()}\n")
            records.write(FRAME.pack(MARKER, len(payload)) + payload + bytes(-len(payload) % 4))


class Started(BaseException):
    pass


def start(root: Path) -> tuple[float, float, float]:
    """Seconds from the end of the imports to the first step, the peak memory by then, and that of the imports."""
    import batchlab.experiment  # noqa: F401
    from batchlab.models import ConvNet

    def stop(module: torch.nn.Module, inputs: tuple[torch.Tensor]) -> None:
        if isinstance(module, ConvNet) and module.training and len(inputs[0]) == BATCH:
            raise Started(time.perf_counter() - begun, peak_gigabytes(), imported)

    torch.nn.modules.module.register_module_forward_pre_hook(stop)
    data = f"dataset=recordio dataset.image_size={SIDE} dataset.test=0.001 dataset.validation=none"
    begun, imported = time.perf_counter(), peak_gigabytes()
    try:
        train_quietly(*data.split(), f"dataset.root={root}", "sampler=random", "loss=arcface", "trainer.device=cpu")
    except Started as started:
        return started.args
    raise AssertionError("It took no step.")


class Records(Dataset):
    """A seek, a record and a PIL decode for each item."""

    def __init__(self, root: Path) -> None:
        self.path, self.offsets, self.file = root / "train.rec", np.loadtxt(root / "train.idx", np.int64)[:, 1], None

    def __len__(self) -> int:
        return len(self.offsets)

    def __getitem__(self, item: int) -> tuple[torch.Tensor, int]:
        self.file = self.file or self.path.open("rb")
        self.file.seek(self.offsets[item])
        payload = self.file.read(struct.unpack("<4xI", self.file.read(8))[0])
        image = np.array(Image.open(io.BytesIO(payload[HEAD.size :])).convert("RGB"))
        return torch.from_numpy(image).permute(2, 0, 1).float().div_(255), int(HEAD.unpack_from(payload)[1])


def items_a_second(batches: object) -> float:
    next(batches := iter(batches))
    return BATCHES * BATCH / seconds(lambda: sum(1 for _ in islice(batches, BATCHES)))


def feeds(root: Path) -> dict[str, float]:
    """Items a second, to float batches, each way with its best number of workers."""
    records, found = Records(root), recordio(root, SIDE).items
    cached = Items(
        decode_once(found.source, found.indices, 20, usable_cores()), found.indices, found.labels, found.classes
    )
    sampler = list(islice(RandomSampler(found.labels, BATCH), BATCHES + 20))

    def ours(items: Items, workers: int) -> object:
        return (as_float(batch.inputs) for batch in Loader(workers=workers).training(items, sampler))

    ways = {
        # A copy, or workers would inherit the file that an earlier round opened, and share its position.
        "insightface's way": lambda workers: DataLoader(copy.copy(records), batch_sampler=sampler, num_workers=workers),
        "without the cache": lambda workers: ours(found, workers),
        "from the cache": lambda workers: ours(cached, workers),
    }
    torch.set_num_threads(1)  # With no model to run, torch's other threads would spin on the workers' cores.
    counts = 0, usable_cores(), 2 * usable_cores()
    rounds = [[[items_a_second(way(workers)) for workers in counts] for way in ways.values()] for _ in range(ROUNDS)]
    return dict(zip(ways, np.median(rounds, axis=0).max(axis=1), strict=True))


def records(root: Path, count: int) -> list[bool]:
    if not (root / "train.idx").exists():
        write_records(root, count)
    print(f"{count:,} records: the first start takes {in_fresh_process(start, root)[0]:.0f} s")
    took, memory, imported = in_fresh_process(start, root)
    line = f"A warm start: {took:.1f} s and {memory:.2f} GB, {imported:.2f} of them imports (target 10 s and 1 GB)"
    results = [verdict(line, took < 10 and memory < 1)]
    (theirs, usual), *ours = in_fresh_process(feeds, root).items()
    for name, speed in ours:
        line = f"{name}: {speed:,.0f} items a second, against {usual:,.0f} {theirs}, {speed / usual:.2f}x (target 1x)"
        results.append(verdict(line, speed >= usual))
    return results


def main() -> int:
    parser = arguments(__doc__)
    parser.add_argument("--only", choices=["centres", "records"])
    parser.add_argument("--records", type=int, default=2_000_000)
    parser.add_argument("--keep", type=Path, help="a folder for the records and their cache, to use them again")
    options = parser.parse_args()
    print_machine()
    results = [] if options.only == "records" else centres()
    if options.only != "centres":
        with scratch() as folder:
            (root := (options.keep or folder).absolute()).mkdir(parents=True, exist_ok=True)
            os.environ["BATCHLAB_CACHE"] = str(root / "cache")
            results += records(root, options.records)
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
