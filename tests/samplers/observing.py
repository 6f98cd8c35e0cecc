"""Embeddings for the adaptive samplers to observe."""

import numpy as np

from tests.samplers.cases import CLASSES

LABELS = np.random.default_rng(0).permutation(np.arange(960) % 60)


def build(name, labels=LABELS, **options):
    own = {"clusters": 5, "cluster_every": 8} if name == "clustered" else {"refresh_every": 8}
    return CLASSES[name](labels, **{"batch_size": 16, "samples_per_class": 2, **own, **options})


def drifting(batch, step):
    """Embeddings that change all the time, so that any difference in what was observed when shows."""
    return np.random.default_rng(step).normal(size=(len(LABELS), 4))[batch]


def train(sampler, batches, first_step=0):
    used = []
    for step, batch in enumerate(batches, first_step):
        used.append([int(item) for item in batch])
        sampler.observe(used[-1], drifting(used[-1], step))
    return used


def twin_share(epoch, twin_of):
    return np.mean([np.isin(twin_of[LABELS[batch]], LABELS[batch]).mean() for batch in epoch])


def twins(seed):
    """Each class's twin, and embeddings in which twins lie together."""
    pairs = np.random.default_rng(seed).permutation(60).reshape(30, 2)
    twin_of, place = np.empty(60, int), np.empty(60, int)
    twin_of[pairs], place[pairs] = pairs[:, ::-1], np.arange(30)[:, None]
    return twin_of, np.eye(30)[place[LABELS]] + np.random.default_rng(seed).normal(0, 0.05, (len(LABELS), 30))
