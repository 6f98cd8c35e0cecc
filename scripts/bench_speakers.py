"""Train and score ResNetSE34L with batchlab and with a plain fp32 loop, on the CPU.

    python scripts/bench_speakers.py FOLDER

FOLDER is speechocean762, as `dataset.root` takes it. Both sides read 16-bit WAV copies of its training clips, and have
the same model, loss and batches of 32 x 2. Exits with 1 if a target is missed.
"""

import statistics
import sys
import time
from pathlib import Path

import numpy as np
import soundfile
import torch
from measuring import arguments, in_fresh_process, print_machine, scratch, train_quietly, verdict
from pytorch_metric_learning.samplers import MPerClassSampler
from torch.nn import functional as F
from torch.utils.data import DataLoader, Dataset

from batchlab.compute.devices import Compute
from batchlab.data import audio_folder, speechocean762
from batchlab.data.corpus import TRAIN
from batchlab.data.loader import Loader
from batchlab.evaluation.embedding import Embedder
from batchlab.evaluation.scoring import pair_scores
from batchlab.evaluation.settings import EvaluationSettings
from batchlab.losses import AngleProtoLoss
from batchlab.models import ResNetSE34L

BATCH, STEPS, ROUNDS = 64, 16, 3
TARGETS = {"bf16": 2.5, "fp32": 1.5}
SCORED_EVERY = 25
"""One clip in so many is scored, so that the lengths are those of the corpus."""


def crops(path: Path, frames: int, count: int | None = None) -> torch.Tensor:
    """One at random, or `count` evenly spaced."""
    wave, length = soundfile.read(path, dtype="float32")[0], frames * 160 + 240
    if len(wave) <= length:
        wave = np.pad(wave, (0, length + 1 - len(wave)), "wrap")
    starts = np.linspace(0, len(wave) - length, count).astype(int) if count else [np.random.randint(len(wave) - length)]
    return torch.from_numpy(np.stack([wave[start : start + length] for start in starts]))


class Wavs(Dataset[tuple[torch.Tensor, int]]):
    def __init__(self, root: Path) -> None:
        self.items = audio_folder(root).items

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        return crops(self.items.source.path(index), 200)[0], int(self.items.labels[index])


def plain_training(root: Path, workers: int) -> float:
    wavs, model, loss = Wavs(root), ResNetSE34L(), AngleProtoLoss()
    sampler = MPerClassSampler(wavs.items.labels, 2, BATCH, length_before_new_iter=STEPS * BATCH)
    optimizer = torch.optim.Adam([*model.parameters(), *loss.parameters()])
    start = time.perf_counter()
    for waves, labels in DataLoader(wavs, BATCH, sampler=sampler, num_workers=workers):
        optimizer.zero_grad()
        loss(model(waves), labels).backward()
        optimizer.step()
    return STEPS * BATCH / (time.perf_counter() - start)


def batchlab_training(root: Path, precision: str) -> float:
    data = ["dataset=audio_folder", f"dataset.root='{root}'", "dataset.validation=none", "dataset.test=0.01"]
    recipe = ["model=resnetse34l", "loss=angleproto", "optimizer=adam", f"batch_size={BATCH}", "group_size=2"]
    budget = [f"trainer.steps={STEPS}", "trainer.device=cpu", f"trainer.precision={precision}"]
    return train_quietly(*data, *recipe, *budget)["items_per_second"]


@torch.no_grad()
def scoring(root: Path, plain: bool) -> tuple[float, np.ndarray]:
    """Clips a second, and the scores of 8 trials a clip."""
    everything = audio_folder(root).items
    items = everything.subset(np.arange(0, len(everything), SCORED_EVERY))
    left, right = np.random.default_rng(0).choice(len(items), (2, 8 * len(items)))
    torch.manual_seed(0)
    model, compute = ResNetSE34L(), Compute.choose("cpu")
    for _ in range(2):  # Untrained statistics would put all embeddings in one spot.
        model(torch.cat([crops(items.source.path(row), 200, 1) for row in items.indices[:8]]))
    start = time.perf_counter()
    if plain:
        embeddings = [F.normalize(model.eval()(crops(items.source.path(row), 400, 10))) for row in items.indices]
        scores = np.array([-torch.cdist(embeddings[a], embeddings[b]).mean() for a, b in zip(left, right, strict=True)])
    else:
        with compute.tune():
            settings = EvaluationSettings(crops=10)
            scores = pair_scores(Embedder(compute.place(model), Loader(), compute, settings)(items), left, right)
    return len(items) / (time.perf_counter() - start), scores


def main() -> int:
    parser = arguments(__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    given = parser.parse_args().folder
    print_machine()
    precisions = list(dict.fromkeys([Compute.choose("cpu").precision, "fp32"]))
    with scratch() as folder:
        corpus, root = speechocean762(given), folder / "wavs"
        for row in np.flatnonzero(corpus.parts == TRAIN).tolist():
            (speaker := root / corpus.items.source.path(row).parent.name).mkdir(parents=True, exist_ok=True)
            soundfile.write(speaker / f"{row}.wav", corpus.items.source.decode(row), 16000)
        trials = {workers: in_fresh_process(plain_training, root, workers) for workers in (0, 2)}
        workers = max(trials, key=trials.__getitem__)
        print("The plain loop by workers: " + ", ".join(f"{n}: {speed:.1f}/s" for n, speed in trials.items()))
        rounds = [
            [in_fresh_process(plain_training, root, workers)]
            + [in_fresh_process(batchlab_training, root, precision) for precision in precisions]
            for _ in range(ROUNDS)
        ]
        scored = [[in_fresh_process(scoring, root, plain) for plain in (True, False)] for _ in range(ROUNDS)]

    theirs, *ours = map(statistics.median, zip(*rounds, strict=True))
    for precision, speed in zip(precisions, ours, strict=True):
        print(f"training in {precision}: {speed:.1f} clips/s against {theirs:.1f}")
    plain, batched = (statistics.median(speed for speed, _ in side) for side in zip(*scored, strict=True))
    gap = np.abs(scored[0][0][1] - scored[0][1][1]).max()
    print(f"scoring in fp32: {batched:.1f} clips/s against {plain:.1f}")
    print(f"scores of spread {scored[0][0][1].std():.1e} differ by at most {gap:.0e}")
    target = TARGETS[precisions[0]]
    results = [
        verdict(f"training {ours[0] / theirs:.2f}x (target {target}x)", ours[0] / theirs >= target),
        verdict(f"scoring {batched / plain:.2f}x (target 3x)", batched / plain >= 3),
    ]
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
