"""Time `sampler=neighbors` on a million made-up pairs: python scripts/bench_neighbors.py

The pairs lie around topics of 50 each. Random batches, and a tenth of the pairs, are timed beside it.
"""

import numpy as np
from measuring import arguments, peak_gigabytes, seconds

from batchlab.samplers import NeighborSampler, NoDuplicatesSampler

BATCH, WIDTH, TOPIC_SIZE, BLOCK = 64, 384, 50, 10_000


def measure(count: int) -> None:
    rng, labels = np.random.default_rng(0), np.arange(count)
    # Topics have a few broad directions in common, as embeddings of real texts do.
    centres = rng.normal(size=(count // TOPIC_SIZE, 32)) @ rng.normal(size=(32, WIDTH)) / np.sqrt(32)
    topics, sampler, batches = rng.integers(len(centres), size=count), NeighborSampler(labels, BATCH), list[list[int]]()
    for block in np.split(labels, range(BLOCK, count, BLOCK)):
        sampler.observe(block, centres[topics[block]] + 0.5 * rng.standard_normal((len(block), WIDTH), np.float32))
    clustered, plain = (
        seconds(lambda: batches.extend(sampler)),
        seconds(lambda: list(NoDuplicatesSampler(labels, BATCH))),
    )
    ordered = np.sort(topics[np.array(batches)])
    twins = ordered[:, 1:] == ordered[:, :-1]
    met = (np.pad(twins, ((0, 0), (0, 1))) | np.pad(twins, ((0, 0), (1, 0)))).mean()
    print(
        f"{count:,} pairs: an epoch in {clustered:.1f} s, and at random in {plain:.1f} s. {met:.0%} of the pairs meet "
        f"another of their topic. The peak is {peak_gigabytes():.1f} GB."
    )


if __name__ == "__main__":
    arguments(__doc__).parse_args()
    for size in (100_000, 1_000_000):
        measure(size)
