"""Time batchlab's samplers against their peers, and at the size of the largest face sets.

    python scripts/bench_samplers.py [--only peers|scale|adaptive]

Every time covers building the sampler and listing one epoch. Exits with 1 if a target is missed.
"""

import math
import statistics
import sys
import time
import warnings
from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice

import numpy as np
from measuring import arguments, in_fresh_process, peak_gigabytes, seconds, verdict

from batchlab import samplers

BATCH, GROUP = 400, 2
ROUNDS = 5


def long_tail(items: int, classes: int) -> np.ndarray:
    """Shuffled labels whose class sizes are log-normal, and at least a group."""
    rng = np.random.default_rng(0)
    weights = rng.lognormal(0, 0.8, classes)
    labels = np.repeat(np.arange(classes), GROUP + rng.multinomial(items - GROUP * classes, weights / weights.sum()))
    rng.shuffle(labels)
    return labels


def race(peer_name: str, peer: Callable[[], object], target: float, **ours: Callable[[], object]) -> list[bool]:
    """Medians over rounds that take turns, so that a slow spell of the machine hits both sides."""
    rounds = [[seconds(work) for work in (peer, *ours.values())] for _ in range(ROUNDS)]
    theirs, *times = map(statistics.median, zip(*rounds, strict=True))
    return [
        verdict(
            f"{name:13}{own:7.3f} s   {peer_name:27}{theirs:7.3f} s {theirs / own:6.1f}x (target {target}x)",
            theirs / own >= target,
        )
        for name, own in zip(ours, times, strict=True)
    ]


def against_peers() -> list[bool]:
    from pytorch_metric_learning import samplers as pml
    from torch.utils.data import WeightedRandomSampler

    labels = long_tail(1_090_000, 5_994)
    print(f"{len(labels):,} items, 5,994 classes, batches of {BATCH // GROUP} x {GROUP}")
    results = race(
        "PML MPerClassSampler",
        lambda: list(pml.MPerClassSampler(labels, GROUP, BATCH, length_before_new_iter=len(labels))),
        50,
        m_per_class=lambda: list(samplers.MPerClassSampler(labels, BATCH, GROUP)),
        meta=lambda: list(samplers.MetaSampler(labels, BATCH, GROUP)),
    )
    results += race(
        "torch WeightedRandomSampler",
        lambda: list(WeightedRandomSampler(1 / np.bincount(labels)[labels], len(labels))),
        3,
        imbalanced=lambda: list(samplers.ImbalancedSampler(labels, BATCH, num_batches=len(labels) // BATCH)),
    )

    classes = long_tail(200_000, 10_000)
    nested = np.column_stack([classes, classes % 100])
    print(f"\n{len(nested):,} items, 10,000 classes, 100 superclasses, batches of 2 x 16 x 4")
    results += race(
        "PML HierarchicalSampler",
        lambda: list(pml.HierarchicalSampler(nested, 128, 4)),
        50,
        hierarchical=lambda: list(samplers.HierarchicalSampler(nested, 128, 4)),
    )
    wide = np.column_stack([classes, classes % 1000])
    first = seconds(lambda: next(iter(samplers.HierarchicalSampler(wide, 96, 4, super_classes_per_batch=3))))
    return [
        *results,
        verdict(f"first batch of 1,000 superclasses taken 3 at a time {first:.3f} s (target 1 s)", first <= 1),
    ]


def streams(labels: np.ndarray) -> dict[str, Callable[[], Iterable[list[int]]]]:
    """Those whose own epoch is a sliver of the data get one as long as the data."""
    length = len(labels) // BATCH
    return {
        "sequential": lambda: samplers.SequentialSampler(labels, BATCH),
        "random": lambda: samplers.RandomSampler(labels, BATCH),
        "balanced": lambda: samplers.BalancedSampler(labels, BATCH),
        "imbalanced": lambda: samplers.ImbalancedSampler(labels, BATCH, num_batches=length),
        "perfect": lambda: samplers.PerfectSampler(labels, BATCH, BATCH // GROUP, num_batches=length),
        "m_per_class": lambda: samplers.MPerClassSampler(labels, BATCH, GROUP),
        "hierarchical": lambda: samplers.HierarchicalSampler(labels, BATCH, GROUP),
        "meta": lambda: samplers.MetaSampler(labels, BATCH, GROUP),
    }


def stream_one(name: str, items: int, classes: int) -> tuple[float, float]:
    """Nanoseconds a draw, and the peak gigabytes of this whole process, labels included."""
    labels = long_tail(items, classes)
    if name == "hierarchical":
        labels = np.column_stack([labels, labels % math.isqrt(classes)])
    start = time.perf_counter()
    draws = sum(map(len, islice(streams(labels)[name](), items // BATCH)))
    elapsed = time.perf_counter() - start
    return elapsed / draws * 1e9, peak_gigabytes()


def at_scale() -> list[bool]:
    print("4.2M items in 200,000 classes against 42M in 2M, streaming up to as many draws as items")
    results = []
    for name in streams(np.empty(0)):
        small, _ = in_fresh_process(stream_one, name, 4_200_000, 200_000)
        large, peak = in_fresh_process(stream_one, name, 42_000_000, 2_000_000)
        line = f"{name:13}{small:5.0f} ns ->{large:5.0f} ns a draw {large / small:5.2f}x (target 3x)"
        results.append(verdict(f"{line} {peak:5.2f} GB (target 3 GB)", large / small <= 3 and peak <= 3))
    return results


def observe_many(name: str) -> tuple[float, float]:
    """Milliseconds a batch, and the peak gigabytes of this whole process, with a saved state."""
    labels, rng = long_tail(1_000_000, 100_000), np.random.default_rng(0)
    kinds = {"hard": samplers.HardClassSampler, "graph": samplers.GraphSampler}
    sampler = kinds.get(name, partial(samplers.HierarchicalSampler, clusters="auto"))(labels, BATCH, GROUP)
    embeddings, start = rng.normal(size=(BATCH, 512)), time.perf_counter()
    for batch in islice(sampler, 500):
        sampler.observe(batch, embeddings)
    elapsed = time.perf_counter() - start
    sampler.state_dict()
    return elapsed / 500 * 1e3, peak_gigabytes()


def many_classes() -> list[bool]:
    print("1M items in 100,000 classes, observing 500 batches of 512 dimensions")
    results = []
    for name in ("hard", "graph", "clusters"):
        milliseconds, peak = in_fresh_process(observe_many, name)
        results.append(verdict(f"{name:13}{milliseconds:5.1f} ms a batch {peak:5.2f} GB (target 1 GB)", peak <= 1))
    return results


def main() -> int:
    parts = {"scale": at_scale, "adaptive": many_classes, "peers": against_peers}
    parser = arguments(__doc__)
    parser.add_argument("--only", choices=parts)
    only = parser.parse_args().only
    warnings.filterwarnings("ignore", ".*classes have fewer.*")
    results = []
    for name, part in parts.items():
        if only in (None, name):
            results += part()
            print()
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
