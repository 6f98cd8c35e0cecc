"""Seeded random label sets, and a sampler of each kind that fits them."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from batchlab import samplers

CLASSES = {
    "sequential": samplers.SequentialSampler,
    "random": samplers.RandomSampler,
    "balanced": samplers.BalancedSampler,
    "imbalanced": samplers.ImbalancedSampler,
    "perfect": samplers.PerfectSampler,
    "m_per_class": samplers.MPerClassSampler,
    "distinct": samplers.DistinctSampler,
    "hierarchical": samplers.HierarchicalSampler,
    "meta": samplers.MetaSampler,
    "hard": samplers.HardClassSampler,
    "graph": samplers.GraphSampler,
    "priority": samplers.PrioritySampler,
    "clustered": samplers.HierarchicalSampler,
}
ADAPTIVE = ("hard", "graph", "priority", "clustered")
OF_DISTINCT_CLASSES = ("m_per_class", "meta", "hard", "graph", "priority")
GROUPED = (*OF_DISTINCT_CLASSES, "perfect", "hierarchical", "clustered")
SHAPES = ("long tail", "singletons", "one class", "even", "one giant")


def random_labels(rng, shape, classes, group):
    """Shuffled labels in which at least `classes` classes can give a group."""
    count = classes + int(rng.integers(0, 9))
    sizes = {
        "long tail": group + (3 * rng.pareto(1.1, count)).astype(int).clip(max=40),
        "singletons": np.r_[group + rng.integers(0, 9, count), np.ones(rng.integers(1, 6), int)],
        "one class": group + rng.integers(0, 30, 1),
        "even": np.full(count, group * rng.integers(1, 5)),
        "one giant": np.r_[90, group + rng.integers(0, 4, count)],
    }[shape]
    names = rng.choice(10 ** int(rng.choice([2, 12])), len(sizes), replace=False) - rng.choice([0, 50])
    labels = rng.permutation(np.repeat(names, sizes)).tolist()
    return [f"id {name}" for name in labels] if rng.random() < 0.4 else labels


@dataclass
class Case:
    name: str
    labels: list
    batch_size: int
    group: int
    options: dict = field(default_factory=dict)
    parents: list | None = None

    def build(self, **changes):
        labels = self.labels if self.parents is None else list(zip(self.labels, self.parents, strict=True))
        return self.primed(CLASSES[self.name](labels, **{"batch_size": self.batch_size, **self.options, **changes}))

    def primed(self, sampler):
        """An adaptive sampler is held to the contract with observations to go by."""
        if self.name in ADAPTIVE:
            items = np.arange(len(self.labels) + self.batch_size) % len(self.labels)  # Never one rank's number.
            seen = np.random.default_rng(0).normal(size=(len(items), 3))
            sampler.observe(items, **{"losses": abs(seen[:, 0])} if self.name == "priority" else {"embeddings": seen})
        return sampler

    @property
    def sizes(self):
        return Counter(self.labels)

    def classes_of(self, batch):
        return [self.labels[item] for item in batch]

    def groups_of(self, batch):
        return [batch[start : start + self.group] for start in range(0, len(batch), self.group)]


def cases(name, count=40, ranks=1):
    for number in range(count):
        rng = np.random.default_rng([number, ranks])
        shape = SHAPES[number % len(SHAPES)]
        if shape == "one class" and ranks > 1 and name in OF_DISTINCT_CLASSES:
            continue  # One class is one group a batch, which ranks can't share.
        group, classes = int(rng.integers(1, 5)), 1 if shape == "one class" else int(rng.integers(1, 5))
        group, classes = (
            (group * ranks, classes) if name == "perfect" or shape == "one class" else (group, classes * ranks)
        )
        case = Case(name, random_labels(rng, shape, classes, group), group * classes, group, {"seed": number})
        if name == "perfect":
            case.options["classes_per_batch"] = classes
        elif name == "imbalanced":
            case.options |= {"oversample_mul": rng.choice([0.5, 1, 3.5]), "power": rng.choice([0, 0.5, 1])}
        elif name == "distinct":
            case.options["samples_per_class"] = group
        elif name in OF_DISTINCT_CLASSES:
            case.options["samples_per_class"] = group
            if name in ("meta", "hard") and rng.random() < 0.4:
                case.options["max_per_class"] = group + int(rng.integers(0, 8))
            if name == "hard":
                case.options |= {"hard_share": rng.choice([0.3, 0.5, 1]), "refresh_every": int(rng.integers(2, 9))}
            elif name in ADAPTIVE:
                case.options["refresh_every"] = int(rng.integers(2, 9))
        elif name in ("hierarchical", "clustered"):
            families = int(rng.integers(1, 6))
            parent = {label: place % families for place, label in enumerate(case.sizes)}
            case.parents = [parent[label] for label in case.labels]
            together = int(rng.integers(1, len(set(case.parents)) + 1))
            case.batch_size *= together * (ranks if shape == "one class" else 1)
            case.options |= {
                "samples_per_class": group,
                "super_classes_per_batch": together,
                "batches_per_super_tuple": int(rng.integers(1, 4)),
            }
            if name == "clustered":
                case.options |= {"clusters": len(set(case.parents)), "cluster_every": int(rng.integers(2, 9))}
                case.parents = None
        yield case
