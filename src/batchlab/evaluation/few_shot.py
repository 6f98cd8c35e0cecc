"""N-way K-shot accuracy, which measures how well a few examples tell a few classes apart."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.nn import functional as F

from batchlab.errors import UserError, whole_number
from batchlab.evaluation.neighbours import matches_apart
from batchlab.evaluation.resampling import Ratio
from batchlab.evaluation.vectors import unit_vectors
from batchlab.labels import Labels, encode
from batchlab.samplers.arrays import run_starts, stable_order
from batchlab.seeding import Purpose, stream

VECTORS_AT_A_TIME = 1 << 14
NORMAL_95 = 1.959964


def few_shot_accuracy(
    embeddings: Any,
    labels: Labels,
    ways: int = 20,
    shots: int = 1,
    within: Labels = None,
    episodes: int = 2000,
    seed: int = 0,
) -> tuple[float, tuple[float, float]]:
    """Measure N-way K-shot accuracy over random episodes.

    An episode has `ways` classes, with `shots` examples and one query of each. A query is assigned to the class whose
    examples' mean is nearest by cosine.

    Args:
        within: The superclass of each item. Each episode then takes all its classes from one superclass.

    Returns:
        The mean accuracy, and its 95% confidence interval.
    """
    codes, groups = encode(labels)[1], None if within is None else encode(within, "within")[1]
    if groups is not None and len(groups) != len(codes):
        raise UserError(f"There are {len(codes):,} labels and {len(groups):,} superclasses. Give each item both.")
    if groups is not None:  # A label under two superclasses is two classes.
        codes = encode(groups.astype(np.int64) * len(codes) + codes)[1]
    drawn = draw_episodes(codes, groups, ways, shots, episodes, seed)
    if drawn is None:
        raise UserError(f"{describe_shortage(ways, shots, groups is not None)} Lower ways or shots.")
    right = drawn.answers(unit_vectors(embeddings, len(codes)))
    return float(right.mean()), interval(right)


@dataclass(frozen=True, eq=False)
class Episodes:
    """Few-shot episodes, as item indices [episodes, ways, 1 + shots] with each class's query first."""

    items: np.ndarray

    def answers(self, unit: torch.Tensor) -> np.ndarray:
        """Score each query, [episodes, ways]: 1 if right, 0 if wrong, and 1/n if the right class is in a tie of n."""
        right = []
        for some in torch.from_numpy(self.items).split(max(1, VECTORS_AT_A_TIME // self.items[0].size)):
            vectors = unit[some]
            scores = vectors[:, :, 0] @ F.normalize(vectors[:, :, 1:].mean(dim=2), dim=2).mT
            best = scores == scores.amax(dim=2, keepdim=True)
            right.append(best.diagonal(dim1=1, dim2=2).double() / best.sum(dim=2))
        return torch.cat(right).numpy()

    def by_class(self, right: np.ndarray, labels: np.ndarray) -> Ratio:
        asked, classes = labels[self.items[:, :, 0].ravel()], int(labels.max()) + 1
        return Ratio(np.bincount(asked, right.ravel(), classes), np.bincount(asked, minlength=classes))


def draw_episodes(
    labels: np.ndarray,
    superclasses: np.ndarray | None,
    ways: int,
    shots: int,
    episodes: int,
    seed: int,
    recordings: np.ndarray | None = None,
) -> Episodes | None:
    """Draw the episodes, or return None if the data can't fill one.

    Args:
        superclasses: Draw each episode within one superclass, using those that are large enough equally often.
        recordings: Take a query's examples from other recordings than its own.
    """
    whole_number("ways", ways, 2)
    whole_number("shots", shots)
    whole_number("episodes", episodes, 2)
    sizes, order = np.bincount(labels), stable_order(labels)
    eligible = (sizes[labels] - 1 if recordings is None else matches_apart(labels, recordings)) >= shots
    starts, classes = run_starts(sizes), np.unique(labels[eligible])
    groups = np.zeros(len(classes), int) if superclasses is None else superclasses[order[starts[classes]]]
    classes, members = classes[stable_order(groups)], np.bincount(groups)
    if not (members >= ways).any():
        return None
    rng = stream(seed, Purpose.EPISODES, ways, shots, superclasses is not None)
    group = np.resize(rng.permutation(np.flatnonzero(members >= ways)), episodes)
    chosen = classes[run_starts(members)[group, None] + _draw_distinct(members[group], ways, rng)]
    if recordings is not None:
        return Episodes(_draw_across_recordings(chosen, labels, recordings, eligible, shots, rng))
    return Episodes(order[starts[chosen][..., None] + _draw_distinct(sizes[chosen], shots + 1, rng)].astype(np.int64))


def interval(right: np.ndarray) -> tuple[float, float]:
    """Return the 95% interval of the accuracy. It covers the choice of episodes, not that of classes or weights."""
    margin = NORMAL_95 * right.mean(axis=1).std(ddof=1) / math.sqrt(len(right))
    return float(max(0, right.mean() - margin)), float(min(1, right.mean() + margin))


def few_shot_key(ways: int, shots: int, within: bool) -> str:
    return f"few_shot_{ways}way_{shots}shot" + ("_within" if within else "")


def describe_shortage(ways: int, shots: int, within: bool) -> str:
    where = "no superclass has so many" if within else "there are fewer"
    return f"{ways}-way {shots}-shot needs {ways} classes of {shots + 1} items or more, and {where}."


def _draw_across_recordings(
    chosen: np.ndarray,
    labels: np.ndarray,
    recordings: np.ndarray,
    eligible: np.ndarray,
    shots: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Draw, for each chosen class, a query among the `eligible` items and its examples from other recordings."""
    keys = labels.astype(np.int64) << 32 | recordings
    order = keys.argsort(kind="stable")
    queryable, counts = order[eligible[order]], np.bincount(labels[eligible])
    queries = queryable[run_starts(counts)[chosen] + rng.integers(counts[chosen])]
    first, end = (keys[order].searchsorted(keys[queries], side) for side in ("left", "right"))
    sizes = np.bincount(labels)
    places = run_starts(sizes)[chosen][..., None] + _draw_distinct(sizes[chosen] - (end - first), shots, rng)
    places += np.where(places >= first[..., None], (end - first)[..., None], 0)
    return np.concatenate([queries[..., None], order[places]], axis=-1)


def _draw_distinct(limits: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw `count` distinct numbers below each limit, in random order, by Floyd's algorithm."""
    picks = np.empty((*limits.shape, count), np.int64)
    for place in range(count):
        highest = limits - count + place
        pick = rng.integers(highest + 1)
        picks[..., place] = np.where((picks[..., :place] == pick[..., None]).any(axis=-1), highest, pick)
    return rng.permuted(picks, axis=-1)
