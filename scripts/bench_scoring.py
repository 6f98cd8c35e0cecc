"""Time retrieval, verification and a margin loss at the sizes of the public benchmarks, on made-up embeddings.

    pip install ".[bench]"
    python scripts/bench_scoring.py [--only retrieval|huge-classes|trials|margin]

Memory is the peak of a whole process, with torch and the embeddings in it. Exits with 1 if a target is missed.
"""

import statistics
import sys
import time

import numpy as np
import torch
from measuring import arguments, in_fresh_process, peak_gigabytes, print_machine, seconds, verdict
from torch.nn import functional as F

from batchlab.compute.devices import Compute
from batchlab.evaluation import retrieval_metrics, verification_metrics
from batchlab.evaluation.scoring import pair_scores
from batchlab.losses import AAMSoftmaxLoss, SoftmaxLoss

DIMENSIONS = 512


def clusters(items: int, classes: int, noise: float) -> tuple[torch.Tensor, torch.Tensor]:
    """Unit vectors around their class's centre, in shuffled order. Every class has two or more."""
    torch.manual_seed(0)
    labels = torch.cat([torch.arange(classes).repeat(2), torch.randint(classes, (items - 2 * classes,))])
    labels = labels[torch.randperm(items)]
    vectors = torch.randn(classes, DIMENSIONS)[labels].add_(torch.randn(items, DIMENSIONS), alpha=noise)
    return F.normalize(vectors, out=vectors), labels


def retrieve(peer: bool, items: int, classes: int, noise: float) -> tuple[float, float, np.ndarray]:
    """Seconds, gigabytes, and precision@1 and MAP@R."""
    vectors, labels = clusters(items, classes, noise)
    if peer:
        from pytorch_metric_learning.utils.accuracy_calculator import AccuracyCalculator

        names = ("precision_at_1", "mean_average_precision_at_r")
        # It searches with faiss. This k is the least that gives MAP@R; the default ranks every item.
        measure = AccuracyCalculator(names, k="max_bin_count", device=torch.device("cpu")).get_accuracy
    else:
        names, measure = ("precision_at_1", "map_at_r"), retrieval_metrics
    start = time.perf_counter()
    found = measure(vectors, labels)
    return time.perf_counter() - start, peak_gigabytes(), np.array([found[name] for name in names])


def retrieval() -> list[bool]:
    """The size of Stanford Online Products' test set."""
    rounds = [[in_fresh_process(retrieve, peer, 60_502, 11_316, 2.2) for peer in (True, False)] for _ in range(3)]
    (theirs, their_peak, expected), (ours, peak, found) = (
        sorted(side, key=lambda result: result[0])[1] for side in zip(*rounds, strict=True)
    )
    gap = np.abs(found - expected).max()
    return [
        verdict(
            f"60,502 items: {ours:.1f} s against PML's {theirs:.1f} s, {theirs / ours:.1f}x (target 4x)",
            theirs / ours >= 4,
        ),
        verdict(f"{peak:.2f} GB against {their_peak:.2f} GB (target 1.5 GB)", peak <= 1.5),
        verdict(f"P@1 {found[0]:.4f}, MAP@R {found[1]:.4f}, within {gap:.0e} of PML's (target 1e-4)", gap <= 1e-4),
    ]


def huge_classes() -> list[bool]:
    elapsed, peak, found = in_fresh_process(retrieve, False, 120_000, 6, 5.0)
    return [
        verdict(
            f"120,000 items in 6 classes: MAP@R {found[1]:.3f}, {elapsed:.0f} s, {peak:.2f} GB (target 2 GB)", peak <= 2
        )
    ]


def trials() -> list[bool]:
    """The size of VoxCeleb1-E."""
    from sklearn.metrics import roc_curve

    vectors, labels = clusters(150_000, 1_251, 3.0)
    rng, by_class = np.random.default_rng(0), labels.argsort().numpy()
    places = rng.integers(len(labels) - 40, size=580_000)
    partners = np.where(np.arange(len(places)) % 2, places + rng.integers(1, 40, len(places)), rng.permutation(places))
    left, right = by_class[places], by_class[partners]
    targets, found = (labels[left] == labels[right]).numpy(), {}

    def loop() -> None:
        pairs = zip(left.tolist(), right.tolist(), strict=True)
        scores = [F.cosine_similarity(vectors[a], vectors[b], dim=0).item() for a, b in pairs]
        false_accepts, hits, _ = roc_curve(targets, scores)
        eer = false_accepts[np.abs(false_accepts + hits - 1).argmin()]
        found["loop"] = eer, (0.05 * (1 - hits) + 0.95 * false_accepts).min() / 0.05

    def batchlab() -> None:
        scores = pair_scores(vectors, left, right)
        metrics = verification_metrics(scores, targets)
        found["batchlab"] = metrics["eer"], metrics["min_dcf"]

    theirs, ours = map(statistics.median, zip(*[(seconds(loop), seconds(batchlab)) for _ in range(3)], strict=True))
    (eer, min_dcf), gap = found["batchlab"], np.abs(np.subtract(*found.values())).max()
    return [
        verdict(
            f"580,000 trials: {ours:.2f} s against a loop's {theirs:.1f} s, {theirs / ours:.0f}x (target 20x)",
            theirs / ours >= 20,
        ),
        verdict(f"EER {eer:.4f}, minDCF {min_dcf:.4f}, within {gap:.0e} of the loop's (target 1e-4)", gap <= 1e-4),
    ]


def margin() -> list[bool]:
    """A forward and a backward pass at 100,000 classes, against a classifier with no margin and no normalising."""
    from pytorch_metric_learning.losses import ArcFaceLoss

    classes = 100_000
    embeddings, labels = torch.randn(128, DIMENSIONS, requires_grad=True), torch.randint(classes, (128,))
    losses = [SoftmaxLoss(DIMENSIONS, classes), AAMSoftmaxLoss(DIMENSIONS, classes), ArcFaceLoss(classes, DIMENSIONS)]

    def step(loss: torch.nn.Module) -> float:
        loss.zero_grad()
        return seconds(lambda: loss(embeddings, labels).backward())

    with Compute.choose("cpu").tune():
        plain, ours, peer = map(statistics.median, zip(*[map(step, losses) for _ in range(7)], strict=True))
    line = f"100,000 classes: aamsoftmax {ours:.2f} s, PML's ArcFace {peer:.2f} s, plain softmax {plain:.2f} s"
    return [verdict(f"{line}, {ours / plain:.2f}x the last (target 1.5x)", ours / plain <= 1.5)]


def main() -> int:
    parts = {"retrieval": retrieval, "huge-classes": huge_classes, "trials": trials, "margin": margin}
    parser = arguments(__doc__)
    parser.add_argument("--only", choices=parts)
    only = parser.parse_args().only
    print_machine()
    results = [met for name, part in parts.items() if only in (None, name) for met in part()]
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
