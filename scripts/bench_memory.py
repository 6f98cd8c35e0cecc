"""The memory that awkward inputs take, against their own size: python scripts/bench_memory.py

Each case runs in a fresh process, whose peak is counted from after a small run of the same kind. On Linux the process
may grow by 6 GB at most. Exits with 1 if a case passes its target.
"""

import re
import resource
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import soundfile
import torch
from measuring import in_fresh_process, peak_gigabytes, scratch, train_quietly, verdict
from PIL import Image

import batchlab
from batchlab.data import image_folder, table

CAP_BYTES = 6 * 10**9


def long_label(folder: Path, large: bool) -> Callable[[], object]:
    Image.new("L", (8, 8)).save(folder / "0.png")
    rows = range(1, 20_000 if large else 20)
    for row in rows:
        shutil.copy(folder / "0.png", folder / f"{row}.png")
    (folder / "list.csv").write_text(f"0.png,{'x' * 90_000}\n" + "".join(f"{row}.png,{row // 4}\n" for row in rows))
    return lambda: table(folder / "list.csv")


def long_clip(folder: Path, large: bool) -> Callable[[], object]:
    rng = np.random.default_rng(0)
    for speaker, clip in np.ndindex(4, 8):
        (folder / f"voices/{speaker}").mkdir(parents=True, exist_ok=True)
        soundfile.write(folder / f"voices/{speaker}/{clip}.wav", rng.uniform(-0.1, 0.1, 8000), 16000)
    batchlab.train("dataset=audio_folder", f"dataset.root={folder}/voices", "trainer.steps=0", folder=folder / "run")
    with soundfile.SoundFile(folder / "long.wav", "w", 16000, 1) as file:
        for _ in range(240 if large else 1):
            file.write(rng.integers(-3000, 3000, 60 * 16000, np.int16))
    return lambda: batchlab.load(folder / "run", device="cpu").embed(folder / "long.wav")


def thin_drawing(folder: Path, large: bool) -> Callable[[], object]:
    (folder / "a").mkdir()
    Image.new("L", (60_000 if large else 60, 20)).save(folder / "a/1.png")
    return lambda: image_folder(folder, fit_ink=True).items.source.read(np.arange(1))


def deep_picture(folder: Path, large: bool) -> Callable[[], object]:
    (folder / "a").mkdir()
    Image.new("I;16", (15_780 if large else 99,) * 2, 30_000).save(folder / "a/1.png", compress_level=1)
    return lambda: image_folder(folder).items.source.read(np.arange(1))


def tensor_file(folder: Path, large: bool) -> Callable[[], object]:
    rows = 500_000 if large else 5_000
    x = torch.empty(rows, 512, dtype=torch.float16).normal_().numpy()
    np.savez(folder / "data.npz", x=x, y=np.arange(rows) // 10)
    held_out = [f"dataset.test={1000 / rows}", f"dataset.validation={500 / rows}"]
    return lambda: train_quietly(
        "dataset=tensor", f"dataset.path={folder}/data.npz", "model=mlp", "trainer.steps=5", "loss=supcon", *held_out
    )


CASES = [  # With the size of the input in GB, and the most that may be taken.
    ("A table of 20,000 rows with one label of 90,000 characters", long_label, 0.0004, 0.1),
    ("Embedding a clip of 4 hours", long_clip, 0.461, 3.5 * 0.461),
    ("fit_ink on 60,000 x 20 pixels", thin_drawing, 0.0012, 0.3),
    ("A 16-bit picture of 249 megapixels", deep_picture, 0.498, 1.5 * 0.498),
    ("Training on a file of float16 vectors", tensor_file, 0.516, 1.5 * 0.516),
]


def growth(case: Callable[[Path, bool], Callable[[], object]]) -> float:
    with scratch() as folder:
        for name in ("small", "large"):
            (folder / name).mkdir()
        case(folder / "small", False)()
        work = case(folder / "large", True)
        if sys.platform == "linux":
            Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
            mapped = int(re.findall(r"VmData:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024
            resource.setrlimit(resource.RLIMIT_DATA, (mapped + CAP_BYTES,) * 2)
        before = peak_gigabytes()
        try:
            work()
        except (MemoryError, RuntimeError):
            return np.inf
        return peak_gigabytes() - before


def main() -> int:
    results = []
    for name, case, size, most in CASES:
        taken = in_fresh_process(growth, case)
        results.append(
            verdict(f"{name}: {taken:.3f} GB for {size:g} GB of input (target {most:.2f} GB)", taken <= most)
        )
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
