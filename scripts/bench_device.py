"""A short benchmark of a GPU: python scripts/bench_device.py

It trains on the drawn glyphs and on made-up waveforms, on the device and on the CPU, and prints their speeds.
Exits with 1 if there is no GPU.
"""

import sys
import time
from pathlib import Path

import numpy as np
import soundfile
from measuring import arguments, scratch, train_quietly

from batchlab.compute.devices import Compute


def write_voices(root: Path) -> None:
    """Of many lengths, as real clips are."""
    rng = np.random.default_rng(0)
    for speaker, clip in np.ndindex(60, 10):
        (root / str(speaker)).mkdir(parents=True, exist_ok=True)
        wave = 0.2 * np.sin(np.arange(rng.integers(40_000, 80_000)) * (0.05 + 0.02 * speaker))
        soundfile.write(root / f"{speaker}/{clip}.wav", wave + rng.normal(0, 0.1, len(wave)), 16000)


def main() -> int:
    parser = arguments(__doc__)
    parser.add_argument("--device", default="auto", help="cpu tries the script itself")
    parser.add_argument("--steps", type=int, default=300, help="on the device; the CPU takes a tenth")
    given = parser.parse_args()
    compute = Compute.choose(given.device)
    if compute.device.type == "cpu" and given.device == "auto":
        print("There is no CUDA or MPS device here, so none was tested or measured.", file=sys.stderr)
        return 1
    print(compute.describe())
    sides = [("cpu", "fp32", max(given.steps // 10, 1))]
    sides += [(str(compute.device), precision, given.steps) for precision in dict.fromkeys(["fp32", compute.precision])]
    with scratch() as folder:
        write_voices(folder / "voices")
        works = {"glyphs, convnet": [], "clips, tdnn": ["dataset=audio_folder", f"dataset.root='{folder / 'voices'}'"]}
        for name, data in works.items():
            train_quietly(*data, "trainer.steps=2", f"trainer.device={compute.device}")  # Fills the cache.
            speeds = []
            for device, precision, steps in sides:
                start = time.perf_counter()
                run = train_quietly(
                    *data, f"trainer.steps={steps}", f"trainer.device={device}", f"trainer.precision={precision}"
                )
                rest = time.perf_counter() - start - run["train_seconds"]
                speeds.append(run["items_per_second"])
                print(
                    f"{name:16} {device:6} {precision}: {speeds[-1]:9,.0f} items/s, {speeds[-1] / speeds[0]:5.1f}x the "
                    f"CPU; {rest:.1f} s for scoring and the rest",
                    flush=True,
                )
    return 0


if __name__ == "__main__":
    sys.exit(main())
